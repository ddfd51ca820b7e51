"""Test data for a check that can fail: most outputs escape the clip, which would hide errors."""

import hashlib
from dataclasses import dataclass
from math import prod, sqrt

import numpy as np

from harness.workloads.layers import CLIP_HIGH, CLIP_LOW, SHIFT, Layer
from harness.workloads.reference import Int8, Int32, convolve, requantise

_INT8_MIN, _INT8_MAX = -128, 127
_INT8_DEVIATION = 74
_OUTPUT_DEVIATION = 34
_BIAS_SPREAD = 24
_FULL_GAIN = 256
_LEAST_GAIN = 2  # Leaves -1, 0 and 1.
_TRIES_FOR_BOTH_LIMITS = 20
_CHEAP_OPS = 1 << 20


@dataclass(frozen=True, eq=False)
class Tensors:
    """NCHW inputs and outputs, OIHW weights, and one bias for each output channel."""

    inputs: Int8
    weights: Int8
    bias: Int32
    outputs: Int8


def make_tensors(layer: Layer, seed: int, repeat: int) -> Tensors:
    """The same arguments give the same data, whatever the config, the tiling and the host."""
    digest = hashlib.sha256(f"{seed}/{layer.name}/{repeat}".encode()).digest()
    # Only a bit generator's raw stream is the same in every release of NumPy.
    source = np.random.PCG64(int.from_bytes(digest, "little"))
    tries = _TRIES_FOR_BOTH_LIMITS if layer.ops < _CHEAP_OPS else 0
    while True:  # Only a layer with a handful of outputs is ever unlucky.
        tensors = _draw(layer, source)
        outputs = tensors.outputs
        both_limits = outputs.min() == CLIP_LOW and outputs.max() == CLIP_HIGH
        if _mostly_unclipped(outputs):
            if both_limits or tries == 0:
                return tensors
            tries -= 1


def _draw(layer: Layer, source: np.random.PCG64) -> Tensors:
    """Full-range values on both sides would clip nearly every output. So each input channel has
    either full-range inputs and small weights, or the reverse."""
    wanted = (_OUTPUT_DEVIATION << SHIFT) / (_INT8_DEVIATION**2 * sqrt(layer.products_per_output))
    small = min(max(round(wanted * _FULL_GAIN), _LEAST_GAIN), _FULL_GAIN)
    full_inputs = _random(source, layer.in_channels) < 0
    input_gain = np.where(full_inputs, _FULL_GAIN, small).astype(np.int16)
    weight_gain = np.where(full_inputs, small, _FULL_GAIN).astype(np.int16)

    inputs = _scaled(_random(source, *layer.input_shape), input_gain[:, None, None])
    weights = _scaled(
        _random(
            source, layer.groups, layer.out_channels // layer.groups, layer.products_per_output
        ),
        weight_gain.repeat(prod(layer.kernel)).reshape(layer.groups, 1, -1),
    ).reshape(layer.weight_shape)
    _plant_extremes(layer, inputs, weights)
    sums = convolve(layer, inputs, weights)
    bias = _choose_bias(sums, source)
    return Tensors(inputs, weights, bias, requantise(sums, bias))


def _random(source: np.random.PCG64, *shape: int) -> Int8:
    words = source.random_raw(-(-prod(shape) // 8)).astype("<u8", copy=False)
    return words.view(np.int8)[: prod(shape)].reshape(shape)


def _scaled(values: Int8, gain: np.typing.NDArray[np.int16]) -> Int8:
    wide = values * gain
    wide += _FULL_GAIN // 2
    wide >>= 8
    return wide.astype(np.int8)


def _plant_extremes(layer: Layer, inputs: Int8, weights: Int8) -> None:
    """Make the device multiply -128 by -128, and 127 by 127."""
    rows, columns = _first_and_last_products(layer, 0), _first_and_last_products(layer, 1)
    for end, value in ((-1, _INT8_MAX), (0, _INT8_MIN)):
        (y, kernel_y), (x, kernel_x) = rows[end], columns[end]
        inputs[end, end, y, x] = weights[end, end, kernel_y, kernel_x] = value
    for tensor in (inputs.reshape(-1), weights.reshape(-1)):
        if tensor.size > 1 and tensor.max() < _INT8_MAX:  # Both fell on one place.
            tensor[tensor.argmin() - 1] = _INT8_MAX


def _first_and_last_products(layer: Layer, axis: int) -> list[tuple[int, int]]:
    """Along one axis, the first and the last input position and kernel tap that get multiplied."""
    size, kernel = layer.input_shape[2 + axis], layer.kernel[axis]
    starts = np.arange(layer.output_shape[2 + axis]) * layer.stride[axis] - layer.pad[axis]
    starts = starts[(starts > -kernel) & (starts < size)]
    if not len(starts):  # The stride steps over the whole input.
        return [(0, 0)]
    first, last = max(int(starts[0]), 0), min(int(starts[-1]) + kernel, size) - 1
    return [(first, first - int(starts[0])), (last, last - int(starts[-1]))]


def _choose_bias(sums: Int32, source: np.random.PCG64) -> Int32:
    """Centre each channel between the limits, then see that some output passes each limit."""
    channels = sums.shape[1]
    mean = sums.sum(axis=(0, 2, 3), dtype=np.int64) // (sums.size // channels) >> SHIFT
    offset = _random(source, channels).astype(np.int32) * _BIAS_SPREAD // _INT8_MAX
    bias: Int32 = ((CLIP_LOW + CLIP_HIGH) // 2 + offset - mean).astype(np.int32)
    lowest = (sums.min(axis=(0, 2, 3)) >> SHIFT) + bias
    highest = (sums.max(axis=(0, 2, 3)) >> SHIFT) + bias
    low = int(lowest.argmin())
    high = int(np.where(np.arange(channels) == low, CLIP_LOW, highest).argmax())
    for channel, change in (
        (low, min(CLIP_LOW - 1 - lowest[low], 0)),
        (high, max(CLIP_HIGH + 1 - highest[high], 0)),
    ):
        if change:
            bias[channel] += change
            if not _mostly_unclipped(requantise(sums, bias)):
                bias[channel] -= change
    return bias


def _mostly_unclipped(outputs: Int8) -> bool:
    return bool(2 * np.count_nonzero((outputs > CLIP_LOW) & (outputs < CLIP_HIGH)) >= outputs.size)
