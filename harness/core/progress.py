"""How long-running work tells whoever is watching what it is doing."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence

    from harness.core.errors import Finding
    from harness.core.results import Result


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
