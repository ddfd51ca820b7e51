"""The graph executor, with a client and a graph of our own. test_stock_tvm.py has TVM's."""

import functools
import gc
import io
import json
import operator
import random
import time

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from harness.agent import wire
from harness.agent.wire import Code, TypeCode
from harness.commands.serve import serving
from harness.core.errors import InputError
from harness.gateway.graph.description import MAX_JSON_BYTES, read_graph
from harness.gateway.graph.factory import Factory
from harness.gateway.graph.stored import read_parameters
from tests.agent.releases import find_python
from tests.gateway import graphs
from tests.gateway.client import CPU, VTA, Remote, RpcError, assert_copies, rows
from tests.gateway.graphs import CREATE, WEIGHTS, Executor, assert_outputs, assert_runs, parameters
from tests.gateway.modules import SOURCE, compiled, shared
from tests.gateway.test_protocol import TIMER


@pytest.fixture
def executor(remote, module):
    return graphs.explicit(remote, module)


def changed(path, value):
    """The graph, with `value` at a path such as "nodes 2 name"."""
    fields = json.loads(json.dumps(graphs.graph()))
    *parents, last = [int(key) if key.isdigit() else key for key in path.split()]
    functools.reduce(operator.getitem, parents, fields)[last] = value
    return fields


def is_allocated(remote, tensor):
    try:
        remote.read(tensor)
    except RpcError as error:
        assert "not an array" in str(error)
        return False
    return True


def live_arrays(remote):
    """The agent numbers arrays in order, so a new one bounds the search."""
    probe = remote.empty((0,), "i1")
    remote.free(probe)
    return {n for n in range(probe.data) if is_allocated(remote, probe._replace(data=n))}


def test_both_styles_run_with_the_agent_on_python_3_6(monkeypatch):
    monkeypatch.setenv("VTA_HARNESS_AGENT_PYTHON", str(find_python("3.6")))
    with serving() as server, Remote(server.port) as remote:
        module = remote.load(graphs.exported(), "net.tar")
        assert_runs(graphs.from_factory(remote, module))
        assert_runs(graphs.explicit(remote, module))
    assert server.report.findings == []
    assert server.report.results[0].details["calls"] == 2 * 2 * 4


def test_a_factory_gives_its_graph_and_does_without_its_parameters(remote):
    factory = Executor(remote, remote.load(graphs.exported(), "net.tar"))
    assert json.loads(factory.get_graph_json()) == graphs.graph()
    executor = graphs.from_factory(remote, factory.remove_params())
    assert not np.array_equal(remote.read(executor.get_input("p0")), WEIGHTS)
    executor.set_input("p0", remote.array(-WEIGHTS, CPU))
    assert_runs(executor, -WEIGHTS)


def test_inputs_and_outputs_are_found_by_name_or_number(remote, executor):
    assert (executor.get_num_inputs(), executor.get_num_outputs()) == (2, 2)
    assert [executor.get_input_index(name) for name in ("data", "p0", "p1")] == [0, 1, -1]
    assert executor.get_input(1) == executor.get_input("p0")
    assert executor.get_output(1) == executor.get_output("negated")
    assert [executor.get_output(n).device for n in (0, 1)] == [CPU, VTA]
    executor.set_input(0, remote.array(rows()))
    executor.run()
    copy = remote.empty((4, 16), "i1", CPU)
    executor.get_output(1, copy)
    assert np.array_equal(remote.read(copy), graphs.expected(rows())[1])


def test_an_entry_goes_on_the_first_device_if_its_own_is_not_given(remote, module):
    executor = Executor(remote, remote.call(CREATE, json.dumps(graphs.graph()), module, *VTA))
    executor.load_params(parameters(p0=WEIGHTS))
    assert executor.get_output(0).device == VTA
    assert_runs(executor)


