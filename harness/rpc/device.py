"""A device behind an RPC server: allocate, copy, run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from harness.agent import wire
from harness.agent.wire import CALL_PREFIX, Code
from harness.core.errors import RefusedError
from harness.isa.config import Config
from harness.rpc.client import Client

# The agent's own account of a hang must reach us before we give up on it.
REPLY_GRACE_SECONDS = 4
_COPY_BYTES = 1 << 20
"""A packet is copied several times on its way, and one of this size stays in the CPU's cache."""
_EXT_DEV = wire.DLDevice(wire.EXT_DEV, 0)
_UINT8 = wire.DType(1, 8, 1)


@dataclass(frozen=True)
class Allocation:
    handle: int
    address: int
    size: int

    def tensor(self, offset: int = 0) -> wire.Tensor:
        return wire.Tensor(self.handle, _EXT_DEV, _UINT8, (self.size,), offset)


@dataclass(frozen=True)
class Figures:
    """What one run cost. `seconds` is wall time, taken beside the device."""

    seconds: float
    cycles: int | None
    counters: dict[str, int] | None


@dataclass(eq=False)
class Device:
    """An open device.

    `description` comes from the library, and also names the file that supplies each driver symbol.
    """

    client: Client
    description: Mapping[str, Any]
    timeout: float

    @classmethod
    def open(
        cls,
        client: Client,
        config: Config,
        timeout: float,
        *,
        library: str,
        preload: Sequence[str] = (),
        options: Mapping[str, str] | None = None,
        start_seconds: float = 0,
    ) -> Self:
        """Have the server load `library`, a path on its side, and confirm its symbols."""
        request = {"library": library, "preload": list(preload), "options": dict(options or {})}
        reply_timeout = max(client.timeout, start_seconds)
        description = json.loads(
            client.call(CALL_PREFIX + "open", json.dumps(request), timeout=reply_timeout)
        )
        if "config" in description:
            built_for = Config.from_json(json.dumps(description["config"]), library)
            if built_for != config:
                raise RefusedError(
                    f"{library} was built for {built_for}, and this run needs {config}",
                    "give the library's own vta_config.json with --config, or rebuild it",
                    kind="config-mismatch",
                )
        return cls(client, description, timeout)

    @property
    def catches_strays(self) -> bool:
        """Whether this is a simulator of ours, which stops a stray access and survives it."""
        return bool(self.description.get("simulated"))

    def allocate(self, size: int) -> Allocation:
        wanted = Allocation(0, 0, size).tensor()
        handle = self.client.service(Code.ALLOCATE_WITH_SCOPE, wanted, None)
        return Allocation(handle, self.client.call(CALL_PREFIX + "address", handle), size)

    def free(self, allocation: Allocation) -> None:
        self.client.service(Code.FREE_DATA, _EXT_DEV, wire.Handle(allocation.handle))

    def write(self, allocation: Allocation, data: memoryview) -> None:
        for at in range(0, len(data), _COPY_BYTES):
            part = data[at : at + _COPY_BYTES]
            tensor = wire.pack_tensor(allocation.tensor(at))
            self.client.request(Code.COPY_TO, tensor, wire.pack_size(len(part)), part)

    def read(self, allocation: Allocation) -> memoryview:
        # NumPy allocates a large buffer faster than bytearray does.
        data = np.empty(allocation.size, np.uint8).data
        for at in range(0, allocation.size, _COPY_BYTES):
            count = min(_COPY_BYTES, allocation.size - at)
            tensor = wire.pack_tensor(allocation.tensor(at))
            reply = self.client.request(Code.COPY_FROM, tensor, wire.pack_size(count))
            data[at : at + count] = reply.take(count)
        return data

    def run(self, address: int, count: int, timeout: float | None = None) -> Figures:
        """Run `count` instructions from a physical address. A fault raises DeviceError."""
        seconds = float(timeout or self.timeout)
        reply_timeout = max(self.client.timeout, seconds + REPLY_GRACE_SECONDS)
        reply = self.client.call(
            CALL_PREFIX + "run", address, count, seconds, timeout=reply_timeout
        )
        return Figures(**json.loads(reply))

    def reset(self) -> bool:
        """Empty the token queues. Return False if only a new connection can reset the device."""
        return not self.client.closed and bool(self.client.call(CALL_PREFIX + "reset"))
