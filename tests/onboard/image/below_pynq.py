"""XRT and libcma, on the virtual board's kernel. No cache here is coherent."""

import ctypes
import hashlib
import mmap
import os
import types

from virtual_board import client

FOLDER = os.environ["IMAGE_FOLDER"]
ROOT = FOLDER + "/root"
_XLNK_BUFFERS = FOLDER + "/xlnk-buffers"
_NOBODY = -1  # A handle that no process's end closes.
_FAILED = 0xFFFFFFFF

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)


def call(request, **arguments):
    return client.call(FOLDER, request, **arguments)


def program(name):
    with open(f"{ROOT}/lib/firmware/{name}", "rb") as file:
        sha256 = hashlib.sha256(file.read()).hexdigest()
    call("program", sha256=sha256, part=os.environ["IMAGE_DIE"], firmware=name)


def _map(size, name=None, offset=0):
    access = mmap.PROT_READ | mmap.PROT_WRITE
    if name is None:
        return _libc.mmap(None, size, access, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    with open(ROOT + name, "r+b") as file:
        return _libc.mmap(None, size, access, mmap.MAP_SHARED, file.fileno(), offset)


class Memory:
    def __init__(self, handle, size, cacheable):
        assert cacheable, "upstream's runtime asks for cacheable memory, and so should we"
        self._handle = handle
        self.size, self.address = size, call("allocate", handle=handle, size=size)["address"]
        self._dram, self.pointer = _map(size, "/dev/mem", self.address), _map(size)

    def sync(self, to_device, offset, size):
        assert 0 <= offset <= offset + size <= self.size
        ends = self._dram + offset, self.pointer + offset
        ctypes.memmove(*(ends if to_device else reversed(ends)), size)

    def free(self):
        _libc.munmap(self._dram, self.size)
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
        memory.mapping = _map(mmap.PAGESIZE, "/dev/xlnk")
        os.mkdir(f"{_XLNK_BUFFERS}/{memory.address}")
        self._buffers[memory.pointer] = memory
        return self._ffi.cast("void *", memory.pointer)

    def cma_get_phy_addr(self, pointer):
        return self._buffers[self._number(pointer)].address

    def cma_free(self, pointer):
        memory = self._buffers.pop(self._number(pointer))
        _libc.munmap(memory.mapping, mmap.PAGESIZE)
        os.rmdir(f"{_XLNK_BUFFERS}/{memory.address}")
        memory.free()

    def cma_flush_cache(self, pointer, address, size, to_device=True):
        (memory,) = [m for m in self._buffers.values() if 0 <= address - m.address < m.size]
        assert self._number(pointer) - memory.pointer == address - memory.address
        memory.sync(to_device, address - memory.address, size)

    def cma_invalidate_cache(self, pointer, address, size):
        self.cma_flush_cache(pointer, address, size, to_device=False)

    def _xlnk_reset(self):
        for address in os.listdir(_XLNK_BUFFERS):
            call("free", handle=_NOBODY, address=int(address))
            os.rmdir(f"{_XLNK_BUFFERS}/{address}")

    def _number(self, pointer):
        return int(self._ffi.cast("uintptr_t", pointer))
