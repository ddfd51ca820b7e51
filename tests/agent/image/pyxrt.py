"""XRT's Python binding, as pynq 3.1 and later call it."""

import ctypes
from types import SimpleNamespace

from below_pynq import Memory, Zocl


class _AnyName:
    def __getattr__(self, name):
        return name


xrt_info_device = xclBOSyncDirection = _AnyName()  # noqa: N816


class Device:
    """Like the real one it has no `close`, and closes when it is dropped."""

    def __init__(self, index):
        self.zocl = Zocl()

    def __del__(self):
        self.zocl.descriptor.close()

    def get_info(self, name):
        return "edge"

    def load_xclbin(self, path):
        with open(path, "rb") as file:
            assert file.read(7) == b"xclbin2"


class BufferObject:
    flags = SimpleNamespace(normal=0, cacheable=1)
    _memory = None

    def __init__(self, device, size, flags, bank):
        self._memory = Memory(device.zocl.handle, size, flags)

    def __del__(self):
        if self._memory:
            self._memory.free()

    def map(self):
        return memoryview((ctypes.c_char * self.size()).from_address(self._memory.pointer))

    def size(self):
        return self._memory.size

    def address(self):
        return self._memory.address

    def sync(self, direction):
        self._memory.sync(direction.endswith("TO_DEVICE"), 0, self.size())


device, bo = Device, BufferObject
