"""Quantise the nodes of a float model to VTA's arithmetic, with those that can be fused."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from harness.networks import geometry
from harness.networks.calibration import Calibration
from harness.networks.geometry import Geometry
from harness.networks.graph import Graph, HostOnlyError, Node
from harness.networks.network import Array
from harness.networks.oracle import right_answer
from harness.workloads.data import Tensors
from harness.workloads.layers import CLIP_HIGH, INT8_MIN, MAX_SHIFT, Layer
from harness.workloads.reference import Int8, Operands

PRODUCTS: dict[str, Callable[[Mapping[str, Any], Array, Array], Geometry]] = {
    "Conv": geometry.convolution,
    "ConvTranspose": geometry.transposed_convolution,
    "Gemm": geometry.matrix_product,
    "MatMul": geometry.matrix_product,
}
_POOLS = {
    **dict.fromkeys(("MaxPool", "GlobalMaxPool"), "max_pool"),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool", "ReduceMean"), "avg_pool"),
}
OPERATORS = (*PRODUCTS, *_POOLS, "Add")
FUSED = ("BatchNormalization", "Add", "Relu", "Clip")
_MAX_BIAS = (1 << 30) - (1 << 16)  # With the largest sum, it still fits int32.


class Computed(NamedTuple):
    """A layer in place of some nodes, and the output of the last."""

    layer: Layer
    tensors: Tensors
    nodes: list[Node]
    output: Array


@dataclass(frozen=True)
class _Affine:
    """Nodes that together compute `weights * inputs + bias`, and perhaps a ReLU."""

    nodes: list[Node]
    weights: Array
    bias: Array
    activation: str = "none"


class FloatLayers:
    """`values` has the tensors so far. Those from the device are whole multiples of a scale."""

    def __init__(self, graph: Graph, values: Mapping[str, Any], calibration: Calibration) -> None:
        self._graph, self._values, self._calibration = graph, values, calibration
        self._scales: dict[str, float] = {}

    def keep_scale(self, node: Node) -> None:
        """For a node that only moves values, which then need no second rounding."""
        if node.inputs[0] in self._scales:
            self._scales.update(dict.fromkeys(node.outputs[:1], self._scales[node.inputs[0]]))

    def compute(self, node: Node, name: str) -> Computed:
        if self._values[node.inputs[0]].dtype.kind != "f":
            raise HostOnlyError("its operands are not floats")
        if node.operator in _POOLS:
            return self._pool(node, name)
        return self._add(node, name) if node.operator == "Add" else self._product(node, name)

    def _product(self, node: Node, name: str) -> Computed:
        inputs, scale = self._quantised(node.inputs[0])
        weights = self._values[node.inputs[1]]
        shape = PRODUCTS[node.operator](node.attributes, inputs, weights)
        layer = shape.layer(name, requantise="per_channel")
        dense, channels = layer.type == "dense", layer.out_channels
        bias = np.zeros(channels)
        if any(node.inputs[2:]):
            bias = self._values[node.inputs[2]] * node.attributes.get("beta", 1)
            if not _is_per_channel(bias, channels, -1):
                raise HostOnlyError("its bias differs from row to row")
        factor = node.attributes.get("alpha", 1) * scale
        affine = _Affine([node], shape.weights.astype(float) * factor, bias.ravel().astype(float))
        if not dense or layer.groups == 1:
            affine = self._fuse_affine(affine, inputs.ndim, -1 if dense else 1)
        means = None
        if layer.type != "conv2d_transpose" and (not dense or layer.groups == 1):
            axis = (
                inputs.ndim - 1 if dense and not node.attributes.get("transA") else int(not dense)
            )
            means = self._calibration.mean(node.inputs[0], axis, layer.in_channels) / scale
        return self._finish(layer, shape, self._fuse_activation(affine), means)

    def _add(self, node: Node, name: str) -> Computed:
        if not self._graph.constants.isdisjoint(node.inputs):
            raise HostOnlyError("it adds a constant, which no layer before it can take as a bias")
        geometry.addition(*(self._values[each] for each in node.inputs))
        (a, a_scale), (b, b_scale) = map(self._quantised, node.inputs)
        shape = geometry.addition(a, b)
        weights = shape.weights * np.array([a_scale, b_scale])[:, None, None]
        affine = self._fuse_activation(_Affine([node], weights, np.zeros(1)))
        return self._finish(shape.layer(name), shape, affine)

    def _pool(self, node: Node, name: str) -> Computed:
        if any(node.outputs[1:]):
            raise HostOnlyError("it gives the indices of its maxima too")
        inputs, scale = self._quantised(node.inputs[0])
        if node.operator == "ReduceMean":
            axes = self._values[node.inputs[1]] if any(node.inputs[1:]) else None
            axes = node.attributes.get("axes", ()) if axes is None else axes
            if inputs.ndim != 4 or sorted(axis % 4 for axis in axes) != [2, 3]:
                raise HostOnlyError("it is not a mean over rows and columns")
        shape = geometry.pool(node.attributes, inputs, _POOLS[node.operator])
        if not node.attributes.get("keepdims", 1):
            shape = replace(shape, restore=lambda y: y[:, :, 0, 0])
        layer = shape.layer(name)
        shift, weights = np.zeros(layer.out_channels, np.int32), np.ones(layer.weight_shape, "i1")
        if layer.type == "avg_pool":
            # One int8 weight cannot divide exactly, so the output's scale takes up the rest.
            ratio = scale / prod(layer.kernel) / self._calibration.scale(node.outputs[0])
            shift += _largest_shift(np.array(ratio))
            weight = min(max(int(ratio * 2.0 ** shift[0]), 1), CLIP_HIGH)
            weights *= weight
            scale *= 2.0 ** shift[0] / (weight * prod(layer.kernel))
        operands = Operands(shape.inputs, weights, 1 << shift >> 1, shift)
        return self._run(layer, shape, [node], operands, scale)

    def _quantised(self, name: str) -> tuple[Int8, float]:
        tensor = self._values[name]
        if name in self._graph.constants:
            self._calibration.add({name: tensor})
        scale = self._scales.get(name) or self._calibration.scale(name)
        steps = np.rint(np.nan_to_num(tensor.astype(float) / scale))
        return steps.clip(INT8_MIN, CLIP_HIGH).astype(np.int8), scale

    def _follower(self, affine: _Affine) -> tuple[Node, list[Any]] | None:
        """The only reader of the output, if its other inputs are constants, and those."""
        if (node := self._graph.only_reader(affine.nodes[-1])) and node.operator in FUSED:
            others = [name for name in node.inputs if name != affine.nodes[-1].outputs[0]]
            constant = self._graph.constants.issuperset(filter(None, others))
            if constant and len(others) == len(node.inputs) - 1 and len(node.outputs) == 1:
                return node, [self._values[name] if name else None for name in others]
        return None

    def _fuse_affine(self, affine: _Affine, rank: int, channel_axis: int) -> _Affine:
        while follower := self._follower(affine):
            (node, constants), channels = follower, len(affine.weights)
            if node.operator == "BatchNormalization" and channel_axis % rank == 1:
                gamma, beta, mean, variance = (each.astype(float) for each in constants)
                factor = gamma / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
                weights = affine.weights * factor[:, None, None, None]
                affine = _Affine(
                    [*affine.nodes, node], weights, (affine.bias - mean) * factor + beta
                )
            elif (
                node.operator == "Add"
                and constants[0].ndim <= rank
                and _is_per_channel(constants[0], channels, channel_axis % rank - rank)
            ):
                bias = affine.bias + constants[0].ravel()
                affine = _Affine([*affine.nodes, node], affine.weights, bias)
            else:
                break
        return affine

    def _fuse_activation(self, affine: _Affine) -> _Affine:
        """A Clip from 0 is a ReLU too: its calibrated scale puts its upper limit at 127 or past."""
        if follower := self._follower(affine):
            node, constants = follower
            lowest = constants[0] if constants else node.attributes.get("min")
            if node.operator == "Relu" or (node.operator == "Clip" and lowest == 0):
                return replace(affine, nodes=[*affine.nodes, node], activation="relu")
        return affine

    def _finish(
        self, layer: Layer, shape: Geometry, affine: _Affine, means: Array | None = None
    ) -> Computed:
        """Only the ratio of the scales must be a power of two, and the weights make it one."""
        peaks = np.abs(affine.weights).max(axis=(1, 2, 3))
        if not (np.isfinite(peaks).all() and np.isfinite(affine.bias).all()):
            raise HostOnlyError("it meets infinite values, which int8 cannot hold")
        scale = max(self._calibration.scale(affine.nodes[-1].outputs[0]), peaks.max() / CLIP_HIGH)
        shift = _largest_shift(peaks / scale)
        exact = affine.weights * (2.0**shift / scale)[:, None, None, None]
        weights = np.rint(exact)
        bias = affine.bias * 2.0**shift / scale + (1 << shift >> 1)  # The half is for rounding.
        if means is not None:  # Take off what the weights' rounding adds to a mean input.
            error = (weights - exact).sum(axis=(2, 3)).reshape(layer.groups, -1, exact.shape[1])
            bias -= np.einsum("goi,gi->go", error, means.reshape(layer.groups, -1)).ravel()
        bias = np.rint(bias).clip(-_MAX_BIAS, _MAX_BIAS)
        operands = Operands(shape.inputs, weights.astype(np.int8), bias.astype(np.int32), shift)
        layer = replace(layer, activation=affine.activation)
        return self._run(layer, shape, affine.nodes, operands, scale)

    def _run(
        self, layer: Layer, shape: Geometry, nodes: list[Node], operands: Operands, scale: float
    ) -> Computed:
        outputs = right_answer(layer, operands)
        self._scales[nodes[-1].outputs[0]] = scale
        output = (shape.restore(outputs) * scale).astype(self._values[nodes[0].inputs[0]].dtype)
        return Computed(layer, Tensors(**vars(operands), outputs=outputs), nodes, output)


def _largest_shift(ratios: Array) -> Array:
    """At which each ratio, times that power of two, still fits int8."""
    room = CLIP_HIGH / np.maximum(ratios, 2.0**-MAX_SHIFT)
    shift: Array = np.floor(np.log2(room)).clip(0, MAX_SHIFT).astype(np.int32)
    return shift


def _is_per_channel(tensor: Array, channels: int, axis: int) -> bool:
    """Whether it varies along no axis but `axis`, which counts from the end."""
    return tensor.size == 1 or (
        tensor.size == channels and tensor.ndim >= -axis and tensor.shape[axis] == channels
    )