@pytest.mark.parametrize("later", [[], [100, 0, 1, 4096]], ids=["v0.8", "v0.18"])
def test_the_timer_runs_the_whole_graph(remote, executor, later):
    def loaded_bytes():
        return json.loads(remote.call("vta.simulator.profiler_status"))["acc_load_nbytes"]

    remote.write(executor.get_input("data"), rows())
    times = remote.times(remote.call(TIMER, executor.module, "run", *VTA, 2, 3, 0, *later, ""))
    assert len(times) == 3
    assert min(times) > 0
    assert loaded_bytes() == (1 + 2 * 3) * 2 * rows().nbytes
    assert_outputs(executor, rows())

    timer = remote.call(TIMER, executor.module, "run_from_inputs", *VTA, 1, 1, 0, *later, "")
    assert remote.times(timer, *CPU, "data", remote.array(-rows(), CPU))[0] > 0
    assert_outputs(executor, -rows())
    executor.run_from_inputs(*CPU, 0, remote.array(rows(), CPU), "p0", remote.array(-WEIGHTS))
    assert_outputs(executor, rows(), -WEIGHTS)


def test_a_client_that_leaves_in_a_cooldown_frees_the_device(server):
    with Remote(server.port) as remote:
        executor = graphs.explicit(remote, remote.load(compiled()))
        remote.start(remote.call(TIMER, executor.module, "run", *VTA, 1, 1, 0, 3_000_000, 1, ""))
        time.sleep(0.2)
    with Remote(server.port) as remote:
        assert_copies(remote)


def test_the_weights_of_a_client_that_frees_nothing_go_with_it():
    """The command line makes collections rare, so no cycle may hold them."""

    def factories():
        return sum(type(each) is Factory for each in gc.get_objects())

    gc.disable()
    try:
        with serving() as server, Remote(server.port) as remote:
            before = factories()
            remote.function(remote.load(graphs.exported(), "net.tar"), "default")
            assert factories() == before + 1
        assert factories() <= before
    finally:
        gc.enable()


def test_storage_lasts_as_long_as_anything_that_uses_it(remote, module):
    assert_runs(graphs.explicit(remote, module))  # The command queue now has its own array.
    before, remote.array_handles = live_arrays(remote), []
    executor = graphs.explicit(remote, module)
    assert len(live_arrays(remote) - before) == 6  # For eight entries.
    run, output = remote.function(executor.module, "run_from_inputs"), executor.get_output(1)
    remote.release(module, TypeCode.MODULE)
    remote.release(executor.module, TypeCode.MODULE)
    data = remote.array(rows())
    remote.call(run, *CPU, "data", data)
    remote.free(data)
    remote.release(run, TypeCode.FUNCTION)
    assert live_arrays(remote) - before == {output.data}
    assert np.array_equal(remote.read(output), graphs.expected(rows())[1])
    remote.release(*remote.array_handles, TypeCode.NDARRAY)
    assert live_arrays(remote) == before


def test_shared_parameters_are_one_array_that_outlives_its_first_executor(remote, module, executor):
    second = graphs.create(remote, module)
    before = live_arrays(remote)
    for _ in range(2):
        second.share_params(executor.module, parameters(p0=WEIGHTS))
    assert len(before - live_arrays(remote)) == 1
    executor.load_params(parameters(p0=-WEIGHTS))
    remote.release(executor.module, TypeCode.MODULE)
    assert_runs(second, -WEIGHTS)


def test_an_executor_that_cannot_be_made_leaves_nothing(remote, module):
    too_much = changed("attrs shape 1", [[1 << 28]] * 8)
    too_much["attrs"]["dltype"][1] = ["int32"] * 8
    with pytest.raises(RpcError, match="1073741824"):
        graphs.create(remote, module, too_much)
    with pytest.raises(RpcError, match=r"calls 'absent', which kernels\.o does not have"):
        graphs.create(remote, module, changed("nodes 4 attrs func_name", "absent"))
    shorter = graphs.factory_blob().replace(b"[[4, 16], [4, 16],", b"[[4, 16], [4, 15],")
    with pytest.raises(RpcError, match="'p0': it has 256 bytes, and not 240"):
        graphs.from_factory(remote, remote.load(graphs.exported(shorter), "net.tar"))
    assert live_arrays(remote) == set()


