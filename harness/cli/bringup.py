import argparse
from collections import Counter

from harness.cli.device_flags import add_device_flags, device_options
from harness.cli.keywords import keywords_for
from harness.commands.bringup.run import DEFAULT_SOAK_RUNS, bringup
from harness.core.progress import Progress, StatusKind, kind_of
from harness.core.results import Report, Result
from harness.report.terminal import Terminal

EXAMPLES = """
vta-harness bringup --board pynq-z1 --host 192.0.2.7
vta-harness bringup --board virtual-pynq-z1    # with no hardware
vta-harness bringup --rehearse                 # keep a virtual board up, to practise on
"""
USUAL_FLAGS = ("--board", "--host", "--name")


class Display(Terminal):
    """The steps that a failure has blocked get one line in all."""

    def status(self, text: str) -> None:
        if kind_of(text) is StatusKind.LOGGED:
            self.line(text)
        else:
            super().status(text)

    def show_result(self, result: Result) -> None:
        if "blocked_by" not in result.details:
            super().show_result(result)

    def finish(self, report: Report) -> None:
        causes = Counter(
            r.details["blocked_by"] for r in report.results if "blocked_by" in r.details
        )
        for cause, count in causes.items():
            self.line(f"{count} more step(s), until {cause} passes", "skip")
        super().finish(report)


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--name", help="the board's name in the lab file (default: its kind and a number)")
    add("--read-only", action="store_true", help="only look: upload, program and record nothing")
    add("--retrust", action="store_true", help="accept the new host key of a reflashed board")
    add("--rehearse", action="store_true", help="keep a virtual board up, and say how to reach it")
    add(
        "--soak",
        type=int,
        default=DEFAULT_SOAK_RUNS,
        metavar="N",
        help=f"back-to-back runs at the end (default: {DEFAULT_SOAK_RUNS})",
    )
    add_device_flags(parser, tsim=False)


def run(args: argparse.Namespace, terminal: Progress) -> Report:
    return bringup(device_options(args), **keywords_for(bringup, args), progress=terminal)
