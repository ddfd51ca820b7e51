"""What the gateway needs of the device that it offers."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from harness.core.errors import Finding
from harness.isa.config import Config
from harness.isa.program import Program
from harness.rpc.device import Device


class Backend(Protocol):
    config: Config
    machine: str
    """What modules are linked for, as `runtime.build` names it."""
    support: Path
    """The kernel support library, built for `config` and `machine`."""
    checks: bool
    """Whether `check` has any use for programs."""

    def connect(self) -> AbstractContextManager[Device]:
        """A worker of its own, with a clean device."""

    def gate(self, module: Path) -> None:
        """Refuse an object file or library that would not load beside the device."""

    def check(self, program: Program, device: Device) -> tuple[list[Finding], list[Finding]]:
        """The errors that keep a program off the device, and the warnings that do not."""

    def with_config(self, config: Config) -> Backend:
        """The backend that gives a client this config: often this one. It may refuse."""

    def with_bitstream(self, path: Path) -> Backend:
        """Likewise, for a bitstream."""
