"""Device memory that a connection has allocated, by handle."""

import ctypes
import itertools
from typing import Dict

from .errors import INFRASTRUCTURE, RequestError
from .library import Library
from .wire import EXT_DEV, Buffer, Handle, Tensor

MAX_ARRAY_BYTES = 1 << 30
_CACHED = 1


class DeviceArray:
    """Contiguous memory from the driver, kept coherent with the device at every copy."""

    def __init__(self, library: Library, size: int) -> None:
        self._c = library.c
        self.size = size
        self.pointer: int = self._c.VTAMemAlloc(max(size, 1), _CACHED)
        if not self.pointer:
            fault = library.fault(INFRASTRUCTURE, f"could not allocate {size} bytes")
            fault.fields["exit_code"] = INFRASTRUCTURE
            raise fault
        self.address: int = self._c.VTAMemGetPhyAddr(self.pointer)

    def write(self, offset: int, data: Buffer) -> None:
        self._check(offset, len(data))
        self._c.VTAMemCopyFromHost(self.pointer + offset, bytes(data), len(data))
        self._c.VTAFlushCache(self.pointer + offset, self.address + offset, len(data))

    def read(self, offset: int, count: int) -> bytes:
        self._check(offset, count)
        data = ctypes.create_string_buffer(count)
        self._c.VTAInvalidateCache(self.pointer + offset, self.address + offset, count)
        self._c.VTAMemCopyToHost(data, self.pointer + offset, count)
        return data.raw

    def free(self) -> None:
        self._c.VTAMemFree(self.pointer)

    def _check(self, offset: int, count: int) -> None:
        if offset + count > self.size:
            raise RequestError(f"{count} bytes at {offset} lie outside an array of {self.size}")


class Arrays:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._live: Dict[int, DeviceArray] = {}
        self._handles = itertools.count(1)

    def allocate(self, tensor: Tensor) -> Handle:
        if tensor.device.type != EXT_DEV:
            raise RequestError(f"there is no device of type {tensor.device.type}; use ext_dev")
        size = (tensor.dtype.bits * tensor.dtype.lanes + 7) // 8
        for extent in tensor.shape:
            size *= extent
        if min(tensor.shape, default=0) < 0 or size > MAX_ARRAY_BYTES:
            raise RequestError(f"an array of {size} bytes; the limit is {MAX_ARRAY_BYTES}")
        handle = Handle(next(self._handles))
        self._live[handle] = DeviceArray(self._library, size)
        return handle

    def __getitem__(self, handle: int) -> DeviceArray:
        if handle not in self._live:
            raise RequestError(f"handle {handle} is not an array of this connection")
        return self._live[handle]

    def free(self, handle: int) -> None:
        self[handle].free()
        del self._live[handle]

    def free_all(self) -> None:
        for handle in list(self._live):
            self.free(handle)
