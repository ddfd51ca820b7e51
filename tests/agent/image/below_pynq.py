"""XRT and libcma, on the virtual board's kernel. Neither writes back when it invalidates."""

import ctypes
import hashlib
import mmap
import os
import types

from virtual_board import cache, client

FOLDER = os.environ["IMAGE_FOLDER"]
ROOT = FOLDER + "/root"
_XLNK_BUFFERS = FOLDER + "/xlnk-buffers"
_NOBODY = -1  # A handle that no process's end closes.
_FAILED = 0xFFFFFFFF


def call(request, **arguments):
    return client.call(FOLDER, request, **arguments)


def program(name):
    with open(f"{ROOT}/lib/firmware/{name}", "rb") as file:
        sha256 = hashlib.sha256(file.read()).hexdigest()
    call("program", sha256=sha256, part=os.environ["IMAGE_DIE"], firmware=name)


def _map_xlnk():
    with open(ROOT + "/dev/xlnk", "r+b") as file:
        return cache.libc.mmap64(
            0, mmap.PAGESIZE, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0
        )


class Memory:
    def __init__(self, handle, size, cacheable):
        assert cacheable, "upstream's runtime asks for cacheable memory, and so should we"
        self._handle = handle
        granted = call("allocate", handle=handle, size=size)
        self._mapped = cache.map_buffer(ROOT + "/dev/mem", granted, size, cacheable)
        self.size, self.address, self.pointer = size, granted["address"], self._mapped.pointer

    def sync(self, to_device, offset, size):
        assert 0 <= offset <= offset + size <= self.size
        (self._mapped.flush if to_device else self._mapped.invalidate)(offset, size)

    def free(self):
        self._mapped.close()
        call("free", handle=self._handle, address=self.address)


class Zocl:
    """An open device: its buffers last until every process that inherited it has closed it."""

    def __init__(self):
        self.descriptor = client.connect(FOLDER)
        self.handle = client.ask(self.descriptor, "open")["handle"]


class XrtCore(types.SimpleNamespace):
    """libxrt_core.so, as pynq 2.7 and 3.0 call it."""

    def __init__(self):
        buffers, opened = {}, []

        def allocate(handle, size, kind, flags):
            try:
                memory = Memory(opened[0].handle, size, flags & 1 << 24)
            except RuntimeError:
                return _FAILED
            buffers[memory.address >> 12] = memory
            return memory.address >> 12

        def describe(handle, bo, properties):
            properties.size, properties.paddr = buffers[bo].size, buffers[bo].address
            return 0

        def sync(handle, bo, direction, size, offset):
            buffers[bo].sync(getattr(direction, "value", direction) == 0, offset, size)
            return 0

        super().__init__(
            xclOpen=lambda *_: opened.append(Zocl()) or 1,
            xclClose=lambda handle: opened.pop().descriptor.close(),
            xclAllocBO=allocate,
            xclGetBOProperties=describe,
            xclMapBO=lambda handle, bo, write: ctypes.c_void_p(buffers[bo].pointer),
            xclSyncBO=sync,
            xclFreeBO=lambda handle, bo: buffers.pop(bo).free(),
        )
        for name in ("Probe", "GetDeviceInfo2", "LockDevice", "UnlockDevice", "LoadXclBin"):
            setattr(self, "xcl" + name, lambda *_: 0)


class LibCma:
    """libcma.so of 2.5 and 2.6, whose buffers outlive their process."""

    def __init__(self, ffi):
        self._ffi, self._buffers = ffi, {}
        os.makedirs(_XLNK_BUFFERS, exist_ok=True)

    def cma_alloc(self, size, cacheable):
        try:
            memory = Memory(_NOBODY, size, cacheable)
        except RuntimeError:
            return self._ffi.NULL
        memory.mapping = _map_xlnk()
        os.mkdir(f"{_XLNK_BUFFERS}/{memory.address}")
        self._buffers[memory.pointer] = memory
        return self._ffi.cast("void *", memory.pointer)

    def cma_get_phy_addr(self, pointer):
        return self._buffers[self._number(pointer)].address

    def cma_free(self, pointer):
        memory = self._buffers.pop(self._number(pointer))
        cache.libc.munmap(memory.mapping, mmap.PAGESIZE)
        os.rmdir(f"{_XLNK_BUFFERS}/{memory.address}")
        memory.free()

    def cma_flush_cache(self, pointer, address, size, to_device=True):
        (memory,) = [m for m in self._buffers.values() if 0 <= address - m.address < m.size]
        assert self._number(pointer) - memory.pointer == address - memory.address
        memory.sync(to_device, 0, size)  # Like xlnk, which starts at the buffer's first byte.

    def cma_invalidate_cache(self, pointer, address, size):
        self.cma_flush_cache(pointer, address, size, to_device=False)

    def _xlnk_reset(self):
        for address in os.listdir(_XLNK_BUFFERS):
            call("free", handle=_NOBODY, address=int(address))
            os.rmdir(f"{_XLNK_BUFFERS}/{address}")

    def _number(self, pointer):
        return int(self._ffi.cast("uintptr_t", pointer))
