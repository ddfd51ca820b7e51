"""Take the steps in order, going on past a failure wherever that is safe."""

from harness.commands.bringup.state import NotApplicableError, Step, Walk
from harness.commands.bringup.steps import STEPS
from harness.core.errors import ExitCode, HarnessError
from harness.core.results import Report, Result


def take_steps(walk: Walk, report: Report) -> None:
    walk.request.progress.planned([step.name for step in STEPS])
    blocked_by: dict[str, str] = {}
    for step in STEPS:
        result = Result(name=step.name, passed=False, simulated=walk.endpoint.simulated)
        failure: int = ExitCode.OK
        if cause := next((blocked_by[each] for each in step.needs if each in blocked_by), None):
            result.skipped, result.note = True, f"needs {cause} to pass"
            blocked_by[step.name] = cause
        elif step.changes and walk.read_only:
            result.skipped, result.note = True, "--read-only"
        elif failure := _take(step, walk, result):
            blocked_by[step.name] = step.name
            if any(finding.kind == "link-lost" for finding in result.findings):
                blocked_by |= dict.fromkeys(walk.passed, step.name)
        result.board = walk.name or walk.request.name
        report.add(result, failure)
    if "deploy" in walk.passed:
        report.run["devices"] = [walk.target.provenance | _description(walk)]


def _take(step: Step, walk: Walk, result: Result) -> int:
    """Fills in `result`, and returns the exit code of a failure."""
    walk.request.progress.status(f"checking {step.name}")
    walk.findings = result.findings
    try:
        if step.name in walk.deferred:
            raise walk.deferred[step.name]
        result.note, result.passed = step.run(walk), True
        walk.passed.add(step.name)
    except NotApplicableError as reason:
        result.note, result.skipped = str(reason), True
    except HarnessError as error:
        result.findings += error.findings
        return error.exit_code
    return ExitCode.OK


def _description(walk: Walk) -> dict[str, object]:
    return {
        "board": walk.name or walk.request.name,
        "identity": walk.target.identity,
        "simulated": walk.target.simulated,
        "config": walk.request.config.to_dict(),
    }
