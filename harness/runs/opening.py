"""Open a target for a run: record what it is, and try a user's library before trusting it."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from harness.errors import DeviceError, InfrastructureError
from harness.results import Report
from harness.runs.known_answer import known_answer
from harness.runs.runner import Runner
from harness.targets.base import Request
from harness.targets.registry import open_target

_BUILT_FOR = "check that the library was built for this config and ISA; --config names another"


@contextlib.contextmanager
def open_runner(request: Request, report: Report) -> Iterator[Runner]:
    operations = [operation.name for operation in request.operations]
    with open_target(request) as target, Runner(target) as runner:
        target.warn = report.note
        target.provenance |= {
            "board": request.name,
            "identity": target.identity,
            "simulated": target.simulated,
            "dialect": request.dialect.value,
            "clock_mhz": request.profile.clock_mhz,
            "config": request.config.to_dict(),
            "operations": operations,
            "check_skipped": request.options.skip_check,
        }
        report.run.setdefault("devices", []).append(target.provenance)
        if request.options.runtime is not None:
            _try_library(runner)
        yield runner


def _try_library(runner: Runner) -> None:
    request = runner.target.request
    request.progress.status("trying the library on a known answer")
    failed = f"{request.options.runtime} failed a small known-answer program for {request.config}"
    runner.device  # noqa: B018 (a failure to connect is not the known answer's)
    try:
        error_type, findings = DeviceError, runner.run(known_answer(request.config)).findings
    except InfrastructureError as error:
        error_type, findings = InfrastructureError, error.findings  # type: ignore[assignment]
    if findings:
        raise error_type.from_findings(
            replace(finding, message=f"{failed}: {finding.message}", fix=_BUILT_FOR)
            for finding in findings
        )
