"""A layer cut into the accelerator's blocks, and its tensors in the device's layout.

Inputs and outputs are NCHWnc and weights OIHWoi, as in TVM, with channels and batch padded to
whole blocks. Groups narrower than a block are bundled side by side, with zero weights between
them, so that a depthwise layer fills every lane.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.isa.config import Config
from harness.workloads.layers import CLIP_HIGH, CLIP_LOW, Layer, Pair
from harness.workloads.reference import Int8, Int32
from harness.workloads.tiling import OUTPUT_AXES, Axes


@dataclass(frozen=True)
class Blocking:
    layer: Layer
    config: Config

    @cached_property
    def bundle(self) -> int:
        """How many groups share a bundle: the number that takes the fewest micro-ops."""
        sizes = range(1, min(self.layer.groups, self.config.block) + 1)
        return min(sizes, key=lambda size: prod(self._extents(size)))

    @cached_property
    def extents(self) -> Axes[int]:
        """The length of each axis. Their product is the number of GEMM micro-ops."""
        return self._extents(self.bundle)

    def pack_inputs(self, inputs: Int8, margin: Pair) -> Int8:
        """`margin` is the padding that is kept in memory, where loads cannot add it."""
        if any(margin):
            inputs = np.pad(inputs, ((0, 0), (0, 0), (margin[0],) * 2, (margin[1],) * 2))
        planes = self._blank(self.extents.inp, inputs.shape[2:])
        planes[: self.layer.batch, self._lanes(self.layer.in_channels, self.extents.inp)] = inputs
        return self._interleave(planes)

    def pack_outputs(self, outputs: Int8, bias: Int32) -> Int8:
        lanes = self._lanes(self.layer.out_channels, self.extents.out)
        planes = self._blank(self.extents.out, outputs.shape[2:])
        planes[: self.layer.batch, lanes] = outputs
        # Images that only pad the batch are zeros, so the device leaves their clipped bias.
        planes[self.layer.batch :, lanes] = bias.clip(CLIP_LOW, CLIP_HIGH)[:, None, None]
        return self._interleave(planes)

    def pack_weights(self, weights: Int8) -> Int8:
        block, extents, taps = self.config.block, self.extents, prod(self.layer.kernel)
        by_group = weights.reshape(self.layer.groups, -1, weights.shape[1], taps)
        _, outs, ins, _ = by_group.shape
        dense = np.zeros((extents.groups, extents.out * block, extents.inp * block, taps), np.int8)
        for at in range(self.bundle):
            members = by_group[at :: self.bundle]
            dense[: len(members), at * outs : (at + 1) * outs, at * ins : (at + 1) * ins] = members
        return dense.reshape(-1, block, extents.inp, block, taps).transpose(0, 2, 4, 1, 3)

    def pack_bias(self, bias: Int32) -> Int32:
        lanes = np.zeros(self.extents.groups * self.extents.out * self.config.block, "<i4")
        lanes[self._lanes(self.layer.out_channels, self.extents.out)] = bias
        return lanes.reshape(-1, 1, self.config.block).repeat(self.config.batch, axis=1)

    def locate(self, offset: int) -> str:
        """The tensor coordinate of a byte of the packed output."""
        layer, config = self.layer, self.config
        shape = (*self.extents[:OUTPUT_AXES], config.batch, config.block)
        if not 0 <= offset < prod(shape):
            return "outside the output"
        images, bundle, out, y, x, image, lane = map(int, np.unravel_index(offset, shape))
        n = images * config.batch + image
        width = self.bundle * layer.out_channels // layer.groups
        channel = bundle * width + out * config.block + lane
        last = min((bundle + 1) * width, layer.out_channels) - 1
        if channel > last:
            return f"n={n}, h={y}, w={x}, in the padding after c={last}"
        padding = ", in the padding of the batch" if n >= layer.batch else ""
        return f"n={n}, c={channel}, h={y}, w={x}{padding}"

    def count_by_axis(self, offsets: NDArray[np.int64]) -> dict[str, list[int]]:
        """How many of these bytes of the packed output each channel, row and column has."""
        layer, config = self.layer, self.config
        shape = (*self.extents[:OUTPUT_AXES], config.batch, config.block)
        _, bundle, out, y, x, _, lane = np.unravel_index(offsets, shape)
        width, within = self.bundle * layer.out_channels // layer.groups, out * config.block + lane
        channel = (bundle * width + within)[within < width]
        axes = zip(("channel", "row", "column"), (channel, y, x), layer.output_shape[1:], strict=True)
        return {name: np.bincount(at, minlength=size)[:size].tolist() for name, at, size in axes}

    def _extents(self, bundle: int) -> Axes[int]:
        layer, block = self.layer, self.config.block
        return Axes(
            ceil_div(layer.batch, self.config.batch),
            ceil_div(layer.groups, bundle),
            ceil_div(bundle * layer.out_channels // layer.groups, block),
            *layer.output_shape[2:],
            ceil_div(bundle * layer.in_channels // layer.groups, block),
            *layer.kernel,
        )

    def _lanes(self, channels: int, blocks: int) -> NDArray[np.intp]:
        """Where each channel lies, once every bundle is padded to `blocks` blocks."""
        bundle, within = np.divmod(np.arange(channels), self.bundle * channels // self.layer.groups)
        lanes: NDArray[np.intp] = bundle * blocks * self.config.block + within
        return lanes

    def _blank(self, blocks: int, size: tuple[int, ...]) -> Int8:
        channels = self.extents.groups * blocks * self.config.block
        return np.zeros((self.extents.batch * self.config.batch, channels, *size), np.int8)

    def _interleave(self, planes: Int8) -> Int8:
        shape = (self.extents.batch, self.config.batch, -1, self.config.block, *planes.shape[2:])
        return planes.reshape(shape).transpose(0, 2, 4, 5, 1, 3)


def ceil_div(amount: Any, size: Any) -> Any:
    """For numbers and arrays alike."""
    return -(-amount // size)
