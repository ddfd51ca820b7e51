"""What the static check means for a program that is about to run."""

from collections.abc import Sequence
from dataclasses import replace

from harness.core.errors import Finding
from harness.isa.check import check_program
from harness.isa.program import Program
from harness.rpc.device import Device
from harness.targets.base import Target

# Someone else's simulator spins for ever or aborts on these, naming no instruction.
_FATAL_ELSEWHERE = ("deadlock", "out-of-range", "unknown-operation", "missing-finish")
_MAX_WARNINGS = 3
"""Of each kind, so that many of one cannot hide another."""


def precheck(
    program: Program, target: Target, device: Device
) -> tuple[list[Finding], list[Finding]]:
    """The errors that keep the program off the device, and the warnings that it runs with."""
    request = target.request
    if request.options.skip_check:
        return [], []
    return triage(check_program(program, request.dialect, request.operations), target, device)


def triage(
    findings: Sequence[Finding], target: Target, device: Device, *, strict: bool = False
) -> tuple[list[Finding], list[Finding]]:
    """As `precheck`, of the check's findings. With `strict`, an error stops a simulator too."""
    errors = [finding for finding in findings if finding.severity == "error"]
    fatal = not device.catches_strays and any(e.kind in _FATAL_ELSEWHERE for e in errors)
    if errors and (target.checks_first or fatal or strict):
        name = target.request.name
        advice = f"{errors[-1].fix}\nit was not sent to {name}; --skip-check sends it anyway"
        return [*errors[:-1], replace(errors[-1], fix=advice)], []
    by_kind: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.severity != "note":
            by_kind.setdefault(finding.kind, []).append(replace(finding, severity="warning"))
    return [], [warning for kind in by_kind.values() for warning in kind[:_MAX_WARNINGS]]
