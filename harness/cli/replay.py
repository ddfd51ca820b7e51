import argparse

from harness.cli.matrix_flags import add_matrix_flags, choose_display, run_on_devices
from harness.progress import Progress
from harness.report.table import FigureTable
from harness.report.terminal import Terminal
from harness.results import Report
from harness.runs.replay import replay


def display_for(args: argparse.Namespace) -> Terminal:
    return choose_display(args, FigureTable)


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("programs", nargs="+", metavar="PROGRAM", help="a program file (.npz)")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="runs of each program")
    add_matrix_flags(parser)


def run(args: argparse.Namespace, terminal: Progress) -> Report:
    return run_on_devices(
        replay, args, programs=args.programs, repeat=args.repeat, progress=terminal
    )
