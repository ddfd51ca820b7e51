"""The flags of every command that uses a device."""

import argparse
from typing import Any, TypeVar

from harness.cli.keywords import keywords_for
from harness.cli.once import Once
from harness.cli.ssh_flags import add_ssh_flags
from harness.cli.tsim_flags import add_tsim_flags
from harness.isa.dialects import Dialect
from harness.targets.options import DeviceOptions
from harness.targets.ssh.options import SshOptions
from harness.targets.tsim.options import TsimOptions

_Options = TypeVar("_Options", DeviceOptions, SshOptions, TsimOptions)


def add_device_flags(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    """With `several`, --board and --config repeat, and are left to `matrix_flags`."""
    add = parser.add_argument_group("device").add_argument
    for name, metavar, meaning in (
        ("board", "NAME|FILE.toml", "a profile or a lab's board (default: fsim)"),
        ("config", "FILE", "a vta_config.json (default: upstream's 1x16)"),
    ):
        if several:
            meaning += "; may repeat"
            add(f"--{name}", action="append", dest=f"{name}s", metavar=metavar, help=meaning)
        else:
            add(f"--{name}", action=Once, metavar=metavar, help=meaning)
    add("--runtime", metavar="LIB", help="your own runtime library, in place of ours")
    add("--preload", action="append", metavar="LIB", help="a library to load before it")
    add("--timeout", type=float, metavar="SECONDS", help="how long one run may take")
    add("--dialect", choices=list(map(str, Dialect)), help="whose quirks the device has")
    add("--operations", metavar="FILE.py", help="ALU operations that your hardware adds")
    add("--lab", metavar="FILE", help="the lab file")
    add("--skip-check", action="store_true", help="run programs without checking them first")
    add_tsim_flags(parser)
    add_ssh_flags(parser)


def device_options(args: argparse.Namespace) -> DeviceOptions:
    groups = {"tsim": options_from(args, TsimOptions), "ssh": options_from(args, SshOptions)}
    return options_from(args, DeviceOptions, **groups)


def options_from(args: argparse.Namespace, kind: type[_Options], **chosen: Any) -> _Options:
    """Fill each field from the flag of the same name, where that was given."""
    given = keywords_for(kind, args).items()
    values: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in given}
    return kind(**values | chosen)
