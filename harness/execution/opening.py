"""Open a target for a run: record what it is, and try a user's library before trusting it."""

import contextlib
from collections.abc import Iterator

from harness.core.results import Report
from harness.execution.library_trial import try_library
from harness.execution.runner import Runner
from harness.lab.opening import open_target
from harness.targets.base import Request


@contextlib.contextmanager
def open_runner(request: Request, report: Report) -> Iterator[Runner]:
    operations = [operation.name for operation in request.operations]
    with open_target(request) as target, Runner(target) as runner:
        request, target.warn = target.request, report.note
        for warning in target.early_warnings:
            report.note(warning)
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
            try_library(runner)
        yield runner
