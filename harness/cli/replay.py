import argparse

from harness.cli.device_flags import add_device_flags, device_options
from harness.progress import Progress
from harness.report.table import FigureTable
from harness.results import Report
from harness.runs.replay import replay

Display = FigureTable


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("programs", nargs="+", metavar="PROGRAM", help="a program file (.npz)")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="runs of each program")
    add_device_flags(parser)


def run(args: argparse.Namespace, terminal: Progress) -> Report:
    return replay(args.programs, device_options(args), repeat=args.repeat, progress=terminal)
