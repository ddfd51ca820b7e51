"""The right answer, from plain NCHW tensors. It knows nothing of blocks, tiles or instructions."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from harness.workloads.layers import CLIP_HIGH, CLIP_LOW, SHIFT, Layer

Int8 = NDArray[np.int8]
Int32 = NDArray[np.int32]

# BLAS has no integer product. A float32 holds every whole number up to 2**24 and an int8 product
# is at most 2**14, so a sum of this many is exact in any order.
_EXACT_TERMS = 1 << 10
_PATCH_VALUES = 1 << 20


def convolve(layer: Layer, inputs: Int8, weights: Int8) -> Int32:
    """The sums of products, for NCHW inputs and OIHW weights."""
    _, _, rows, columns = layer.output_shape
    (pad_y, pad_x), (stride_y, stride_x) = layer.pad, layer.stride
    padded = np.pad(inputs, ((0, 0), (0, 0), (pad_y, pad_y), (pad_x, pad_x)))
    windows = sliding_window_view(padded, layer.kernel, axis=(2, 3))[:, :, ::stride_y, ::stride_x]
    filters = weights.reshape(layer.groups, -1, layer.products_per_output)
    sums = np.empty(layer.output_shape, np.int32)

    # Work in pieces, so that memory does not grow with the kernel's area.
    pixels = max(64, _PATCH_VALUES // (layer.groups * layer.products_per_output))
    for images in _pieces(layer.batch, pixels // (rows * columns)):
        for band in _pieces(rows, pixels // columns):
            for span in _pieces(columns, pixels):
                patches = windows[images, :, band, span].transpose(1, 4, 5, 0, 2, 3)
                product = _multiply(filters, patches.reshape(layer.groups, filters.shape[2], -1))
                sums[images, :, band, span] = product.reshape(-1, *patches.shape[3:]).swapaxes(0, 1)
    return sums


def requantise(sums: Int32, bias: Int32) -> Int8:
    shifted = sums >> SHIFT
    shifted += bias[:, None, None]
    outputs: Int8 = shifted.clip(CLIP_LOW, CLIP_HIGH, out=shifted).astype(np.int8)
    return outputs


def _multiply(filters: Int8, patches: Int8) -> Int32:
    total = np.zeros((*filters.shape[:2], patches.shape[2]), np.int32)
    for terms in _pieces(filters.shape[2], _EXACT_TERMS):
        product = filters[:, :, terms].astype(np.float32) @ patches[:, terms].astype(np.float32)
        total += product.astype(np.int32)
    return total


def _pieces(length: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, start + size) for start in range(0, length, size)]
