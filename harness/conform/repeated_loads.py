"""Generate pairs of loads that differ in one field, for a design that skips a repeated load."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from harness.conform.capabilities import Capabilities
from harness.conform.fields import PADS, TRANSFERS, limit_of, usable_entries
from harness.conform.readout import Readout
from harness.conform.seeded_builder import Recipes, SeededBuilder
from harness.isa.instructions import Load
from harness.programs.builder import end_in_memory, entries_of

_FIELDS = ("sram_base", "dram_base", "y_size", "x_size", "x_stride", *PADS)


def repeated_loads(capabilities: Capabilities) -> Recipes:
    for kind in filter(capabilities.has, TRANSFERS):
        if kind != "store":
            yield f"{kind}-nearly-repeated", partial(_load_pairs, kind=kind)


def _pairs(capabilities: Capabilities, kind: str) -> Iterator[tuple[Load, Load]]:
    """Yield a small load and one with a field that is larger by one, in both orders."""
    rows = min(limit_of(capabilities, kind, "y_size").largest, 2)
    plain = Load(memory_type=TRANSFERS[kind], y_size=rows, x_size=2, x_stride=2)
    for name in _FIELDS:
        value = getattr(plain, name) + 1
        other = replace(plain, **{name: value})
        fits = entries_of(other).stop <= usable_entries(capabilities, TRANSFERS[kind]).largest
        if fits and value <= limit_of(capabilities, kind, name).largest:
            yield from ((plain, other), (other, plain))


def _load_pairs(builder: SeededBuilder, kind: str) -> None:
    """Run each pair over older data, with nothing between the two, and then read the buffer."""
    memory, pairs = TRANSFERS[kind], list(_pairs(builder.capabilities, kind))
    count = max((end_in_memory(first) for first, _ in pairs), default=0)
    builder.reserve(count * builder.config.element_bytes(memory))
    readout = Readout(builder, memory)
    # These loads put data in all the memory that the pairs read.
    for address in range(count):
        one = Load(memory_type=memory, dram_base=address, y_size=1, x_size=1, x_stride=1)
        builder.add(one, readout.data(1, address))
    # The pairs can put two micro-ops of one accumulator side by side.
    singly = not builder.capabilities.has("gemm-back-to-back")
    for pair in pairs:
        shown = range(max(entries_of(load).stop for load in pair))
        builder.load(memory, readout.data(len(shown), 0))
        for load in pair:
            builder.add(replace(load))
        readout.show(shown, singly=singly)
