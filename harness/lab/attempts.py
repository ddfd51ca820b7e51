"""See one job through: retry it while the lab is at fault, and blame it when it is not."""

import threading
from dataclasses import dataclass, field, replace

from harness.errors import DeviceError, Finding, HarnessError
from harness.lab import health
from harness.lab.jobs import Engine, Event, Job, Tell
from harness.results import Report, Result
from harness.runs.reuse import KEY
from harness.targets.lab import load_lab

MAX_ATTEMPTS = 3
_MAX_LOSSES = 2
_WORTH_A_RETRY = health.SICK | {"job-died", "reprogrammed", "cma-exhausted", "download"}
_PAUSE_SECONDS = 1


@dataclass
class Attempts:
    """Each result is told once, however many attempts or workers produce it."""

    job: Job
    tell: Tell
    count: int = 0
    _results: dict[object, Result] = field(default_factory=dict)
    _failed: set[str] = field(default_factory=set)
    _lost: list[Finding] = field(default_factory=list)

    def run(self, engine: Engine, stop: threading.Event) -> Report:
        """The last attempt's report, with only the findings that belong to no result."""
        while True:
            self.count += 1
            report = self._once(engine, stop)
            errors = [finding for finding in report.findings if finding.severity == "error"]
            self._failed |= {f.details["board"] for f in report.findings if "board" in f.details}
            self._lost += [finding for finding in errors if finding.details.get("lost")]
            if len({finding.details["board"] for finding in self._lost}) == _MAX_LOSSES:
                return self._blamed(report)
            retry = any(finding.kind in _WORTH_A_RETRY for finding in errors)
            spent = self.count == MAX_ATTEMPTS or len(self._lost) >= _MAX_LOSSES
            if not retry or spent or self._found_wrong() or stop.wait(_PAUSE_SECONDS):
                return report
            for finding in report.findings:
                again = "\nthe job goes on, from where it stopped" * (finding in errors[-1:])
                self.tell(replace(finding, severity="warning", fix=(finding.fix + again).strip()))

    def _once(self, engine: Engine, stop: threading.Event) -> Report:
        try:
            report = engine.run(self._remainder(), self._hear, stop)
        except HarnessError as error:
            report = Report("")
            report.fail(error)
        for result in report.results:
            self._hear(result)
        attached = [finding for result in report.results for finding in result.findings]
        report.findings = [finding for finding in report.findings if finding not in attached]
        return report

    def _remainder(self) -> Job:
        context = self.job.device.job
        if context is None:
            return self.job
        done = {each.details[KEY]: each for each in self._results.values() if KEY in each.details}
        failed, finished = frozenset(self._failed), {**context.finished, **done}
        context = replace(context, failed=failed, finished=finished)
        return replace(self.job, device=replace(self.job.device, job=context))

    def _hear(self, event: Event) -> None:
        if isinstance(event, Result):
            first = self._results.get(key := (event.name, event.config))
            if first is None or (first.passed and not event.passed):  # A failure is never dropped.
                self._results[key] = event
                self.tell(event)
        elif not isinstance(event, Finding):
            self.tell(event)

    def _found_wrong(self) -> bool:
        """A design that is known to be wrong is not tried on another board."""
        return any(not result.passed for result in self._results.values())

    def _blamed(self, report: Report) -> Report:
        lab, names = load_lab(self.job.device.lab), [each.details["board"] for each in self._lost]
        for board in filter(None, map(lab.named, names)):
            health.forgive(board)
        kept = [replace(f, severity="warning") for f in report.findings if f.kind != "set-aside"]
        blamed = Report("", findings=kept, run=report.run)
        blamed.fail(
            DeviceError(
                f"{' and '.join(names)} each stopped answering after this job programmed them, so "
                "the job is blamed, and is tried on no other board",
                "check its bitstream, config and library on one board that you can power-cycle",
                kind="board-killer",
                boards=names,
            )
        )
        return blamed
