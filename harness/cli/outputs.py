"""The report files of a command: never over an input, and never an earlier run's."""

import argparse
import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from harness.errors import ExitCode, Finding, HarnessError, InputError
from harness.files import write_atomically
from harness.report.files import FORMATS, render
from harness.results import Report

_UNFINISHED = Finding(
    "unfinished",
    "the run that writes this file is still going, or was killed",
    "wait for it to end, or run it again",
)
# Their values are names and numbers, which may by chance be the name of a file too.
_NOT_PATHS = {"--layer", "--top", "--key", "--seed", "--repeat", "--require", "--jobs"}
_OTHER_OUTPUTS = {"--waves", "--sim-log"}


def add_output_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("report files, written on failure too")
    for name, description in FORMATS.items():
        group.add_argument(f"--{name}", metavar="FILE", help=description)


class Outputs:
    """Read from the raw words, so that a run with a bad flag still replaces an old pass."""

    def __init__(self, words: Sequence[str]) -> None:
        self._paths: dict[str, Path] = {}
        self._inputs: list[tuple[str, str]] = []
        flag = ""
        for word in words:
            if word.startswith("--"):
                flag, _, word = word.partition("=")
                if not word:
                    continue
            if flag[2:] in FORMATS:
                self._paths[flag[2:]] = Path(word)
            elif flag not in _NOT_PATHS:
                self._inputs.append((flag or "an input", word))
            flag = ""
        if lab := os.environ.get("VTA_HARNESS_LAB"):
            self._inputs.append(("VTA_HARNESS_LAB", lab))

    def claim(self, command: str) -> None:
        """Mark every file as unfinished. One that cannot be ours is left alone, and raises."""
        unfinished = Report(command, findings=[_UNFINISHED], exit_code=ExitCode.INFRASTRUCTURE)
        findings, taken = [], list(self._inputs)
        for name, path in list(self._paths.items()):
            try:
                _refuse_clash(f"--{name}", path, taken)
                if path.is_file() or path.is_dir() or not path.exists():
                    write_atomically(path, render(unfinished, name))
            except HarnessError as error:
                del self._paths[name]
                findings += error.findings
            taken.append((f"--{name}", str(path)))
        if findings:
            raise InputError.from_findings(findings)
        for place, (flag, word) in enumerate(self._inputs):
            if flag in _OTHER_OUTPUTS:
                _refuse_clash(flag, Path(word), self._inputs[:place] + self._inputs[place + 1 :])

    def write(self, report: Report) -> None:
        # The result file goes last, so that it tells of a failure to write the others.
        for name in sorted(self._paths, key=lambda name: name == "json"):
            try:
                write_atomically(self._paths[name], render(report, name))
            except HarnessError as error:
                report.fail(error)


def _refuse_clash(flag: str, path: Path, others: Sequence[tuple[str, str]]) -> None:
    for role, other in others:
        same = os.path.realpath(path) == os.path.realpath(other)
        with contextlib.suppress(OSError):
            same = same or path.samefile(other)
        if same:
            raise InputError(
                f"{flag} {path} is also given as {role}, and writing it would destroy that",
                f"give {flag} a file of its own",
            )