def test_a_wrong_call_is_refused_and_changes_nothing(remote, module, executor):
    text, small = json.dumps(graphs.graph()), remote.array(rows(2))
    other = graphs.create(remote, module, changed("attrs shape 1 1", [8, 8]))
    partly_right = parameters(p0=-WEIGHTS, data=rows(2))
    timing = *VTA, 1, 1, 0, ""
    refused = [
        ("no input 2, but 2: 'data', 'p0'", lambda: executor.get_input(2)),
        ("no input -1", lambda: executor.set_input(-1, small)),
        ("no input 'image'", lambda: executor.run_from_inputs(*CPU, "image", small)),
        ("no output 2", lambda: executor.get_output(2)),
        ("no output 'data'", lambda: executor.get_output("data")),
        (r"shape \(2, 32\), not \(2, 16\)", lambda: executor.get_output(0, small)),
        ("cannot copy 128 bytes", lambda: executor.set_input("p0", small)),
        ("'data': it has 128 bytes, and not 256", lambda: executor.load_params(partly_right)),
        ("differs", lambda: executor.share_params(other.module, parameters(p0=WEIGHTS))),
        (r"takes \(Executor, bytes\)", lambda: executor.share_params(module, b"")),
        (r"run takes \(\), not \(int\)", lambda: executor.run(1)),
        ("run_from_inputs takes", lambda: executor.run_from_inputs(*CPU, "data")),
        ("get_output takes", executor.get_output),
        ("create takes", lambda: remote.call(CREATE, text, module)),
        ("takes a loaded module", lambda: remote.call(CREATE, text, executor.module, *VTA)),
        ("no device 0 of type 2", lambda: remote.call(CREATE, text, module, 2, 0)),
        ("cannot time", lambda: remote.call(TIMER, executor.module, "get_output", *timing)),
        ("not a module", lambda: remote.call(remote.function(module, "add_five"), module)),
        ("belongs to a graph executor", lambda: remote.free(executor.get_input("p0"))),
        ("not a graph array", lambda: remote.release(999, TypeCode.NDARRAY)),
    ]
    for cause, request in refused:
        with pytest.raises(RpcError, match=cause):
            request()
    assert_runs(executor)


def test_a_failing_or_crashing_kernel_is_named(remote, module):
    with pytest.raises(RpcError, match="kernel subtract failed: subtract takes three flat"):
        graphs.create(remote, module, changed("nodes 3 attrs flatten_data", "0")).run()
    crashing = graphs.create(remote, module, changed("nodes 4 attrs func_name", "crash"))
    with pytest.raises(RpcError, match=r"(?s)kernel crash did not return.*SIGSEGV"):
        remote.call(remote.function(crashing.module, "run"))


def test_a_damaged_library_is_refused_and_serve_goes_on(remote):
    library = bytearray(shared("const char __tvm_dev_mblob[8] = {1};"))
    elf = ELFFile(io.BytesIO(library))
    kinds = [segment["p_type"] for segment in elf.iter_segments()]
    header = elf["e_phoff"] + elf["e_phentsize"] * kinds.index("PT_DYNAMIC")
    library[header + 15] = 0x80  # The top byte of its offset in the file.
    with pytest.raises(RpcError, match=r"net\.so.*damaged"):
        remote.load(bytes(library), "net.so")
    assert_copies(remote)


def test_a_module_that_holds_more_than_a_graph_is_refused(remote):
    blobs = {
        "a module 'VMExecutable'": graphs.factory_blob("VMExecutable"),
        "cut short": graphs.factory_blob()[:-1],
    }
    for cause, blob in blobs.items():
        with pytest.raises(RpcError, match=rf"net\.tar holds beside its kernels.*{cause}"):
            remote.load(graphs.exported(blob), "net.tar")
    linked = remote.load(compiled(SOURCE + "KERNEL(_lookup_linked_param) { return 0; }"))
    with pytest.raises(RpcError, match="build without link-params"):
        graphs.create(remote, linked)


