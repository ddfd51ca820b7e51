"""One client's conversation: decode each packet, act on it, and reply."""

import itertools
import traceback
from typing import Any, Callable, Dict, List, Optional

from . import wire
from .device import OpenDevice
from .errors import AgentError, RequestError
from .site import Site
from .wire import Channel, Code, Handle, ProtocolError, Reader


class Session:
    def __init__(self, channel: Channel, site: Site) -> None:
        self._channel = channel
        self.device = OpenDevice(site, lambda error: self._fail(error.to_text()))
        self._globals = self.device.calls()
        self._functions: Dict[int, Callable[..., Any]] = {}
        self._handles = itertools.count(1)
        self._services: Dict[int, Callable[..., Any]] = {
            Code.GET_GLOBAL: self._get_global,
            Code.FREE_HANDLE: self._free_handle,
            Code.ALLOCATE_WITH_SCOPE: lambda tensor, scope: self.device.arrays.allocate(tensor),
            Code.FREE_DATA: lambda device, handle: self.device.arrays.free(handle),
            Code.STREAM_SYNC: lambda device, stream: None,
        }

    def serve(self) -> None:
        """Returns when the client says goodbye or its stream ends."""
        self._channel.receive_key()
        self._channel.send_key("server:")
        for code, body in iter(self._channel.receive, None):
            if code == Code.SHUTDOWN:
                return
            try:
                self._answer(code, body)
            except (ProtocolError, ConnectionError):
                raise
            except AgentError as error:
                self._fail(error.to_text())
            except RequestError as error:
                self._fail(str(error))
            except Exception as error:
                traceback.print_exc()
                self._fail(f"{type(error).__name__}: {error}")

    def _answer(self, code: int, body: Reader) -> None:
        if code == Code.INIT:
            version = body.text()
            if version != wire.VERSION:
                raise RequestError(f"the client speaks RPC {version}, not {wire.VERSION}")
            self._return([None])
        elif code == Code.CALL:
            self._return(wire.tag_result(self._function(body.size())(*body.values())))
        elif code == Code.COPY_TO:
            tensor, count = body.tensor(), body.size()
            self.device.arrays[tensor.data].write(tensor.byte_offset, body.take(count))
            self._return([None])
        elif code == Code.COPY_FROM:
            tensor, count = body.tensor(), body.size()
            data = self.device.arrays[tensor.data].read(tensor.byte_offset, count)
            self._channel.send(Code.COPY_ACK, data)
        elif code in self._services:
            self._return([self._services[code](*body.values())])
        else:
            raise RequestError(f"packet code {code} is not supported")

    def _get_global(self, name: str) -> Handle:
        function: Optional[Callable[..., Any]] = self._globals.get(name)
        if function is None:
            return Handle(0)
        handle = Handle(next(self._handles))
        self._functions[handle] = function
        return handle

    def _function(self, handle: int) -> Callable[..., Any]:
        if handle not in self._functions:
            raise RequestError(f"handle {handle} is not a function of this connection")
        return self._functions[handle]

    def _free_handle(self, handle: int, type_code: int) -> None:
        self._function(handle)
        del self._functions[handle]

    def _return(self, values: List[Any]) -> None:
        self._channel.send(Code.RETURN, wire.pack_values(values))

    def _fail(self, text: str) -> None:
        self._channel.send(Code.EXCEPTION, wire.pack_values([text]))
