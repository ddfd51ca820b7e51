"""What a user may choose for an SSH board. Each field is the flag of the same name."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class SshOptions:
    host: str | None = None
    bitstream: str | Path | None = None