def test_the_log_explains_what_is_not_offered_or_not_used():
    with serving() as server, Remote(server.port) as remote:
        module = remote.load(compiled())
        executor = graphs.explicit(remote, module)
        assert remote.service(Code.GET_GLOBAL, "tvm.rpc.server.GetCRTMaxPacketSize") == 0
        assert remote.function(executor.module, "get_input_info")
        assert server.report.findings == []

        for name in ("tvm.graph_executor_debug.create", "runtime.Load_Executable", "my.own"):
            assert remote.service(Code.GET_GLOBAL, name) == 0
        assert remote.function(module, "default") is None
        assert executor.get_input("image") is None
        executor.load_params(parameters(p9=WEIGHTS))
        with pytest.raises(RpcError, match="RPC cannot carry"):
            executor.get_input_info()
    wanted = [
        "serve does not offer 'tvm.graph_executor_debug.create': there is no debug executor",
        "'runtime.Load_Executable': the graph executor is the only executor",
        "serve does not offer 'my.own'",
        "kernels.o does not offer 'default': it holds no graph",
        "no input 'image'",
        "no input 'p9'",
        "does not offer 'get_input_info'",
    ]
    for text, finding in zip(wanted, server.report.findings, strict=True):
        assert text in finding.message
        assert finding.fix


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("nodes", None, "nodes is missing or is not a list"),
        ("nodes", [{}] * 65537, "65,537 items, and the limit is 65,536"),
        ("nodes 2 op", "cuda_op", "node 2 ('raised') has the op 'cuda_op'"),
        ("nodes 2 inputs 0 0", 2, "a node that node 2 ('raised') names is 2, outside"),
        ("nodes 2 inputs 0 1", 1, "an output that node 2 ('raised') names is 1"),
        ("nodes 2 attrs num_outputs", "2", "num_outputs of node 2 ('raised') is '2', but it has 1"),
        ("nodes 2 inputs", [[0, 0]] * 1000, "has 1001 tensors; the limit is 1000"),
        ("nodes 7 inputs 0 0", 4, "must copy one tensor into one of the same size"),
        ("arg_nodes 0", -1, "a node that arg_nodes names is -1"),
        ("heads 0 0", 8, "a node that heads names is 8"),
        ("node_row_ptr 3", 1, "node_row_ptr must rise from 0, in 9 items"),
        ("node_row_ptr 8", 1 << 40, "outside the limits of 0 to 65,536"),
        ("attrs shape 1", [[1]], "shape in attrs must be a tag and a list of 8"),
        ("attrs shape 1 0", [-1], "a dimension of entry 0 is -1"),
        ("attrs shape 1 0", [1] * 33, "33 dimensions, and the limit is 32"),
        ("attrs shape 1 0", [1 << 15] * 2, "4,294,967,296 bytes, and the limit is 1,073,741,824"),
        ("attrs dltype 1 0", "handle", "entry 0 has the type 'handle'"),
        ("attrs storage_id 1 0", 1 << 15, "storage id of entry 0 is 32768"),
        ("attrs storage_id 1 7", 0, "storage id 0 is on two devices"),
        ("attrs storage_scope", ["list_str", ["global.texture"] * 8], "storage scope"),
        ("metadata", " " * MAX_JSON_BYTES, "the limit is 16,777,216"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_wrong_graph_is_refused_by_its_part(path, value, cause):
    with pytest.raises(InputError) as refusal:
        read_graph(json.dumps(changed(path, value)), [VTA, CPU])
    assert cause in str(refusal.value)


def test_no_value_anywhere_in_a_graph_gives_a_stray_index_or_another_exception():
    def paths(value, path=""):
        keys = value if isinstance(value, dict) else range(len(value))
        for key in keys:
            yield f"{path} {key}"
            if isinstance(value[key], dict | list):
                yield from paths(value[key], f"{path} {key}")

    accepted = 0
    for path in paths(graphs.graph()):
        for value in (None, True, -1, 3, 9, 1 << 70, 0.5, "", [], [[]], {}):
            try:
                graph = read_graph(json.dumps(changed(path, value)), [VTA, CPU])
            except InputError:
                continue
            accepted += 1
            used = [entry for each in graph.operators for entry in each.operands]
            used += [port.entry for port in graph.inputs + graph.outputs]
            assert set(used) <= set(range(len(graph.entries)))
            for entry in graph.entries:
                assert wire.pack_tensor(entry.tensor)
    assert accepted > 100


def test_damaged_parameters_are_refused_or_read_whole():
    whole, draw = parameters(p0=WEIGHTS, p1=rows(1)), random.Random(3)
    assert read_parameters(whole) == {"p0": WEIGHTS.tobytes(), "p1": rows(1).tobytes()}
    for size in range(len(whole)):
        with pytest.raises(InputError, match="cut short"):
            read_parameters(whole[:size])
    refused = 0
    for place in range(len(whole)):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << draw.randrange(8)
        try:
            assert [len(data) for data in read_parameters(damaged).values()] == [256, 64]
        except InputError:
            refused += 1
    assert refused > 100
