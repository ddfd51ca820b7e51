"""Make what any on-chip buffer holds count toward a program's output."""

import numpy as np
from numpy.typing import NDArray

from harness.conform.seeded_builder import SeededBuilder
from harness.isa.instructions import Memory
from harness.programs.builder import Repeat

INP, WGT, ACC, UOP = Memory.INP, Memory.WGT, Memory.ACC, Memory.UOP
_POOLS = {ACC: 4, INP: 32, WGT: 4}
"""The micro-ops under test choose their operands from this many entries of each buffer."""


class Readout:
    """Reads out one buffer. It loads the other operands once, so make another if they change."""

    def __init__(self, builder: SeededBuilder, memory: Memory) -> None:
        self._builder, self._memory = builder, memory
        self._pools = {pool: min(size, builder.depth(pool)) for pool, size in _POOLS.items()}
        if memory in (INP, WGT):
            # With odd factors, any one wrong bit changes the same bit of a sum.
            other = WGT if memory is INP else INP
            builder.load(other, builder.values(other, 1) | 1)
        elif memory is UOP:
            for pool, size in self._pools.items():
                builder.fill(pool, size)
            builder.sweep("ADD", range(self._pools[ACC]), 1)  # So that all can be stored.

    def data(self, count: int, at: int) -> NDArray[np.int64]:
        """Return random contents for `count` entries, starting at entry `at`."""
        builder, pools = self._builder, self._pools
        if self._memory is not UOP:
            return builder.values(self._memory, count)
        dst = np.arange(at, at + count) % pools[ACC]  # Never one entry twice in a row.
        src, wgt = (builder.integers(pools[pool], count) for pool in (INP, WGT))
        return builder.micro_op_words(dst, src, wgt)

    def show(self, entries: range, byte_count: int = 1, *, singly: bool = False) -> None:
        """Store `byte_count` bytes of each sum, and more for operands that are over 8 bits.

        `singly` gives each micro-op an instruction of its own, so that neighbours may share a sum.
        """
        builder = self._builder
        if self._memory is UOP:
            for part in [range(at, at + 1) for at in entries] if singly else [entries]:
                builder.gemm(part)
            builder.store(range(self._pools[ACC]))
        elif self._memory in (INP, WGT):
            for first in entries[:: builder.alu_depth]:
                self._multiply(first, min(entries.stop - first, builder.alu_depth), byte_count)
        else:
            builder.reveal(entries, byte_count)

    def _multiply(self, first: int, count: int, byte_count: int) -> None:
        builder, moves = self._builder, int(count > 1)
        if self._memory is INP:
            loaded, loop = builder.load_micro_ops([(0, first, 0)]), Repeat(count, moves, moves)
        else:
            loaded, loop = builder.load_micro_ops([(0, 0, first)]), Repeat(count, moves, 0, moves)
        builder.gemm(loaded, loop, reset=True)
        builder.gemm(loaded, loop)
        byte_count += (builder.config.value_type(self._memory).bits - 1) // 8
        if 8 * byte_count > builder.config.value_type(Memory.OUT).bits:
            builder.reveal(range(count), byte_count)
        else:
            builder.store(range(count))
