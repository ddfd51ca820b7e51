"""A small graph over the kernels of kernels.c, in the forms that TVM exports."""

import json
import struct

import numpy as np

from harness.agent.wire import TypeCode, pack_size, pack_text
from tests.gateway.client import CPU, VTA, rows
from tests.gateway.modules import archive, compiled

CREATE = "tvm.graph_executor.create"
WEIGHTS = np.arange(64, dtype=np.int32).reshape(4, 16) % 7
# For each node: its function or None, its inputs, and its entry's type, shape, storage and device.
_NODES = {
    "data": (None, [], "int32", [4, 16], 0, VTA),
    "p0": (None, [], "int32", [4, 16], 1, VTA),
    "raised": ("add_five", [0], "int8", [4, 16], 2, VTA),
    "lowered": ("subtract", [2, 1], "int32", [4, 16], 3, VTA),
    "negated": ("mixed", [3], "int8", [4, 16], 4, VTA),
    "again": ("subtract", [4, 1], "int32", [4, 16], 2, VTA),  # Larger than the first sharer.
    "reshaped": ("__nop", [5], "int32", [2, 32], 2, VTA),
    "fetched": ("__copy", [6], "int32", [2, 32], 5, CPU),
}


def expected(data, weights=WEIGHTS):
    negated = (-(2 * (data + 5 - weights) + 5)).astype(np.int8)
    return [(negated - weights).reshape(2, 32), negated]


def graph():
    def node(name, function, inputs):
        if function is None:
            return {"op": "null", "name": name, "inputs": []}
        attributes = {"func_name": function, "num_inputs": str(len(inputs)), "num_outputs": "1"}
        attributes |= {"flatten_data": str(int(function == "subtract")), "hash": "ab12"}
        references = [[each, 0, 0] for each in inputs]
        return {"op": "tvm_op", "name": name, "attrs": attributes, "inputs": references}

    _, _, dtypes, shapes, storage, devices = zip(*_NODES.values(), strict=True)
    return {
        "nodes": [node(name, *fields[:2]) for name, fields in _NODES.items()],
        "arg_nodes": [0, 1],
        "heads": [[7, 0, 0], [4, 0, 0]],
        "node_row_ptr": list(range(len(_NODES) + 1)),
        "attrs": {
            "dltype": ["list_str", list(dtypes)],
            "shape": ["list_shape", list(shapes)],
            "storage_id": ["list_int", list(storage)],
            "device_index": ["list_int", [device.type for device in devices]],
        },
    }


def _names(tensors):
    return pack_size(len(tensors)) + b"".join(map(pack_text, tensors))


def _tensors(tensors):
    layout = "<QQiiiBBH{}qq"
    return b"".join(
        struct.pack(
            layout.format(t.ndim), 0xDD5E40F096B4A13F, 0, *CPU, t.ndim, 0, 32, 1, *t.shape, t.nbytes
        )
        + t.tobytes()
        for t in tensors.values()
    )


def parameters(**tensors):
    head = struct.pack("<QQ", 0xF7E58D4F05049CB7, 0)
    return head + _names(tensors) + pack_size(len(tensors)) + _tensors(tensors)


def factory_blob(key="GraphExecutorFactory"):
    tensors = {"p0": WEIGHTS}
    factory = pack_text(json.dumps(graph())) + pack_size(1) + _names(tensors) + _tensors(tensors)
    tree = pack_text("_import_tree") + struct.pack("<6Q", 3, 0, 1, 1, 1, 1)
    body = pack_size(3) + pack_text(key) + factory + pack_text("default") + pack_text("_lib") + tree
    return pack_size(len(body)) + body


def exported(blob=None, machine="host"):
    values = ",".join(map(str, blob or factory_blob()))
    devc = compiled(f"const unsigned char __tvm_dev_mblob[] = {{{values}}};", machine)
    return archive({"lib0.o": compiled(machine=machine), "devc.o": devc})


class Executor:
    """`executor.run()` looks the function up, calls it and frees it."""

    def __init__(self, remote, module):
        self.remote, self.module = remote, module

    def __getattr__(self, name):
        def call(*arguments):
            function = self.remote.function(self.module, name)
            try:
                return self.remote.call(function, *arguments)
            finally:
                self.remote.release(function, TypeCode.FUNCTION)

        return call

    def outputs(self):
        return [self.remote.read(self.get_output(n)) for n in range(self.get_num_outputs())]


def create(remote, module, fields=None):
    text = json.dumps(fields or graph())
    return Executor(remote, remote.call(CREATE, text, module, *VTA, *CPU))


def explicit(remote, module):
    executor = create(remote, module)
    executor.load_params(parameters(p0=WEIGHTS))
    return executor


def from_factory(remote, module):
    return Executor(remote, Executor(remote, module).default(VTA, CPU))


def assert_outputs(executor, *inputs):
    for actual, wanted in zip(executor.outputs(), expected(*inputs), strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


def assert_runs(executor, weights=WEIGHTS):
    """Twice, since the second run finds the first one's data in the storage and the caches."""
    for data in (rows(), -rows()):
        executor.remote.write(executor.get_input("data"), data)
        executor.run()
        assert_outputs(executor, data, weights)
