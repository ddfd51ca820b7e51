"""Check program files without running them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.core.progress import SILENT, Progress
from harness.core.results import Report, Result, reporting
from harness.isa.check import check_program
from harness.isa.listing import Listing
from harness.isa.operations import Operations
from harness.isa.program_file import Source, load_programs
from harness.lab.resolve import resolve_basics
from harness.targets.options import DeviceOptions


def check(
    programs: Sequence[Source],
    *,
    dialect: str | None = None,
    board: str | Path = "fsim",
    lab: str | Path | None = None,
    operations: Operations = None,
    listing: bool = False,
    progress: Progress = SILENT,
) -> Report:
    """`dialect`, or else the profile of `board`, adds what that hardware does differently."""
    with reporting("check", progress) as report:
        options = DeviceOptions(board=board, dialect=dialect, lab=lab, operations=operations)
        request = resolve_basics(options)
        report.run["dialect"] = request.dialect.value
        loaded = load_programs(programs)
        progress.planned([program.name for program in loaded])
        for program in loaded:
            progress.status(f"checking {program.name}")
            findings = check_program(program, request.dialect, request.operations)
            result = Result(
                name=program.name,
                passed=not any(finding.severity == "error" for finding in findings),
                config=str(program.config),
                note=f"{program.insn_count} instructions",
                findings=[replace(f, message=f"{program.name}: {f.message}") for f in findings],
            )
            if listing:
                result.details["listing"] = list(Listing(program, request.operations).lines())
            report.add(result)
    return report
