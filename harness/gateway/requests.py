"""Answer a client's packets: some here, and the rest through its worker."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from harness.agent import wire
from harness.agent.errors import RequestError
from harness.agent.handles import Handles
from harness.agent.kernels.protocol import PUBLIC_GLOBALS
from harness.agent.wire import Code, Handle, Reader, TypeCode
from harness.core.errors import DeviceError, InfrastructureError, RefusedError
from harness.gateway.folder import Folder
from harness.gateway.log import ServerLog
from harness.gateway.modules import prepare_module
from harness.gateway.served import Served
from harness.gateway.worker import Worker
from harness.isa.config import Config


class _AgentFunction(NamedTuple):
    """A kernel or its timer, by the agent's handle."""

    handle: int
    name: str


Reply = tuple[int, wire.Buffer]

_SERVER = "tvm.rpc.server."
_ALLOCATIONS = (Code.ALLOCATE, Code.ALLOCATE_WITH_SCOPE)
_SERVICES = range(Code.SET_DEVICE, Code.CURRENT_STREAM + 1)


class Requests:
    """A client's function handles are ours, so that it can reach none of the agent's own calls."""

    def __init__(self, backend: Served, log: ServerLog, folder: Folder) -> None:
        self._log, self._folder = log, folder
        self._functions: Handles[str | _AgentFunction] = Handles("function")
        self._local_globals: dict[str, tuple[Callable[..., Any], list[type]]] = {
            _SERVER + "upload": (folder.upload, [str, bytes]),
            _SERVER + "download": (folder.download, [str]),
            _SERVER + "remove": (folder.remove, [str]),
            _SERVER + "listdir": (folder.listing, [str]),
            _SERVER + "load_module": (self._load_module, [str]),
            "tvm.contrib.vta.init": (self._program_fpga, [str]),
            "tvm.contrib.vta.reconfig_runtime": (self._reconfigure, [str]),
        }
        self.worker = Worker(backend, log)

    def answer(self, code: int, body: Reader) -> Reply:
        """Every packet is decoded here, so that a malformed one never reaches the device."""
        if code == Code.CALL:
            return _reply(*self._call(self._functions[body.size()], body.values()))
        if code in (Code.COPY_TO, Code.COPY_FROM):
            body.tensor()
            count = body.size()
            body.take(count if code == Code.COPY_TO else 0)
        elif code == Code.GET_GLOBAL:
            return _reply(self._get_global(*_typed("a lookup", body.values(), [str])))
        elif code == Code.FREE_HANDLE:
            self._free(*_typed("a release", body.values(), [int, int]))
            return _reply(None)
        elif code in _SERVICES:
            body.values()
            self.worker.in_use |= code in _ALLOCATIONS
        else:
            raise RequestError(f"packet code {code} is not a request of TVM v0.8 to v0.18")
        code, reply = self.worker.request(code, body.body)
        return code, reply.body

    def _get_global(self, name: str) -> Handle:
        known = name in self._local_globals or name in PUBLIC_GLOBALS
        return Handle(self._functions.add(name) if known else 0)

    def _free(self, handle: int, type_code: int) -> None:
        if type_code == TypeCode.MODULE:
            self.worker.release(handle, TypeCode.MODULE)
        elif isinstance(function := self._functions.pop(handle), _AgentFunction):
            self.worker.release(function.handle, TypeCode.FUNCTION)

    def _call(self, function: str | _AgentFunction, arguments: list[Any]) -> list[Any]:
        if isinstance(function, _AgentFunction):
            return self._call_kernel(function, arguments)
        if function in self._local_globals:
            action, types = self._local_globals[function]
            return wire.tag_result(action(*_typed(function, arguments, types)))
        type_code, result = self.worker.call_global(function, *arguments)
        if type_code == TypeCode.FUNCTION:  # A lookup and a timer both take a module, then a name.
            result = Handle(self._functions.add(_AgentFunction(result, arguments[1])))
        return [type_code, result]

    def _call_kernel(self, kernel: _AgentFunction, arguments: list[Any]) -> list[Any]:
        self._log.counts["calls"] += 1
        try:
            return self.worker.call(kernel.handle, *arguments)
        except InfrastructureError as error:
            if error.findings[0].kind != "server-died":
                raise
            raise DeviceError(
                f"kernel {kernel.name} did not return: {error.findings[0].message}",
                "connect again; a crash or an endless loop is a fault of the kernel's CPU code, "
                "and a slow one needs serve's --timeout raised",
                kind="kernel-lost",
            ) from None

    def _load_module(self, name: str) -> wire.ModuleHandle:
        library = prepare_module(self._folder.path(name), self.worker.backend)
        return self.worker.load(name, library)

    def _program_fpga(self, name: str) -> None:
        backend = self.worker.backend.with_bitstream(self._folder.path(name))
        try:
            self._switch(name, backend)
        except InfrastructureError as error:
            if error.findings[0].kind == "programming":  # A pool would hold that against the board.
                error.findings[0] = replace(error.findings[0], kind="client-bitstream")
            raise

    def _reconfigure(self, text: str) -> None:
        config = Config.from_json(text, "the client's vta_config.json")
        self._switch(str(config), self.worker.backend.with_config(config))

    def _switch(self, wanted: str, backend: Served) -> None:
        if backend is self.worker.backend:
            return
        if self.worker.in_use:
            raise RefusedError(
                f"cannot change the device to {wanted}: this connection has made arrays or "
                "modules on it as it is",
                "call program_fpga and reconfig_runtime first, straight after connecting",
                kind="device-in-use",
            )
        self.worker.close()
        self.worker = Worker(backend, self._log)


def _reply(*values: Any) -> Reply:
    return Code.RETURN, wire.pack_values(values)


def _typed(what: str, values: list[Any], types: list[type]) -> list[Any]:
    if len(values) != len(types) or not all(map(isinstance, values, types)):
        wanted = ", ".join(kind.__name__ for kind in types)
        given = ", ".join(type(value).__name__ for value in values[:8])
        raise RequestError(f"{what} takes ({wanted}), not ({given})")
    return values
