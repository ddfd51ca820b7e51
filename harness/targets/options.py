"""Which device to use, and how."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

from harness.isa.config import Config
from harness.isa.operations import Operations
from harness.targets.ssh.options import SshOptions
from harness.targets.tsim.options import TsimOptions


@dataclass(frozen=True, kw_only=True)
class DeviceOptions:
    """Each field is the flag of the same name. None leaves the choice to the board's profile."""

    board: str | Path = "fsim"
    config: Config | str | Path | None = None
    runtime: str | Path | None = None
    preload: Sequence[str | Path] = ()
    timeout: float | None = None
    dialect: str | None = None
    operations: Operations = None
    lab: str | Path | None = None
    skip_check: bool = False
    tsim: TsimOptions = field(default_factory=TsimOptions)
    ssh: SshOptions = field(default_factory=SshOptions)


def as_flags(options: Any) -> list[str]:
    """The command-line words for every field of `options` that is not at its default."""
    words, defaults = [], type(options)()
    for name in (each.name for each in fields(options)):
        value, flag = getattr(options, name), "--" + name.replace("_", "-")
        if value == getattr(defaults, name):
            continue
        if isinstance(value, TsimOptions | SshOptions):
            words += as_flags(value)
        elif value is True:
            words.append(flag)
        else:
            for item in value if isinstance(value, list | tuple) else [value]:
                # A config or an operation that was made in Python has no words.
                words += [] if is_dataclass(item) else [flag, str(item)]
    return words
