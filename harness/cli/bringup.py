import argparse

from harness.cli.device_flags import add_device_flags, device_options
from harness.cli.keywords import keywords_for
from harness.commands.bringup.run import DEFAULT_SOAK_RUNS, bringup
from harness.core.progress import Progress
from harness.core.results import Report


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--name", help="the board's name in the lab file (default: its kind and a number)")
    add("--read-only", action="store_true", help="only look: upload, program and record nothing")
    add("--retrust", action="store_true", help="accept the new host key of a reflashed board")
    add(
        "--soak",
        type=int,
        default=DEFAULT_SOAK_RUNS,
        metavar="N",
        help=f"back-to-back runs at the end (default: {DEFAULT_SOAK_RUNS})",
    )
    add_device_flags(parser)


def run(args: argparse.Namespace, terminal: Progress) -> Report:
    return bringup(device_options(args), **keywords_for(bringup, args), progress=terminal)
