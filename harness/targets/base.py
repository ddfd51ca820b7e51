"""What every kind of target is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.core.errors import Finding
from harness.core.progress import Progress
from harness.isa.config import Config
from harness.isa.dialects import Dialect
from harness.isa.operations import AluOperation, load_operations
from harness.rpc.device import Device
from harness.targets.lab_file import LabBoard
from harness.targets.options import DeviceOptions
from harness.targets.profile import Profile


@dataclass(frozen=True)
class Request:
    """The user's options, with the profile's defaults filled in."""

    name: str
    profile: Profile
    config: Config
    dialect: Dialect
    timeout: float
    options: DeviceOptions
    progress: Progress
    lab_board: LabBoard | None = None
    pool: tuple[LabBoard, ...] = ()
    """The lab's boards of which any will do. The target's own request names the one it got."""

    @property
    def host(self) -> str | None:
        """The board's address as --host or the lab file gives it."""
        return self.options.ssh.host or (self.lab_board.host if self.lab_board else None)

    @property
    def is_shared(self) -> bool:
        """False for a simulator, and for a virtual board that the command starts for itself."""
        addressed = self.host or (self.lab_board and self.lab_board.labgrid)
        return self.profile.kind == "ssh" or (self.profile.kind == "virtual" and bool(addressed))

    @cached_property
    def operations(self) -> tuple[AluOperation, ...]:
        """The ALU operations that this device adds."""
        return load_operations(self.options.operations or self.profile.operations)


class Target(ABC):
    """A device whose library is built, gated and in place."""

    simulated = True
    """False for a physical board alone."""
    checks_first = False
    """Whether a program must pass the static check before it is sent."""
    library_simulates = False
    """Whether the library is known to be a simulator, with no hardware behind it."""
    machine = "host"
    """What code for the server's side is built for, as `runtime.build` names it."""
    bus_bits: int | None = None
    """The width of the device's memory port, where it has one."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.warn: Callable[[Finding], None] = request.progress.finding
        self.early_warnings: list[Finding] = []
        """What came up while a board was being chosen."""
        self.provenance: dict[str, Any] = {}
        """Hashes, versions and settings that the result file records."""

    @property
    def identity(self) -> str:
        """The kind of device: figures from two targets compare only if this is the same."""
        name, runtime = self.request.profile.name, self.request.options.runtime
        return name if runtime is None else f"{name} runtime={Path(runtime).name}"

    @abstractmethod
    def connect(self) -> AbstractContextManager[Device]:
        """Start a server with a clean device. Leaving the context ends it, whatever its state."""
