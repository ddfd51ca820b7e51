"""What a user may choose for tsim. Each field is the flag of the same name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class TsimOptions:
    rtl: Sequence[str | Path] = ()
    top: str | None = None
    waves: str | Path | None = None
    stall_seed: int | None = None
