"""What the static check means for a program that is about to run."""

from dataclasses import replace

from harness.core.errors import Finding
from harness.isa.check import check_program
from harness.isa.program import Program
from harness.rpc.device import Device
from harness.targets.base import Target

# Someone else's simulator spins for ever or aborts on these, naming no instruction.
_FATAL_ELSEWHERE = ("deadlock", "out-of-range", "unknown-operation", "missing-finish")
_MAX_WARNINGS = 3


def precheck(
    program: Program, target: Target, device: Device
) -> tuple[list[Finding], list[Finding]]:
    """The errors that keep the program off the device, and those that it runs in spite of."""
    request = target.request
    if request.options.skip_check:
        return [], []
    findings = check_program(program, request.dialect, request.operations)
    errors = [finding for finding in findings if finding.severity == "error"]
    fatal = not device.catches_strays and any(e.kind in _FATAL_ELSEWHERE for e in errors)
    if errors and (target.checks_first or fatal):
        advice = (
            f"{errors[-1].fix}\nit was not sent to {request.name}; --skip-check sends it anyway"
        )
        return [*errors[:-1], replace(errors[-1], fix=advice)], []
    return [], [replace(error, severity="warning") for error in errors[:_MAX_WARNINGS]]
