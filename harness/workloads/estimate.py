"""Predict a tiling's cycles in closed form, from the costs of upstream's Chisel design on a 64-bit
bus with 20 cycles of latency. Other devices differ, which is what `tune` is for."""

from math import prod

import numpy as np
from numpy.typing import NDArray

from harness.isa.dialects import PORTABLE_SPACING, Dialect
from harness.isa.instructions import Memory
from harness.workloads.buffers import Ints, Tiles, capacity
from harness.workloads.tiling import OUTPUT_AXES, Axes

Floats = NDArray[np.float64]

_BUS_BYTES = 8
_COSTS = Dialect.CHISEL.traits.costs
_PASSES = 5  # Over each output: reset, shift, bias, and the two sides of the clip.
_PASS_CYCLES = 6  # Adding the bias reads two operands through one port.
LAST_PIECE = 48  # The last tile is stored in pieces, down to about this many entries.


def cycles(tiles: Tiles) -> Floats:
    extents = tiles.blocking.extents
    output_tiles = _output_tiles(tiles)
    outputs = prod(extents[:OUTPUT_AXES]) / output_tiles  # Edge tiles make the mean smaller.
    gemm = prod(extents) / (output_tiles * tiles.steps) + _COSTS.issue * _gemms_per_step(tiles)
    passes = outputs * _PASS_CYCLES + _PASSES * _COSTS.issue
    inputs, weights = _input_load(tiles), _weight_load(tiles)
    store = _store(tiles)

    def tile_time(inputs: Floats | float, weights: Floats | float) -> Floats:
        load = inputs + weights
        # A load into a buffer's only slot cannot overlap the computing.
        exposed = np.where(tiles.slots.inputs == 1, inputs, 0)
        exposed += np.where(tiles.slots.weights == 1, weights, 0)
        time = (tiles.steps - 1) * np.maximum(gemm + exposed, load)
        time += np.maximum(gemm + np.maximum(passes, exposed), load)
        return np.where(tiles.slots.outputs > 1, np.maximum(time, store), time + store)

    new_inputs, new_weights = _reload_shares(tiles)
    both = new_inputs * new_weights
    steady = output_tiles * (
        both * tile_time(inputs, weights)
        + (new_inputs - both) * tile_time(inputs, 0.0)
        + (new_weights - both) * tile_time(0.0, weights)
        + (1 - new_inputs - new_weights + both) * tile_time(0.0, 0.0)
    )
    # The last step has no load to wait for.
    steady -= np.maximum(new_inputs * inputs + new_weights * weights - gemm - passes, 0)
    total: Floats = _start_up(tiles, inputs, weights) + steady + _last_stores(tiles, outputs, store)
    return total


