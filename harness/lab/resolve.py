"""From a user's options to a request."""

import contextlib
import math
from collections.abc import Sequence

from harness.core.errors import InputError
from harness.core.progress import SILENT, Progress
from harness.isa.config import Config
from harness.isa.dialects import Dialect
from harness.lab import health
from harness.targets.base import Request
from harness.targets.lab_file import LabBoard, load_lab
from harness.targets.options import DeviceOptions, as_flags
from harness.targets.profile import Profile, builtin_profiles, load_profile

MAX_TIMEOUT_SECONDS = 1_000_000
BOARD_KINDS = ("ssh", "virtual")


def resolve(
    options: DeviceOptions,
    progress: Progress = SILENT,
    default_config: Config | None = None,
    *,
    use_lab: bool = True,
) -> Request:
    """Check the options and fill in defaults, touching no device."""
    board = str(options.board)
    profile, entries = find_boards(options) if use_lab else (load_profile(board), [])
    pool = _narrow(entries, options, default_config) if len(entries) > 1 else entries
    lab_board = next(iter(pool), None)
    any_will_do = len(entries) > 1 or any(each.labgrid and not each.place for each in pool)
    _refuse_foreign_flags(options, profile)
    options.ssh.check()
    timeout = profile.timeout if options.timeout is None else options.timeout
    if math.isnan(timeout) or not 0 < timeout <= MAX_TIMEOUT_SECONDS:
        raise InputError(f"--timeout is {timeout}", f"give seconds up to {MAX_TIMEOUT_SECONDS}")
    if options.dialect not in (None, *Dialect):
        raise InputError(f"--dialect is {options.dialect!r}", f"use {', '.join(Dialect)}")
    lab_config = lab_board.config if lab_board else None
    config = options.config or lab_config or profile.config or default_config or Config()
    # Each register layout comes from the design of the same name, and so do its quirks.
    layout = options.ssh.registers or (lab_board.registers if lab_board else None)
    return Request(
        name=lab_board.name if lab_board else profile.name,
        profile=profile,
        config=config if isinstance(config, Config) else Config.load(config),
        dialect=Dialect(options.dialect or layout or profile.dialect),
        timeout=timeout,
        options=options,
        progress=progress,
        lab_board=lab_board,
        pool=tuple(pool) if any_will_do else (),
    )


def find_boards(options: DeviceOptions) -> tuple[Profile, list[LabBoard]]:
    """A lab's name comes first; then a profile, with the lab's boards of that kind."""
    wanted, host = str(options.board), options.ssh.host
    is_profile = wanted.lower() in builtin_profiles() or wanted.lower().endswith(".toml")
    profile = load_profile(wanted) if is_profile else None
    if profile and profile.kind not in BOARD_KINDS:
        return profile, []
    lab = load_lab(options.lab)
    named = lab.named(wanted)
    if profile is None:
        others = [each.name for each in lab.boards]
        profile = load_profile(named.profile if named else wanted, lab.path, others)
        return profile, [named] if named else []
    candidates = [named] if named else lab.of_kind(wanted)
    # With another address, a profile's name means some other board of that kind.
    boards = [each for each in candidates if host in (None, each.host)]
    return (load_profile(boards[0].profile) if boards else profile), boards


def _narrow(
    boards: Sequence[LabBoard], options: DeviceOptions, default_config: Config | None
) -> list[LabBoard]:
    """Those of a kind that would run one and the same design, with the healthy ones first."""
    taken = options.job.taken if options.job else frozenset()
    free = [each for each in boards if each.name not in taken] or boards
    ranked = sorted(free, key=lambda each: health.health_of(each).set_aside)
    if options.config and options.ssh.bitstream:
        return ranked
    designs: dict[str, Config | None] = {}
    for board in ranked:
        with contextlib.suppress(InputError):  # It is reported if that board is the only choice.
            stated = board.config if board.bitstream or not options.config else None
            designs[board.name] = Config.load(stated) if stated else None
    if wanted := options.config or default_config:
        config = wanted if isinstance(wanted, Config) else Config.load(wanted)
        fitting: list[Config | None] = [config, None]
    else:
        fitting = list(designs.values())[:1]
    return [b for b in ranked if b.name in designs and designs[b.name] in fitting] or ranked[:1]


def _refuse_foreign_flags(options: DeviceOptions, profile: Profile) -> None:
    """A flag that would be ignored could make a pass on one device read as a pass on another."""
    groups = (
        (options.tsim, ("tsim",), "--board tsim"),
        (options.ssh, BOARD_KINDS, "an SSH board, such as --board pynq-z1"),
    )
    for group, kinds, needed in groups:
        if profile.kind not in kinds and (flags := as_flags(group)):
            raise InputError(
                f"{flags[0]} has no meaning for {profile.name}", f"drop it, or use {needed}"
            )
