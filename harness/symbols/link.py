"""Judge the inputs of one link."""

from collections.abc import Sequence

from harness.errors import Finding
from harness.symbols import wording
from harness.symbols.records import Unit
from harness.symbols.system import System


def check_fit(units: Sequence[Unit], system: System) -> list[Finding]:
    """Whether each can go into a shared library for `system`."""
    findings = []
    wanted = system.architecture
    for unit in units:
        if wanted and unit.architecture and not unit.architecture.fits(wanted):
            findings.append(wording.misfit(unit.label, unit.architecture, wanted, system.name))
        if unit.absolute_relocation:
            cause = f"is not position-independent (it uses {unit.absolute_relocation}), so it "
            cause += "cannot go into a shared library"
            fix = "compile it with -fPIC; in LLVM, use the relocation model pic"
            findings.append(wording.finding("not-pic", unit.label, [], cause, fix))
    return findings
