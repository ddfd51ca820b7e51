import random
from itertools import product

import numpy as np
import pytest

from harness.isa.config import Config
from harness.workloads import reference
from harness.workloads.data import make_tensors
from harness.workloads.layers import Layer
from harness.workloads.tables import load_workload
from tests.workloads.shapes import random_layer


def by_definition(layer, inputs, weights):
    """Integer arithmetic, one output pixel and one group at a time."""
    (pad_y, pad_x), (kernel_y, kernel_x) = layer.pad, layer.kernel
    padded = np.pad(inputs.astype(np.int64), ((0, 0), (0, 0), (pad_y, pad_y), (pad_x, pad_x)))
    sums = np.zeros(layer.output_shape, np.int64)
    ins, outs = layer.in_channels // layer.groups, layer.out_channels // layer.groups
    for group, y, x in product(range(layer.groups), *map(range, sums.shape[2:])):
        top, left = y * layer.stride[0], x * layer.stride[1]
        patch = padded[:, group * ins :, top:, left:][:, :ins, :kernel_y, :kernel_x]
        members = slice(group * outs, (group + 1) * outs)
        sums[:, members, y, x] = np.einsum("ncyx,ocyx->no", patch, weights[members])
    return sums


def share_unclipped(outputs):
    return np.mean((outputs > 0) & (outputs < 127))


@pytest.mark.parametrize("patch_values", [1, 1 << 20], ids=["in-pieces", "whole"])
def test_the_reference_follows_the_definition(patch_values, monkeypatch):
    monkeypatch.setattr(reference, "_PATCH_VALUES", patch_values)
    wide = Layer("wide", height=2, width=150, in_channels=2, out_channels=2, kernel=2)
    for layer in [wide, *(random_layer(random.Random(n), Config(), 2000) for n in range(30))]:
        data = make_tensors(layer, 0, 0)
        sums = by_definition(layer, data.inputs, data.weights)
        assert np.array_equal(reference.convolve(layer, data.inputs, data.weights), sums), layer
        wanted = np.clip(sums // 256 + data.bias[:, None, None], 0, 127)
        assert np.array_equal(data.outputs, wanted), layer


def test_the_reference_is_exact_where_one_float32_sum_is_not():
    layer = Layer("long", height=1, width=1, in_channels=65535, out_channels=1, kernel=1)
    inputs = np.full(layer.input_shape, 127, np.int8)
    assert reference.convolve(layer, inputs, inputs).item() == 65535 * 127 * 127


def test_data_for_random_layers_can_show_an_error():
    for seed in range(200):
        layer = random_layer(random.Random(seed), Config(), 2000)
        data = make_tensors(layer, seed, 0)
        assert share_unclipped(data.outputs) >= 0.5, layer
        for tensor in (data.inputs, data.weights):
            assert tensor.min() == -128, layer
            assert tensor.max() == 127 or tensor.size == 1, layer
        if layer.out_channels >= 4:
            assert (data.outputs.min(), data.outputs.max()) == (0, 127), layer


@pytest.mark.parametrize(
    "layer",
    [
        *load_workload("resnet18"),
        Layer("longest-sum", height=6, width=6, in_channels=4096, out_channels=16, kernel=4),
        Layer("shortest-sum", height=30, width=30, in_channels=1, out_channels=1, kernel=1),
        Layer("depthwise", height=9, width=9, in_channels=8, out_channels=8, kernel=3, groups=8),
    ],
    ids=lambda layer: layer.name,
)
def test_data_spans_the_clip_and_mostly_escapes_it(layer):
    data = make_tensors(layer, 0, 0)
    assert share_unclipped(data.outputs) > 0.6
    assert (data.outputs.min(), data.outputs.max()) == (0, 127)
    assert len(np.unique(data.outputs)) > 50


def test_a_seed_means_the_same_data_everywhere():
    layer = Layer("pinned", height=2, width=2, in_channels=2, out_channels=2, kernel=1)
    assert make_tensors(layer, 7, 1).outputs.ravel().tolist() == [127, 21, 62, 103, 0, 70, 29, 113]
