"""Keep a program that failed, and say how to run it again."""

import re
from dataclasses import replace
from pathlib import Path

from harness.core.errors import HarnessError
from harness.core.shell import command_line
from harness.isa.program import Program
from harness.isa.program_file import save_program
from harness.targets.options import FAILURES as FAILURES
from harness.targets.options import DeviceOptions, as_flags


def file_name(program_name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", program_name)[-100:] + ".npz"


def save_failure(program: Program, path: Path, device: DeviceOptions, repeat: int = 1) -> str:
    """The next step for the user. A folder that cannot be written must not hide the failure."""
    try:
        save_program(program, path)
    except HarnessError as error:
        return f"the program was not saved: {error.findings[0].message}"
    return f"the program is saved; run it alone with: {replay_command(path, device, repeat)}"


def replay_command(path: str | Path, device: DeviceOptions, repeat: int = 1) -> str:
    repeats = ["--repeat", str(repeat)] if repeat > 1 else []
    return command_line(["vta-harness", "replay", str(path), *repeats, *flags_for_one_run(device)])


def flags_for_one_run(device: DeviceOptions) -> list[str]:
    """Without --cores, which would refuse the --waves that the user may add next."""
    return as_flags(replace(device, tsim=replace(device.tsim, cores=None)))
