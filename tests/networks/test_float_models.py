from dataclasses import replace

import numpy as np
import pytest
from onnx import ValueInfoProto, helper

from harness.api import bench
from harness.networks.loading import load_network
from harness.networks.oracle import right_answer
from harness.workloads.data import make_tensors
from harness.workloads.layers import CHOICES
from tests.networks.models import Builder, classifier, random_graph, run_plainly
from tests.workloads.test_operators import operator_plan


def relative_error(ours, theirs):
    assert ours.shape == theirs.shape
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def evaluated(builder, **inputs):
    """The network, held to a run of the same file that shares no code with it."""
    model, data = builder.save(**inputs)
    network = load_network(model, data)
    assert relative_error(network.output, run_plainly(model, **inputs)) < 0.05
    return network


@pytest.mark.parametrize(
    "seed", [*range(5), *(pytest.param(n, marks=pytest.mark.slow) for n in range(5, 80))]
)
def test_a_random_graph_is_exact_on_the_device_and_near_to_float(seed):
    builder, x = random_graph(seed)
    model, data = builder.save(x=x)
    report = bench(model, input=data, save_output="out.npy")
    assert report.ok, report.findings
    assert relative_error(np.load("out.npy"), run_plainly(model, x=x)) < 0.08
    on_host = {node["operator"] for node in report.run["network"]["on_host"]}
    assert on_host <= {"Relu", "Clip", "Tanh"}


@pytest.mark.parametrize("kind", CHOICES["type"])
def test_onnxruntime_and_numpy_agree_on_full_range_data(kind):
    for seed in range(10):
        layer = operator_plan(kind, seed).layer
        if layer.requantise == "fixed":
            layer = replace(layer, requantise="per_channel")
        if kind == "max_pool":
            layer = replace(layer, activation="none")
        tensors = make_tensors(layer, seed, 0)
        assert np.array_equal(right_answer(layer, tensors), tensors.outputs), layer


def test_what_follows_a_layer_is_fused_with_it():
    builder, x = classifier()
    network = evaluated(builder, x=x)
    assert [(each.layer.type, len(each.nodes)) for each in network.layers.values()] == [
        *[("conv2d", 3), ("max_pool", 1), ("conv2d", 1)],
        *[("add", 2), ("avg_pool", 1), ("dense", 1)],
    ]
    assert [node.operator for node in network.on_host] == ["Flatten"]
    assert next(iter(network.layers)) == "stem.Conv"


def test_a_tensor_that_two_nodes_read_is_not_fused_away():
    b = Builder()
    y = b.node("Conv", "x", b.weights(4, 3, 3))
    b.node("Add", b.node("Relu", y), y)
    network = evaluated(b, x=b.normal(1, 3, 20))
    assert [node.operator for node in network.on_host] == ["Relu"]


def test_products_of_two_activations_run_as_groups():
    b = Builder()
    b.node("MatMul", b.node("Softmax", b.node("MatMul", "q", "k")), "q")
    network = evaluated(b, q=b.normal(2, 3, 5, 4) / 2, k=b.normal(2, 3, 4, 5))
    assert [each.layer.groups for each in network.layers.values()] == [6, 6]


def test_gemm_takes_its_factors_and_transposes_and_a_mean_is_a_pool():
    b = Builder()
    mean = b.node("ReduceMean", "x", np.array([-1, 2]), keepdims=0)
    b.node("Gemm", mean, b.normal(3, 7), b.normal(1, 7), transA=1, alpha=0.5, beta=2.0)
    assert not evaluated(b, x=b.normal(3, 6, 4, 5) + 1).on_host


@pytest.mark.parametrize(
    ("operator", "constants", "attributes", "reason"),
    [
        ("AveragePool", [], {"kernel_shape": [3, 3], "pads": [1] * 4}, "divisor changes"),
        ("Add", [np.ones((6, 6), "f4")], {}, "adds a constant"),
        ("Clip", [np.float32(-1), np.float32(1)], {}, "cannot be fused"),
        ("ReduceMean", [np.array([1])], {}, "not a mean over rows and columns"),
        ("MatMul", [np.ones((4, 6, 2), "f4")], {}, "broadcasts"),
        ("Sigmoid", [], {}, "no such operator"),
    ],
)
def test_what_the_device_cannot_do_runs_on_the_host(operator, constants, attributes, reason):
    b = Builder()
    b.node(operator, b.node("Conv", "x", b.weights(4, 3, 1, 1)), *constants, **attributes)
    [node] = evaluated(b, x=b.normal(1, 3, 6, 6)).on_host
    assert node.operator == operator and reason in node.reason


def test_a_subgraph_reads_the_outputs_of_the_device():
    b = Builder()
    y = b.node("MatMul", "x", b.weights(6, 6))
    branch = helper.make_graph(
        [helper.make_node("Neg", [y], ["z"])], "branch", [], [ValueInfoProto(name="z")]
    )
    b.node("If", np.array(True), then_branch=branch, else_branch=branch)
    assert [node.operator for node in evaluated(b, x=b.normal(4, 6)).on_host] == ["If"]


def test_calibrating_on_other_files_sets_the_scales():
    builder, x = classifier()
    model, data = builder.save(x=x)
    np.save("faint.npy", x / 20)
    own, clipped, both = (
        relative_error(load_network(model, data, files).output, run_plainly(model, x=x))
        for files in ([], [data.with_name("faint.npy")], [data.with_name("faint.npy"), data])
    )
    assert max(own, both) < 0.05 < clipped
