"""Hold a device to the reference model, on directed and random programs."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from harness.conform.capabilities import Capabilities
from harness.conform.conditions import conditions
from harness.conform.coverage import unreachable_features, wanted_features
from harness.conform.examiner import Examiner
from harness.conform.suite import Suite
from harness.core.errors import Finding
from harness.core.progress import SILENT, Progress
from harness.core.results import Report, reporting
from harness.execution.failures import FAILURES
from harness.execution.measure import check_range, check_seed
from harness.execution.opening import open_runner
from harness.execution.reuse import Reuse, contents_of
from harness.lab.resolve import resolve
from harness.targets.options import DeviceOptions

MAX_COUNT = 1_000_000


def conform(
    device: DeviceOptions | None = None,
    *,
    seed: int = 0,
    count: int = 100,
    without: Sequence[str] = (),
    max_failures: int = 3,
    save_programs: str | Path = FAILURES,
    progress: Progress = SILENT,
) -> Report:
    """The directed tests, and `count` random programs. Stops after `max_failures`."""
    with reporting("conform", progress) as report:
        check_seed(seed)
        check_range("--count", count, 0, MAX_COUNT)
        check_range("--max-failures", max_failures, 1, MAX_COUNT)
        request = resolve(device or DeviceOptions(), progress)
        capabilities = Capabilities(request.config, request.dialect, request.operations, without)
        job = request.options.job
        suite = Suite(capabilities, seed, count, job.share if job else (0, 1))
        hits, failures = Counter[str](), 0
        report.run |= {"seed": seed, "count": count, "without": list(without)}
        for suffix, setting in conditions(request, seed):
            with open_runner(setting, report) as runner:
                examiner = Examiner(runner, capabilities, Path(save_programs), suffix)
                reuse = Reuse(runner.target)
                for case in suite.cases(suffix):
                    run = partial(examiner.examine, case)
                    counted = partial(examiner.hits.update, case.features)
                    inputs = contents_of(case.program, suffix)
                    report.add(reuse.result(inputs, run, instead=counted))
                    failures += not report.results[-1].passed
                    if failures == max_failures:
                        break
            hits += examiner.hits
            if failures == max_failures:
                stopped = f"stopped after {failures} failure(s)"
                report.note(Finding("stopped", stopped, "--max-failures N goes on further", "note"))
                break
        report.run["coverage"] = {
            feature: hits[feature] for feature in wanted_features(capabilities)
        }
        report.run["not_exercised"] = unreachable_features(capabilities)
    return report