def _start_up(tiles: Tiles, inputs: Floats, weights: Floats) -> Floats:
    """The wait for the first step, less the resets that hide it."""
    pieces = np.where(tiles.size.groups == 1, tiles.size.out, 1)
    gemm = tiles.outputs * (tiles.weights // tiles.biases)
    wait = inputs + np.maximum(weights / pieces, weights - gemm * (1 - 1 / pieces))
    # The second step's loads cannot start until the first step's have ended.
    second = np.where(tiles.steps > 1, np.minimum(inputs + weights, gemm), 0)
    wait = np.maximum(wait, inputs + weights + second - gemm)
    resets = tiles.outputs * np.minimum(tiles.slots.outputs, _output_tiles(tiles))
    start = _COSTS.first_fetch + _compute_queue_loads(tiles, inputs + weights)
    time: Floats = start + np.maximum(wait - resets, 0) + _extra_pieces(pieces) * _COSTS.issue
    return time


def _last_stores(tiles: Tiles, outputs: Floats, store: Floats) -> Floats:
    """How long the last tile's stores outlast its requantising, which runs in pieces."""
    pieces = _extra_pieces(np.maximum(outputs / LAST_PIECE, 1))
    last_piece = store * np.minimum(LAST_PIECE / outputs, 1)
    backlog = store + pieces * _COSTS.store_latency - outputs * (_PASS_CYCLES - 1) * 2 / 3
    time: Floats = np.maximum(last_piece, backlog) + pieces * (_PASSES - 1) * _COSTS.issue
    return np.where(tiles.slots.outputs > 1, time, time - store)


def _extra_pieces(ratio: Floats | Ints) -> Floats:
    """How many more pieces there are when each is half as large again as its neighbour."""
    count: Floats = np.log(ratio) / np.log(1.5)
    return count


def instructions(tiles: Tiles) -> Floats:
    """Roughly how long the program is."""
    new_inputs, new_weights = _reload_shares(tiles)
    step = _gemms_per_step(tiles) + new_inputs * _input_planes(tiles) + new_weights
    total: Floats = _output_tiles(tiles) * (tiles.steps * step + _PASSES + _stores(tiles))
    return total


def _output_tiles(tiles: Tiles) -> Ints:
    return tiles.count.groups * tiles.count.out * tiles.pixel_tiles


def _reload_shares(tiles: Tiles) -> tuple[Floats, Floats]:
    """The shares of output tiles that must load their inputs, and their weights."""
    input_distance, weight_distance = tiles.reuse_distance
    return (
        np.where(tiles.slots.inputs >= input_distance, 1 / tiles.count.out, 1.0),
        np.where(tiles.slots.weights >= weight_distance, 1 / tiles.pixel_tiles, 1.0),
    )


def _beats(tiles: Tiles, memory: Memory) -> float:
    return tiles.blocking.config.element_bytes(memory) / _BUS_BYTES


def _input_planes(tiles: Tiles) -> Ints:
    return tiles.size.batch * tiles.size.groups * tiles.size.inp


def _mean_fill(tiles: Tiles, *axes: str) -> Floats:
    """The mean tile as a share of a whole one, since those at the edge of an axis are smaller."""
    share = np.ones(len(tiles.pixels_first))
    for at in map(Axes._fields.index, axes):
        share *= tiles.blocking.extents[at] / (tiles.count[at] * tiles.size[at])
    return share


def _input_load(tiles: Tiles) -> Floats:
    rows, columns = tiles.window
    row = np.maximum(columns * _beats(tiles, Memory.INP), _COSTS.burst_interval)
    plane = _COSTS.load_latency + rows * row * _mean_fill(tiles, "rows", "cols")
    time: Floats = _input_planes(tiles) * _mean_fill(tiles, "batch", "groups", "inp") * plane
    return time


def _weight_load(tiles: Tiles) -> Floats:
    entries = tiles.weights * _mean_fill(tiles, "groups", "out", "inp", "krows", "kcols")
    return _COSTS.load_latency + entries * _beats(tiles, Memory.WGT)


def _stores(tiles: Tiles) -> Ints:
    return tiles.size.batch * np.where(tiles.count.cols > 1, tiles.biases, 1)


def _store(tiles: Tiles) -> Floats:
    """Each run of adjacent entries is a burst or more, and each burst waits for its response."""
    planes = np.where(tiles.count.rows > 1, tiles.biases, 1)
    runs = tiles.size.batch * np.where(tiles.count.cols > 1, tiles.biases * tiles.size.rows, planes)
    beats = tiles.outputs * _beats(tiles, Memory.OUT)
    time: Floats = (
        beats + tiles.outputs + (runs + beats / _COSTS.store_burst_beats) * _COSTS.store_latency
    )
    return time * _mean_fill(tiles, *Axes._fields[:OUTPUT_AXES])


def _step_micro_ops(tiles: Tiles) -> Ints:
    """The micro-ops of a step, whose two longest axes become loops if the spacing allows."""
    spans = np.sort(np.stack(tiles.size[:OUTPUT_AXES]), axis=0)
    sums = np.sort(np.stack(tiles.size[OUTPUT_AXES:]), axis=0)
    terms = sums.prod(axis=0)
    looped = sums[-1] * sums[-2]
    for loops, unrolled in (
        (spans[-1] * sums[-1], tiles.outputs // spans[-1]),
        (spans[-2] * sums[-1], tiles.outputs // spans[-2]),
        (spans[-1] * spans[-2], tiles.outputs // (spans[-1] * spans[-2])),
    ):
        spaced = (unrolled >= PORTABLE_SPACING) | (terms == 1)
        looped = np.where(spaced, np.maximum(looped, loops), looped)
    length: Ints = tiles.outputs * terms // looped
    return length


def _gemms_per_step(tiles: Tiles) -> Ints:
    room = capacity(tiles.blocking.config, Memory.UOP)
    terms = tiles.weights // tiles.biases
    return np.where((tiles.outputs < PORTABLE_SPACING) | (_step_micro_ops(tiles) > room), terms, 1)


def _compute_queue_loads(tiles: Tiles, prefetch: Floats) -> Floats:
    """Micro-ops and biases stall the computing, and after the first they wait behind a prefetch."""
    extents, slots = tiles.blocking.extents, tiles.slots
    room = capacity(tiles.blocking.config, Memory.UOP)
    steps = _output_tiles(tiles) * tiles.steps
    # Micro-ops hold absolute indices, so each mix of slots and each edge shape has its own.
    mixes = np.lcm(slots.inputs, slots.weights) * slots.outputs
    shapes = 1 + sum(extent % size > 0 for extent, size in zip(extents, tiles.size, strict=True))
    length = _step_micro_ops(tiles)
    kept = np.minimum(steps, mixes * shapes) * length
    micro_ops = np.where(kept <= room, kept, steps * length)
    channel_tiles = tiles.count.groups * tiles.count.out
    bias_loads = np.where(
        tiles.pixels_first & (tiles.count.out > 1), _output_tiles(tiles), channel_tiles
    )
    bias_loads = np.where(tiles.keeps_bias, 1, bias_loads)
    biases = np.where(tiles.keeps_bias, extents.groups * extents.out, bias_loads * tiles.biases)
    later = micro_ops // (room + 1) + bias_loads - 1
    time: Floats = (
        micro_ops * _beats(tiles, Memory.UOP)
        + biases * _beats(tiles, Memory.ACC)
        + later * (_COSTS.load_latency + prefetch / 2)
    )
    return time
