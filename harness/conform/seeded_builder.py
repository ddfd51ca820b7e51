"""A builder with seeded data, and the few moves that directed and random programs share."""

import random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.conform.capabilities import Capabilities
from harness.isa.dialects import PORTABLE_MICRO_OPS
from harness.isa.instructions import Memory
from harness.programs.builder import PAGE_BYTES, ProgramBuilder, Repeat

STYLES = ("random", "extreme", "small")
_EDGES = (
    -(1 << 31),
    (1 << 31) - 1,
    -(1 << 15),
    1 << 15,
    (1 << 16) - 1,
    -129,
    -128,
    -1,
    0,
    127,
    128,
)


class SeededBuilder(ProgramBuilder):
    def __init__(self, capabilities: Capabilities, seed: str) -> None:
        super().__init__(
            capabilities.config, dialect=capabilities.dialect, operations=capabilities.operations
        )
        self.capabilities = capabilities
        self.random = random.Random(seed)
        self.serial = False
        self.fetch_skew: int | None = None
        self._values = np.random.default_rng(self.random.getrandbits(64))

    def depth(self, memory: Memory) -> int:
        """How many of a buffer's entries a program may use."""
        depth = self.config.depth(memory)
        if memory is Memory.UOP and not self.capabilities.has("high-micro-ops"):
            return min(depth, PORTABLE_MICRO_OPS)
        return depth

    @property
    def alu_depth(self) -> int:
        """How far a micro-op's src reaches into the accumulators, which ISA 0.0.1 limits."""
        return min(self.depth(Memory.ACC), self.config.encoding.layouts["uop"]["src"].mask + 1)

    def per_page(self, memory: Memory) -> int:
        return max(PAGE_BYTES // self.config.element_bytes(memory), 1)

    def values(self, memory: Memory, count: int, style: str = "random") -> NDArray[np.int64]:
        """`count` entries in one of STYLES, or as "lowest", "highest" or "shifts"."""
        wide = memory is Memory.ACC
        lanes = count * self.config.element_bytes(memory) // (4 if wide else 1)
        top = 1 << (31 if wide else 7)
        if style == "extreme":
            return np.asarray(self._values.choice(_EDGES if wide else (-128, 127), lanes), np.int64)
        low, high = {
            "random": (-top, top),
            "small": (-300, 300) if wide else (-4, 4),
            "lowest": (-top, 1 - top),
            "highest": (top - 1, top),
            "shifts": (0, self.capabilities.shifts.stop),
        }[style]
        return self._values.integers(low, high, lanes)

    def fill(
        self, memory: Memory, count: int, at: int = 0, style: str = "random", **placement: Any
    ) -> range:
        return self.load(memory, self.values(memory, count, style), at, **placement)

    def sweep(self, operation: str, entries: range, imm: int) -> None:
        """Apply an immediate to each of `entries`."""
        self.alu(operation, [(entries.start,)], Repeat(len(entries), dst=len(entries) > 1), imm=imm)

    def show(self, entries: range, shift: int = 0, **placement: Any) -> None:
        """Store `entries`. A store keeps one byte of four, so `shift` brings another down."""
        self.sweep("SHR", entries, min(shift, self.capabilities.shifts[-1]))
        self.store(entries, **placement)
