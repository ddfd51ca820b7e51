"""How long-running work tells whoever is watching what it is doing."""

from __future__ import annotations

from enum import Enum, auto
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from collections.abc import Sequence

    from harness.core.errors import Finding
    from harness.core.results import Result


class StatusKind(Enum):
    QUICK = auto()
    SLOW = auto()
    """Worth a line even in a log: a build, a download or a wait."""
    LISTENING = auto()
    """A server is ready, and its output is a log from here on."""
    LOGGED = auto()


class Status(str):
    """The text of a step, with its kind. Plain text is QUICK."""

    kind: StatusKind

    def __new__(cls, text: str, kind: StatusKind = StatusKind.SLOW) -> Self:
        status = super().__new__(cls, text)
        status.kind = kind
        return status


def kind_of(text: str) -> StatusKind:
    return text.kind if isinstance(text, Status) else StatusKind.QUICK


class Progress:
    """Ignores everything. Subclass it to follow a run."""

    def status(self, text: str) -> None:
        """A step has begun, such as "building the runtime library"."""

    def planned(self, names: Sequence[str]) -> None:
        """These results are to come."""

    def result(self, result: Result) -> None:
        """A layer, program or step has ended."""

    def finding(self, finding: Finding) -> None:
        """Something went wrong, or is worth knowing."""


SILENT = Progress()
