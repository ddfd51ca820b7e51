"""Run trials on a device, and turn each failure into a small saved program."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from harness.conform.claims import Claims
from harness.conform.coverage import BACK_TO_BACK_RUNS
from harness.conform.shrink import shrink
from harness.conform.trials import Trial, directed_trials, random_trial
from harness.core.errors import Finding
from harness.core.results import Result
from harness.execution.failures import FAILURES, save_failure
from harness.execution.runner import Runner
from harness.isa.listing import Listing

_MAX_LISTED = 16
_MAX_FRESH_TRIES = 5
_QUICK_RANDOM = 10
_QUICK_STEP = 5


class Examiner:
    def __init__(self, runner: Runner, claims: Claims, folder: Path = FAILURES, suffix: str = ""):
        """`suffix` keeps apart the names of trials that run under two settings."""
        self.hits = Counter[str]()
        self._runner, self._claims, self._folder, self._suffix = runner, claims, folder, suffix
        self._follows_a_run = False

    def examine(self, trial: Trial) -> Result:
        target, name = self._runner.target, trial.program.name + self._suffix
        target.request.progress.status(f"running {name}")
        outcome = self._runner.run(trial.program, check=False)
        self.hits.update([*trial.features, *[BACK_TO_BACK_RUNS] * self._follows_a_run])
        self._follows_a_run = not outcome.findings
        result = Result(
            name=name,
            passed=not outcome.findings,
            board=target.request.name,
            simulated=target.simulated,
            config=str(target.request.config),
            **(vars(outcome.figures) if outcome.figures else {}),
        )
        if outcome.findings:
            target.request.progress.status(f"shrinking {name}")
            result.findings = [self._explain(trial, name, outcome.findings[0])]
        return result

    def _explain(self, trial: Trial, name: str, first: Finding) -> Finding:
        runs, finding = self._from_fresh(trial)
        smallest = trial
        if finding:
            history = shrink(trial, self._claims, lambda small: bool(self._failure(small, runs)[1]))
            # What earlier runs left on the device may have helped, so confirm on a fresh one.
            for candidate in history[:0:-1][:_MAX_FRESH_TRIES]:
                needed, confirmed = self._from_fresh(candidate)
                if confirmed:
                    smallest, runs, finding = candidate, needed, confirmed
                    break
        program, path = smallest.program, self._folder / f"{name}.npz"
        if finding:
            account = f"shrunk from {trial.program.insn_count} to {program.insn_count} instructions"
        else:
            account = "it passes alone on a fresh device, so timing or an earlier run is to blame"
        lines = [f"{name}: {(finding or first).message}", account]
        if program.insn_count <= _MAX_LISTED:
            lines += Listing(program, self._claims.operations).lines()
        details = {
            "name": name,
            "program": str(path),
            "instruction_count": program.insn_count,
            "replays": finding is not None,
        }
        return replace(
            finding or first,
            message="\n  ".join(lines),
            fix=save_failure(program, path, self._runner.target.request.options, runs),
            details={**(finding or first).details, **details},
        )

    def _from_fresh(self, trial: Trial) -> tuple[int, Finding | None]:
        self._runner.disconnect()
        return self._failure(trial, 2)

    def _failure(self, trial: Trial, most_runs: int) -> tuple[int, Finding | None]:
        """Which run first failed, and how. A stale done flag shows only on the second."""
        for run in range(1, most_runs + 1):
            if findings := self._runner.run(trial.program, check=False).findings:
                return run, findings[0]
        return most_runs, None


def quick_conform(runner: Runner) -> Result:
    """A sample of the directed tests and a few random programs, up to the first failure."""
    request = runner.target.request
    claims = Claims(request.config, request.dialect, request.operations)
    trials = list(directed_trials(claims, 0))[::_QUICK_STEP]
    trials += [random_trial(claims, 0, number) for number in range(_QUICK_RANDOM)]
    examiner = Examiner(runner, claims)
    for trial in trials:
        if not (result := examiner.examine(trial)).passed:
            return replace(result, name="conform", note=f"{result.name} is wrong")
    note = f"{len(trials)} small programs agree with the reference model"
    return replace(result, name="conform", note=note, seconds=None, cycles=None, counters=None)
