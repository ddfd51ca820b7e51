"""The `vta-harness` command."""

import argparse
import contextlib
import importlib
import io
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import NoReturn

from harness.cli.outputs import Outputs, add_output_flags
from harness.core.errors import Finding, InputError, explained
from harness.core.results import Report
from harness.core.version import VERSION
from harness.report.comparison import MatrixDisplay
from harness.report.terminal import Terminal

# A command's module is imported only when it runs.
COMMANDS = {
    "bench": "Plan, run, verify and time conv2d layers",
    "replay": "Run program files and compare all of memory",
    "check": "Find races, deadlocks and non-portable instructions without running",
    "symbols": "Say whether binaries will load, and why not",
    "bringup": "Take a board from unknown to proven, step by step",
    "conform": "Test a device with directed and random programs, and shrink failures",
    "serve": "Offer a device to stock TVM clients",
    "tune": "Search tilings by measuring them on a device",
    "boards": "List profiles, and the lab's boards with their state",
    "bitstreams": "List the known bitstreams, or fetch them for an offline lab",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message, f"`{self.prog} --help` lists what it takes", kind="bad-flag")


class _Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP, which unwind as Ctrl-C does so that boards and locks are given back."""


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    command = words[0] if words else ""
    _tolerate_any_text()
    # The reference multiplies small matrices, for which more threads only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    outputs, terminal = Outputs(words[1:] if command in COMMANDS else words), Terminal()
    try:
        with _signals_as_interrupts():
            if not {"-h", "--help", "--version"} & set(words):
                outputs.claim(command)
            if command not in COMMANDS:
                _top_parser().parse_args(words[:1])
            module = importlib.import_module(f"harness.cli.{command}")
            parser = _Parser(f"vta-harness {command}", None, COMMANDS[command], allow_abbrev=False)
            module.add_flags(parser)
            add_output_flags(parser)
            args = parser.parse_args(words[1:])
            is_matrix = "is_matrix" in args and args.is_matrix(args)
            terminal = MatrixDisplay() if is_matrix else getattr(module, "Display", Terminal)()
            report: Report = module.run(args, terminal)
    except (Exception, KeyboardInterrupt) as error:
        report = _salvage(command, terminal, error)
    report.progress = terminal
    outputs.write(report)
    terminal.finish(report)
    _drop_unread_output()
    return int(report.exit_code)


def _top_parser() -> argparse.ArgumentParser:
    parser = _Parser("vta-harness", description="A hardware-in-the-loop test harness for VTA")
    parser.add_argument("--version", action="version", version=f"vta-harness {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, job in COMMANDS.items():
        commands.add_parser(name, help=job)
    return parser


def _salvage(command: str, terminal: Terminal, error: BaseException) -> Report:
    """A report of all that was shown before the command was cut short."""
    seen = terminal.seen
    report = Report(command, list(seen.results), list(seen.findings), progress=terminal)
    if partial := getattr(error, "partial_report", None):
        report.exit_code, report.run = partial.exit_code, partial.run
    if isinstance(error, KeyboardInterrupt):
        number = signal.Signals(error.args[0] if isinstance(error, _Terminated) else signal.SIGINT)
        report.note(Finding("interrupted", f"stopped by {number.name}", "run it again to finish"))
        report.worsen(128 + number)
    else:
        report.fail(explained(error))
    return report


@contextlib.contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    def interrupt(number: int, frame: FrameType | None) -> None:
        raise _Terminated(number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # One that is ignored, as under nohup, stays ignored.
    numbers = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _tolerate_any_text() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _drop_unread_output() -> None:
    """Python would fail at exit on output that a closed pipe or a full disk did not take."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
