"""A client that sends what TVM's does."""

import socket
import struct

import numpy as np

from harness.agent import wire
from harness.agent.wire import Code, DLDevice, Handle, TypeCode

VTA, CPU = DLDevice(wire.EXT_DEV, 0), DLDevice(wire.CPU, 0)
PATIENCE = 300
_KINDS = "iuf"


class RpcError(Exception):
    pass


class Remote:
    def __init__(self, port, key="", *, version=wire.VERSION, host="127.0.0.1"):
        self.socket = socket.create_connection((host, port), PATIENCE)
        self.channel = wire.Channel(self.socket.recv, self.socket.sendall)
        self.array_handles = []
        try:
            self.channel.send_key(f"client:{key}")
            self.server_key = self.channel.receive_key()
            if version:
                self.request(Code.INIT, wire.pack_text(version), wire.pack_values([]))
        except BaseException:
            self.socket.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def request(self, code, *parts):
        self.channel.send(code, *parts)
        return self.reply()

    def reply(self):
        if (packet := self.channel.receive()) is None:
            raise EOFError
        code, body = packet
        if code == Code.EXCEPTION:
            raise RpcError(body.values()[0])
        return body

    def service(self, code, *arguments):
        (value,) = self.request(code, wire.pack_values(arguments)).values()
        return value

    def start(self, function, *arguments):
        if isinstance(function, str):
            function = self.service(Code.GET_GLOBAL, function)
        self.channel.send(Code.CALL, wire.pack_size(function), wire.pack_values(arguments))

    def call(self, function, *arguments):
        """`function` is a handle, or the name of a global."""
        self.start(function, *arguments)
        code, value, *handle = self.reply().values()
        if code == TypeCode.NDARRAY:
            self.array_handles += handle
        return wire.ModuleHandle(value) if code == TypeCode.MODULE else value

    def upload(self, name, content):
        self.call("tvm.rpc.server.upload", name, content)

    def load(self, content, name="kernels.o"):
        self.upload(name, content)
        return self.call("tvm.rpc.server.load_module", name)

    def function(self, module, name, imports=0):
        return self.call("tvm.rpc.server.ModuleGetFunction", module, name, imports)

    def empty(self, shape, dtype, device=VTA):
        dtype = np.dtype(dtype)
        kind = wire.DType(_KINDS.index(dtype.kind), 8 * dtype.itemsize, 1)
        tensor = wire.Tensor(0, device, kind, tuple(shape), 0)
        return tensor._replace(data=self.service(Code.ALLOCATE_WITH_SCOPE, tensor, None))

    def array(self, values, device=VTA):
        return self.write(self.empty(values.shape, values.dtype, device), values)

    def write(self, tensor, values):
        size = wire.pack_size(values.nbytes)
        self.request(Code.COPY_TO, wire.pack_tensor(tensor), size, values.tobytes())
        return tensor

    def read(self, tensor):
        dtype = np.dtype(f"{_KINDS[tensor.dtype.code]}{tensor.dtype.bits // 8}")
        size = wire.pack_size(int(np.prod(tensor.shape)) * dtype.itemsize)
        body = self.request(Code.COPY_FROM, wire.pack_tensor(tensor), size).body
        return np.frombuffer(body, dtype).reshape(tensor.shape)

    def free(self, tensor):
        self.service(Code.FREE_DATA, tensor.device, Handle(tensor.data))

    def release(self, handle, type_code):
        self.service(Code.FREE_HANDLE, Handle(handle), int(type_code))

    def times(self, timer, *arguments):
        data = self.call(timer, *arguments)
        return struct.unpack(f"<{len(data) // 8}d", data)


def rows(count=4):
    return np.random.default_rng(count).integers(-50, 50, (count, 16), np.int32)


def assert_adds_five(remote, module, count=4):
    out = remote.empty((count, 16), "i1")
    remote.call(remote.function(module, "__tvm_main__"), remote.array(rows(count)), out)
    assert np.array_equal(remote.read(out), rows(count) + 5)


def assert_copies(remote):
    assert np.array_equal(remote.read(remote.array(rows())), rows())
