"""From a user's options to the target of the right kind."""

import importlib
import math
from contextlib import AbstractContextManager

from harness.errors import InputError
from harness.isa.config import Config
from harness.isa.instructions import Dialect
from harness.progress import SILENT, Progress
from harness.targets.base import Request, Target
from harness.targets.options import DeviceOptions, as_flags
from harness.targets.profile import Profile, load_profile

MAX_TIMEOUT_SECONDS = 1_000_000
# Imported on demand: a run on fsim must not wait for paramiko or cocotb.
_MODULES = {
    "fsim": "harness.targets.fsim",
    "tsim": "harness.targets.tsim.target",
    "ssh": "harness.targets.ssh.target",
    "virtual": "harness.targets.virtual.target",
}


def resolve(
    options: DeviceOptions, progress: Progress = SILENT, default_config: Config | None = None
) -> Request:
    """Check the options and fill in defaults, touching no device."""
    profile = load_profile(str(options.board))
    _refuse_foreign_flags(options, profile)
    timeout = profile.timeout if options.timeout is None else options.timeout
    if math.isnan(timeout) or not 0 < timeout <= MAX_TIMEOUT_SECONDS:
        raise InputError(f"--timeout is {timeout}", f"give seconds up to {MAX_TIMEOUT_SECONDS}")
    if options.dialect not in (None, *Dialect):
        raise InputError(f"--dialect is {options.dialect!r}", f"use {', '.join(Dialect)}")
    config = options.config or profile.config or default_config or Config()
    return Request(
        name=profile.name,
        profile=profile,
        config=config if isinstance(config, Config) else Config.load(config),
        dialect=Dialect(options.dialect or profile.dialect),
        timeout=timeout,
        options=options,
        progress=progress,
    )


def open_target(request: Request) -> AbstractContextManager[Target]:
    """Build, gate and deploy. Leaving the context gives back all that the target held."""
    module = importlib.import_module(_MODULES[request.profile.kind])
    target: AbstractContextManager[Target] = module.open_target(request)
    return target


def _refuse_foreign_flags(options: DeviceOptions, profile: Profile) -> None:
    """A flag that would be ignored could make a pass on one device read as a pass on another."""
    groups = (
        (options.tsim, ("tsim",), "--board tsim"),
        (options.ssh, ("ssh", "virtual"), "an SSH board, such as --board pynq-z1"),
    )
    for group, kinds, needed in groups:
        if profile.kind not in kinds and (flags := as_flags(group)):
            raise InputError(
                f"{flags[0]} has no meaning for {profile.name}", f"drop it, or use {needed}"
            )
