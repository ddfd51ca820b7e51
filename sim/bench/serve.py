"""The cocotb test: serve the driver library's requests until it goes away."""

import contextlib
import socket
from typing import Any

import cocotb

from .device import BenchDevice
from .fault import DesignError
from .settings import BenchSettings

# As in tsim_link.h, which also describes the requests.
_LINK_FD, _MEMORY_FD = 3, 4


@cocotb.test()
async def serve_driver(pins: Any) -> None:
    device = BenchDevice(pins, _LINK_FD, _MEMORY_FD, BenchSettings.from_environment())
    await device.power_up()
    with socket.socket(fileno=_LINK_FD) as link, contextlib.suppress(ConnectionError):
        link.sendall(b"ok -1\n")
        # Reading blocks the whole simulator, so no cycle passes between requests.
        for request in link.makefile():
            link.sendall(f"{await _answer(device, request)}\n".encode())


async def _answer(device: BenchDevice, request: str) -> str:
    try:
        match request.split():
            case ["run", address, count, seconds]:
                return f"ok {await device.run(int(address), int(count), float(seconds))}"
            case ["reset"]:
                await device.reset()
                return "ok -1"
    except DesignError as error:
        return f"fault {error.to_json()}"
    raise ValueError(f"unknown request {request!r}")
