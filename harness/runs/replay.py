"""Run program files and compare all of memory."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness.errors import Finding, InputError, RefusedError
from harness.isa.program import Program
from harness.isa.program_file import load_program
from harness.progress import SILENT, Progress
from harness.results import Report, Result, reporting
from harness.runs.measure import Case, check_repeat, measure
from harness.runs.opening import open_runner
from harness.targets.base import Request
from harness.targets.options import DeviceOptions, as_flags
from harness.targets.registry import resolve

Source = str | Path | Program


def replay(
    programs: Sequence[Source],
    device: DeviceOptions | None = None,
    *,
    repeat: int = 1,
    progress: Progress = SILENT,
) -> Report:
    """Each program runs on a device of its own config, unless `device` fixes the config."""
    device = device or DeviceOptions()
    with reporting("replay", progress) as report:
        check_repeat(repeat)
        report.run["repeat"] = repeat
        loaded = load_programs(programs)
        groups: dict[object, tuple[Request, list[tuple[Source, Program]]]] = {}
        for source, program in zip(programs, loaded, strict=True):
            if program.config not in groups:
                groups[program.config] = _request_for(program, device, progress), []
            groups[program.config][1].append((source, program))
        progress.planned([program.name for program in loaded])
        for request, members in groups.values():
            with open_runner(request, report) as runner:
                for source, program in members:
                    result = measure(runner, _case(source, program, device), repeat)
                    _compare_counters(program, result)
                    report.add(result)
    return report


def load_programs(sources: Sequence[Source]) -> list[Program]:
    """All of them before any runs, so that a bad file costs no time on a device."""
    if isinstance(sources, str | Path):
        raise InputError(f"{sources} is one path, not a list of them", "put it in a list")
    programs = [each if isinstance(each, Program) else load_program(each) for each in sources]
    for name, count in Counter((each.name, each.config) for each in programs).items():
        if count > 1:
            raise InputError(
                f"{count} programs are named {name[0]}, so their results could not be told apart",
                "rename all but one, or run them separately",
            )
    return programs


def replay_command(path: str | Path, device: DeviceOptions) -> str:
    return shlex.join(["vta-harness", "replay", str(path), *as_flags(device)])


def _request_for(program: Program, device: DeviceOptions, progress: Progress) -> Request:
    request = resolve(device, progress, default_config=program.config)
    if request.config != program.config:
        raise RefusedError(
            f"{program.name} is for {program.config}, and the device is {request.config}",
            "leave out --config (or the profile's config) to use the program's own",
            kind="config-mismatch",
        )
    return request


def _case(source: Source, program: Program, device: DeviceOptions) -> Case:
    again = "" if isinstance(source, Program) else replay_command(source, device)
    return Case(program.name, lambda _: program, lambda *_: again and f"reproduce it with: {again}")


def _compare_counters(program: Program, result: Result) -> None:
    recorded, counted = program.counters or {}, result.counters or {}
    differences = [
        f"{name} is {counted[name]}, recorded as {value}"
        for name, value in recorded.items()
        if counted.get(name, value) != value
    ]
    if differences and result.passed:
        result.findings.append(
            Finding(
                "counter-mismatch",
                f"{program.name}: memory is right, but {'; '.join(differences)}",
                "check that the device counts as upstream's profiler does",
                "warning",
            )
        )
