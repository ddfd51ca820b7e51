"""Small programs that each aim at one thing that hardware gets wrong."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from harness.conform.claims import Claims
from harness.conform.kit import Kit
from harness.isa.check.ordering import INSTRUCTION_QUEUE_DEPTH
from harness.isa.instructions import Memory, Queue
from harness.programs.builder import Repeat

Recipe = Callable[[Kit], object]
_Named = Iterator[tuple[str, Recipe]]
INP, WGT, ACC, UOP, OUT = Memory.INP, Memory.WGT, Memory.ACC, Memory.UOP, Memory.OUT
_PADS = {
    "top": (1, 0, 0, 0),
    "bottom": (0, 1, 0, 0),
    "left": (0, 0, 1, 0),
    "right": (0, 0, 0, 1),
    "unequal": (1, 2, 3, 4),
    "widest": (0, 0, 15, 15),
    "tallest": (15, 15, 0, 0),
}


def directed_recipes(claims: Claims) -> _Named:
    """Simplest first. One that needs more than the device claims is dropped once it is built."""
    yield from _arithmetic(claims)
    yield from _transfers()
    yield from _micro_op_loads()
    yield from _ordering()


def _arithmetic(claims: Claims) -> _Named:
    for shift in (0, 8, 16, 24):
        yield f"gemm-byte-{shift // 8}", partial(_product, shift=shift)
    for inputs, weights in (("lowest", "lowest"), ("lowest", "highest"), ("extreme", "extreme")):
        yield f"gemm-{inputs}-{weights}", partial(_product, styles=(inputs, weights), shift=12)
    yield "gemm-loops", _gemm_loops
    yield "gemm-reset", _reset
    for name in claims.alu_operations:
        lowest, highest = claims.shifts[0], claims.shifts[-1]
        shifts = sorted({0, 1, 7, 15, highest, lowest, max(lowest, -1)})
        for imm in shifts if name == "SHR" else (5, -5, 300, -(1 << 15), (1 << 15) - 1):
            yield f"alu-{name.lower()}-imm{imm}", partial(_immediate, name=name, imm=imm)
        for style in ("random", "extreme"):
            yield f"alu-{name.lower()}-{style}", partial(_pairwise, name=name, style=style)
    for distance in (1, 2, 3, 4):
        yield f"gemm-reuse-{distance}-apart", partial(_gemm_reuse, distance=distance)
        yield f"alu-reuse-{distance}-apart", partial(_alu_reuse, distance=distance)


def _product(kit: Kit, styles: tuple[str, str] = ("random", "random"), shift: int = 0) -> None:
    loaded = kit.load_micro_ops([(0, 0, 0), (1, 1, 1)])
    kit.fill(ACC, 2, style="extreme")
    kit.fill(INP, 2, style=styles[0])
    kit.fill(WGT, 2, style=styles[1])
    kit.gemm(loaded)
    if shift:
        kit.alu("SHR", loaded, imm=min(shift, kit.claims.shifts[-1]))
    kit.store(range(2))


def _gemm_loops(kit: Kit) -> None:
    entries = kit.fill(ACC, 24, 3)
    kit.fill(INP, 20, 5)
    kit.fill(WGT, 14, 1)
    kit.gemm([(3, 5, 2), (4, 7, 1)], Repeat(3, 2, 3, 1), Repeat(4, 6, 2, 3))
    kit.store(entries)


def _reset(kit: Kit) -> None:
    entries = kit.fill(ACC, 6)
    kit.gemm([(1,)], Repeat(2, dst=1), Repeat(2, dst=3), reset=True)
    kit.sweep("ADD", entries, 1)
    kit.store(entries)


def _immediate(kit: Kit, name: str, imm: int) -> None:
    """Stores the low byte, then a high one, in which a lost sign or carry shows."""
    kit.fill(ACC, 4, style="random" if name == "SHR" else "small")
    kit.fill(ACC, 2, 2, "extreme")
    loaded = kit.load_micro_ops([(0, 0)])
    kit.alu(name, loaded, Repeat(4, dst=1), imm=imm)
    kit.store(range(4))
    kit.alu("SHR", loaded, Repeat(4, dst=1), imm=min(kit.claims.shifts[-1], 24))
    kit.store(range(4))


def _pairwise(kit: Kit, name: str, style: str) -> None:
    entries = kit.fill(ACC, 12, style=style)
    kit.fill(ACC, 14, 12, "shifts" if name == "SHR" else style)
    kit.alu(name, [(0, 13), (1, 12)], Repeat(3, 2, 3), Repeat(2, 6, 5))
    kit.store(entries)
    kit.show(entries, 24)


def _gemm_reuse(kit: Kit, distance: int) -> None:
    entries = kit.fill(ACC, distance)
    kit.fill(INP, 5)
    kit.fill(WGT, 5)
    kit.gemm([(entry, 0, 0) for entry in entries], Repeat(5, 0, 1, 1))
    kit.store(entries)


def _alu_reuse(kit: Kit, distance: int) -> None:
    """A running sum: each micro-op reads what the one `distance` before it wrote."""
    entries = kit.fill(ACC, distance + 8)
    kit.alu("ADD", [(distance, 0)], Repeat(8, 1, 1))
    kit.store(entries[distance:])
    kit.alu("ADD", [(entry, entries[-1]) for entry in range(distance)], Repeat(4))
    kit.store(range(distance))


def _transfers() -> _Named:
    for memory in (INP, WGT, ACC, Memory.ACC_8BIT):
        name, through = f"load-{memory.name.lower()}", partial(_through, memory=memory)
        yield f"{name}-one", partial(through, count=1)
        yield f"{name}-odd", partial(through, count=7, at=3, skew=1)
        yield f"{name}-stride", partial(through, count=9, rows=3, stride=5)
        yield f"{name}-across-page", partial(through, count=5, skew=-2)
        yield f"{name}-long", partial(_long_load, memory=memory)
        yield f"{name}-at-end", partial(_at_end, memory=memory)
        for side, pad in _PADS.items():
            yield f"{name}-pad-{side}", partial(_padded, memory=memory, pad=pad)
    yield "store-odd", partial(_stored, count=7, at=3, skew=1)
    yield "store-stride", partial(_stored, count=12, rows=4, stride=7)
    yield "store-columns", partial(_stored, count=5, rows=5, stride=2)
    yield "store-wide-stride", partial(_stored, count=4, rows=2, stride=300)
    yield "store-across-page", partial(_stored, count=5, skew=-2)
    yield "store-long", lambda kit: _stored(kit, min(kit.per_page(OUT) + 9, kit.alu_depth), skew=3)
    yield "store-unprocessed", lambda kit: kit.store(kit.fill(ACC, 2))
    yield "load-wide-stride", partial(_through, memory=INP, count=4, rows=2, stride=300)


def _consume(kit: Kit, memory: Memory, entries: range) -> None:
    """Make every byte of `entries` count toward the output."""
    if memory not in (INP, WGT):
        kit.show(entries, 15 if memory is Memory.ACC_8BIT else kit.dice.choice((0, 8, 24)))
        return
    results = kit.fill(ACC, len(entries))
    kit.fill(WGT if memory is INP else INP, 1)
    moves = int(len(entries) > 1)
    if memory is INP:
        kit.gemm([(0, entries.start, 0)], Repeat(len(entries), dst=moves, src=moves))
    else:
        kit.gemm([(0, 0, entries.start)], Repeat(len(entries), dst=moves, wgt=moves))
    kit.store(results)


def _through(kit: Kit, memory: Memory, count: int, at: int = 0, **placement: Any) -> None:
    _consume(kit, memory, kit.fill(memory, count, at, **placement))


def _long_load(kit: Kit, memory: Memory) -> None:
    _through(kit, memory, min(kit.per_page(memory) + 9, kit.depth(memory)), skew=1)


def _at_end(kit: Kit, memory: Memory) -> None:
    """Entries half a buffer away are loaded after, in case the top address bit is lost."""
    depth = kit.depth(memory) if memory in (INP, WGT) else kit.alu_depth
    entries = kit.fill(memory, 2, depth - 2)
    kit.fill(memory, 2, depth // 2 - 2)
    _consume(kit, memory, entries)


def _padded(kit: Kit, memory: Memory, pad: tuple[int, int, int, int]) -> None:
    """Padding goes over earlier data, with an entry to spare on each side."""
    rows, width = 2 + pad[0] + pad[1], 2 + pad[2] + pad[3]
    entries = kit.fill(memory, rows * width + 2)
    kit.fill(memory, 4, 1, rows=2, stride=3, pad=pad)
    _consume(kit, memory, entries)


def _stored(kit: Kit, count: int, at: int = 0, **placement: Any) -> None:
    kit.show(kit.fill(ACC, count, at), **placement)


def _micro_op_loads() -> _Named:
    for at, skew, count in ((0, 0, 3), (1, 0, 2), (0, 1, 2), (1, 1, 3), (3, 1, 1), (2, -3, 8)):
        yield f"uop-{count}-from{skew}-to-{at}", partial(_micro_ops, at=at, count=count, skew=skew)
    yield "uop-rows", partial(_micro_ops, at=1, count=6, rows=2, stride=5)
    yield "uop-at-end", lambda kit: _micro_ops(kit, kit.depth(UOP) - 4, 3)
    yield "uop-top-address-bit", _micro_ops_far_apart
    yield "uop-long", lambda kit: _micro_ops(kit, 0, min(600, kit.alu_depth - 3), skew=1)


def _micro_ops(kit: Kit, at: int, count: int, **placement: Any) -> None:
    """New micro-ops go between older ones, which must survive."""
    before = min(at, 1)
    entries = kit.fill(ACC, before + count + 1)
    spare = entries[-1]
    older = [(0, 0)] * before + [(spare, spare)] * (count + 1)
    loaded = kit.load_micro_ops(older, at - before)
    targets = kit.dice.sample(entries[before:spare], count)
    kit.load_micro_ops([(entry, entry) for entry in targets], at, **placement)
    kit.alu("ADD", loaded, imm=3)
    kit.store(entries)


def _micro_ops_far_apart(kit: Kit) -> None:
    """In a buffer that is shorter than declared, the second overwrites the first."""
    entries, last = kit.fill(ACC, 2), kit.depth(UOP) - 1
    loaded = [kit.load_micro_ops([(entry, entry)], last >> entry) for entry in entries]
    for place in loaded:
        kit.alu("ADD", place, imm=3)
    kit.store(entries)


def _ordering() -> _Named:
    yield "compute-waits-for-load", _compute_waits_for_load
    yield "load-waits-for-compute", _load_waits_for_compute
    yield "store-waits-for-compute", _store_waits_for_compute
    yield "compute-waits-for-store", _compute_waits_for_store
    yield "load-waits-for-store", _load_waits_for_store
    yield "all-queues-read-at-once", _concurrent_reads
    yield "tokens-pile-up", _tokens_pile_up
    yield "no-ops", _no_ops
    yield "fetch-across-page", _fetch_across_page
    yield "queue-fills", _queue_fills


def _long(kit: Kit, memory: Memory, most: int) -> int:
    return min(most, kit.depth(memory), kit.alu_depth)


def _compute_waits_for_load(kit: Kit) -> None:
    kit.fill(ACC, 1)
    kit.fill(INP, 1)
    weights = kit.fill(WGT, _long(kit, WGT, 32))
    kit.gemm([(0, 0, weights[-1])])
    kit.store(range(1))


def _load_waits_for_compute(kit: Kit) -> None:
    entries = kit.fill(ACC, 4)
    kit.fill(INP, 1)
    kit.fill(WGT, 1)
    kit.gemm([(0, 0, 0)], Repeat(4, dst=1), Repeat(101))
    kit.fill(INP, 1)
    kit.store(entries)


def _store_waits_for_compute(kit: Kit) -> None:
    entries = kit.fill(ACC, 4)
    kit.alu("ADD", [(0,)], Repeat(4, dst=1), Repeat(101), imm=1)
    kit.store(entries)


def _compute_waits_for_store(kit: Kit) -> None:
    entries = kit.fill(ACC, _long(kit, ACC, 100))
    kit.show(entries)
    kit.show(entries[-1:], 8)


def _load_waits_for_store(kit: Kit) -> None:
    entries = kit.fill(ACC, _long(kit, INP, 40))
    loaded = kit.load_micro_ops([(0, 0, 0)])
    kit.fill(WGT, 1)
    kit.alu("ADD", loaded, Repeat(len(entries), dst=1), imm=1)
    kit.load_stored(kit.store(entries))
    kit.gemm(loaded, Repeat(len(entries), 1, 1))
    kit.store(entries)


def _concurrent_reads(kit: Kit) -> None:
    count = _long(kit, INP, 48)
    entries = kit.fill(ACC, count, rows=count // 2, stride=3)
    kit.fill(WGT, 1)
    kit.fill(INP, count, rows=count // 2, stride=5)
    kit.gemm([(0, 0, 0)], Repeat(count, 1, 1))
    kit.store(entries)


def _tokens_pile_up(kit: Kit) -> None:
    kit.fill(WGT, 1)
    for entry in range(5):
        kit.fill(INP, 1, entry)
    entries = kit.fill(ACC, _long(kit, ACC, 64))
    loaded = kit.load_micro_ops([(entry, entry, 0) for entry in range(5)])
    for entry in range(5):
        kit.gemm(loaded[entry : entry + 1])
    for entry in range(5):
        kit.store(entries[entry : entry + 1])


def _no_ops(kit: Kit) -> None:
    kit.serial = True
    entries = kit.fill(ACC, 2)
    for queue in (Queue.LOAD, Queue.COMPUTE, Queue.STORE):
        kit.no_op(queue)
    kit.show(entries)


def _fetch_across_page(kit: Kit) -> None:
    kit.fetch_skew = -3
    _product(kit)


def _queue_fills(kit: Kit) -> None:
    """A long first operation holds compute up while fetch runs on."""
    entries, loaded = kit.fill(ACC, 4), kit.load_micro_ops([(0, 0)])
    kit.alu("ADD", loaded, Repeat(4, dst=1), Repeat(801), imm=1)
    for _ in range(INSTRUCTION_QUEUE_DEPTH + 40):
        kit.alu("ADD", loaded, Repeat(4, dst=1), imm=kit.dice.randrange(1, 100))
    kit.store(entries)
