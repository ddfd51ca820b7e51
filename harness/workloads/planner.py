"""Turn a layer into programs for one config."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.core.errors import InputError
from harness.isa.config import Config
from harness.isa.costs import Costs, costs_of
from harness.isa.dialects import Dialect
from harness.isa.instructions import Memory
from harness.isa.program import POISON, Bytes, Program
from harness.workloads import search
from harness.workloads.blocking import Blocking, ceil_div
from harness.workloads.buffers import Tiles
from harness.workloads.data import make_tensors
from harness.workloads.layers import Layer
from harness.workloads.placement import check_image_size
from harness.workloads.schedule import Schedule
from harness.workloads.tiling import UNPINNED, Axes, Order, Tiling


class Plan:
    """A layer's instructions, ready to be joined with data. `plan_layer` makes one."""

    def __init__(self, tiles: Tiles, costs: Costs) -> None:
        self._blocking = tiles.blocking
        self.layer, self.config = tiles.blocking.layer, tiles.blocking.config
        self.tiling = _tiling(tiles, 0)

        schedule = Schedule(tiles, costs)
        self._placement = schedule.placement
        self._micro_ops = self.config.encoding.encode_micro_ops(schedule.code.micro_ops)
        self._instructions = self.config.encoding.encode(schedule.code.instructions)
        self._insn_count = len(schedule.code.instructions)
        end = self._placement.addresses[Memory.UOP] + len(self._micro_ops)
        self._insn_addr: int = ceil_div(end, self._placement.alignment) * self._placement.alignment
        check_image_size(self._insn_addr + len(self._instructions))

    def program(self, seed: int = 0, repeat: int = 0) -> Program:
        """The program with data of its own for this seed and repeat, and the right answer."""
        tensors = make_tensors(self.layer, seed, repeat)
        blocking, addresses = self._blocking, self._placement.addresses
        dram = np.full(self._insn_addr + len(self._instructions), POISON, np.uint8)
        margin = self._placement.margin
        _write(dram, addresses[Memory.INP], blocking.pack_inputs(tensors.inputs, margin))
        _write(dram, addresses[Memory.WGT], blocking.pack_weights(tensors.weights))
        _write(dram, addresses[Memory.ACC], blocking.pack_bias(tensors.bias))
        _write(dram, addresses[Memory.UOP], np.frombuffer(self._micro_ops, np.uint8))
        _write(dram, self._insn_addr, np.frombuffer(self._instructions, np.uint8))
        return Program(
            name=self.layer.name,
            config=self.config,
            dram=dram,
            insn_addr=self._insn_addr,
            insn_count=self._insn_count,
            out_addr=addresses[Memory.OUT],
            expected=blocking.pack_outputs(tensors.outputs, tensors.bias).ravel().view(np.uint8),
        )

    def locate(self, offset: int) -> str:
        """The tensor coordinate of a byte of the output, such as "n=0, c=17, h=3, w=5"."""
        return self._blocking.locate(offset)

    def count_by_axis(self, offsets: NDArray[np.int64]) -> dict[str, list[int]]:
        return self._blocking.count_by_axis(offsets)


def plan_layer(
    layer: Layer, config: Config, tiling: Tiling | str | None = None, dialect: Dialect = Dialect.SIM
) -> Plan:
    """Plan with the tiling that has the lowest estimate, among those that agree with `tiling`.

    `dialect` gives only the costs: the program is right on every design.
    """
    pinned = Tiling.parse(tiling) if isinstance(tiling, str) else tiling or UNPINNED
    with _errors_naming(layer, config):
        costs = costs_of(dialect)
        tiles = search.ranked(Blocking(layer, config), pinned, costs)
        return Plan(tiles.select(np.arange(1)), costs)


def best_tilings(
    layer: Layer, config: Config, count: int, dialect: Dialect = Dialect.SIM
) -> list[Tiling]:
    """Up to `count` tilings by rising estimate. The first is the planner's own choice."""
    with _errors_naming(layer, config):
        tiles = search.ranked(Blocking(layer, config), UNPINNED, costs_of(dialect))
    return [_tiling(tiles, at) for at in range(min(count, len(tiles.pixels_first)))]


def _tiling(tiles: Tiles, at: int) -> Tiling:
    """An axis of length 1 offers no choice, so it is left out."""
    axes = zip(tiles.size, tiles.blocking.extents, strict=True)
    sizes = Axes(*(int(size[at]) if extent > 1 else None for size, extent in axes))
    return Tiling(sizes, Order.PIXELS if tiles.pixels_first[at] else Order.CHANNELS)


@contextmanager
def _errors_naming(layer: Layer, config: Config) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError.from_findings(
            replace(cause, message=f"layer {layer.name} on {config.name}: {cause.message}")
            for cause in error.findings
        ) from None


def _write(dram: Bytes, address: int, tensor: NDArray[Any]) -> None:
    dram[address : address + tensor.nbytes].view(tensor.dtype).reshape(tensor.shape)[...] = tensor
