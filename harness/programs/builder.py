"""Build programs step by step, without writing tokens, addresses or answers by hand."""

import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.core.errors import InputError
from harness.isa.config import Config
from harness.isa.dialects import Dialect
from harness.isa.instructions import (
    INSTRUCTION_BYTES,
    Alu,
    Block,
    Gemm,
    Instruction,
    Load,
    Memory,
    MicroOp,
    Queue,
    Store,
    Transfer,
    no_op,
)
from harness.isa.operations import (
    Operations,
    alu_operations_in,
    extended,
    load_operations,
    operation_names,
)
from harness.isa.program import POISON, Bytes, Program
from harness.isa.table import STOCK, Own, make_own
from harness.programs.draft import Draft

PAGE_BYTES = 4096
_FILLER = bytes(range(1, 252))

MicroOps = Sequence[tuple[int, ...]] | range
"""Micro-ops are (dst, src, wgt) tuples, or the entries where `load_micro_ops` put some."""


class Repeat(NamedTuple):
    """A loop round the micro-ops: how many rounds, and how far each index moves in a round."""

    rounds: int = 1
    dst: int = 0
    src: int = 0
    wgt: int = 0


_ONCE = Repeat()


@dataclass(frozen=True)
class Stored:
    """A part of the output: what one `store` writes, or what `place` put there."""

    builder: "ProgramBuilder" = field(repr=False)
    store: Transfer

    def check_owner(self, builder: "ProgramBuilder") -> None:
        if builder is not self.builder:
            raise InputError(
                "the handle belongs to another program, and each program has its own memory",
                "give what this program's `place` or `store` returned",
            )

    def read(self, output: Bytes) -> NDArray[Any]:
        """Return the entries from a program's output. A store's are (entries, batch, block_out)."""
        config, store, memory = self.builder.config, self.store, self.store.memory_type
        size = config.element_bytes(memory)
        starts = store.dram_base + np.arange(store.y_size) * store.x_stride
        elements = output[: len(output) // size * size].reshape(-1, size)
        raw = elements[np.add.outer(starts, np.arange(store.x_size)).ravel()]
        values = config.value_type(memory).unpack(raw)
        return values.reshape(-1, *config.entry_shape(memory))

    def part(self, first: int, count: int) -> "Stored":
        """Return `count` entries of each row, starting at its entry `first`."""
        store = self.store
        if first < 0 or not 1 <= count <= store.x_size - first:
            raise InputError(
                f"a row of {store.x_size} entries has no part of {count} from entry {first}",
                "choose a part that lies inside a row",
            )
        return replace(self, store=replace(store, dram_base=store.dram_base + first, x_size=count))


class ProgramBuilder:
    """Write steps as if they ran one after another; `build` adds the tokens and the answer.

    `at` is an entry of an on-chip buffer. `skew` starts the data that many elements past a 4 KiB
    boundary in memory, or before one if it is negative.
    """

    def __init__(
        self, config: Config | None = None, *, dialect: str = "sim", operations: Operations = None
    ) -> None:
        if dialect not in list(Dialect):
            raise InputError(f"the dialect is {dialect!r}", f"use {', '.join(Dialect)}")
        self._dialect = Dialect(dialect)
        self._operations = load_operations(operations)
        self.config = extended(config or Config(), self._operations)
        self._inputs = bytearray()
        self._output = bytearray()
        self._steps: list[tuple[Instruction, bool]] = []  # True: it addresses the output.
        self._next_micro_op = 0

    def load(
        self,
        memory: Memory,
        data: ArrayLike,
        at: int = 0,
        *,
        rows: int = 1,
        stride: int | None = None,
        pad: tuple[int, int, int, int] = (0, 0, 0, 0),
        skew: int | None = None,
    ) -> range:
        """Load whole entries, and return those written. `pad` is top, bottom, left, right."""
        load, raw = self._load_of(memory, data, rows, stride, skew, len(self._inputs))
        load.sram_base = at
        load.y_pad_0, load.y_pad_1, load.x_pad_0, load.x_pad_1 = pad
        self._add_load(load, raw)
        return entries_of(load)

    def place(
        self,
        memory: Memory,
        data: ArrayLike,
        *,
        rows: int = 1,
        stride: int | None = None,
        skew: int | None = None,
    ) -> Stored:
        """Put data in the output before the run, for `load_stored` to read or `store` to change."""
        load, raw = self._load_of(memory, data, rows, stride, skew, len(self._output))
        self._grow_output(load)
        self._write_rows(self._output, load, raw)
        return Stored(self, load)

    def load_micro_ops(
        self, micro_ops: Sequence[tuple[int, ...]], at: int | None = None, **placement: Any
    ) -> range:
        """Load micro-ops, with `load`'s keywords. `gemm` and `alu` do this when given tuples."""
        try:
            encoded = self.config.encoding.encode_micro_ops(MicroOp(*op) for op in micro_ops)
        except ValueError as error:
            raise InputError(f"a micro-op's {error}", "use an entry that the buffer has") from None
        if at is None:
            fits = self._next_micro_op + len(micro_ops) <= self.config.depth(Memory.UOP)
            at = self._next_micro_op if fits else 0
        loaded = self.load(Memory.UOP, np.frombuffer(encoded, "<u4"), at, **placement)
        self._next_micro_op = loaded.stop
        return loaded

    def load_stored(
        self,
        stored: Stored,
        at: int = 0,
        *,
        memory: Memory = Memory.INP,
        pad: tuple[int, int, int, int] = (0, 0, 0, 0),
    ) -> range:
        """Load what a part of the output holds by now, as entries of `memory`."""
        _check_loadable(memory)
        load = Load(memory_type=memory, sram_base=at, **self._in_units_of(memory, stored))
        load.y_pad_0, load.y_pad_1, load.x_pad_0, load.x_pad_1 = pad
        self._steps.append((load, True))
        return entries_of(load)

    def gemm(
        self,
        micro_ops: MicroOps,
        inner: Repeat = _ONCE,
        outer: Repeat = _ONCE,
        *,
        reset: bool = False,
    ) -> None:
        """`acc[dst] += inp[src] @ wgt[wgt].T`, or with `reset`, `acc[dst] = 0`."""
        _check_loop(micro_ops, inner, outer)
        gemm = Gemm(reset=reset, wgt_factor_out=outer.wgt, wgt_factor_in=inner.wgt)
        self._add_loop(gemm, micro_ops, inner, outer)

    def alu(
        self,
        operation: str,
        micro_ops: MicroOps,
        inner: Repeat = _ONCE,
        outer: Repeat = _ONCE,
        *,
        imm: int | None = None,
    ) -> None:
        """`acc[dst] = operation(acc[dst], imm)`, or without `imm`, with `acc[src]`.

        An operation that is declared to take both gets `acc[src]` and `imm`.
        """
        names = operation_names(self.config, self._operations)
        opcodes = {name.upper(): opcode for opcode, name in names.items()}
        if operation.upper() not in opcodes:
            raise InputError(
                f"ISA {self.config.isa} has no ALU operation {operation}",
                f"use one of {', '.join(opcodes)}, or declare it as an AluOperation",
            )
        _check_loop(micro_ops, inner, outer)
        if not isinstance(imm, Integral | None):
            raise InputError(f"imm is {imm!r}", "give a whole number")
        opcode, declared = opcodes[operation.upper()], alu_operations_in(self._operations)
        takes_both = any(each.opcode == opcode and each.takes_both for each in declared)
        use_imm = imm is not None and not takes_both
        if use_imm:  # Upstream's Chisel design reads src even then.
            inner, outer = inner._replace(src=inner.dst), outer._replace(src=outer.dst)
            if not isinstance(micro_ops, range):
                micro_ops = [(op[0], op[0]) for op in micro_ops]
        alu = Alu(alu_opcode=opcode, use_imm=use_imm, imm=imm or 0)
        self._add_loop(alu, micro_ops, inner, outer)

    def own(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Add a declared instruction, or a stock one with declared fields, which default to 0.

        The other arguments, and the result, are those of the stock method whose form it has.
        """
        rows = {row.name.upper(): row for row in self.config.own_rows}
        if (row := rows.get(str(name).upper())) is None:
            raise InputError(
                f"no OwnInstruction or OwnField is declared for {name}",
                f"use {' or '.join(rows)}" if rows else "give the builder its `operations`",
            )
        values = {key: keywords.pop(key, 0) for key, _ in row.fields}
        for key in (key for key, value in values.items() if not isinstance(value, Integral)):
            raise InputError(f"{key} is {values[key]!r}", "give a whole number")
        own = Own(row, {key: int(value) for key, value in values.items()})

        def block() -> None:
            self._steps.append((Block(own=own), False))

        add = block if row.kind is Block else getattr(self, STOCK[row.kind].name.lower())
        if row.is_new and row.kind is Alu:
            arguments = "ADD", *arguments
            keywords.setdefault("imm", None if row.reads_source else 0)
        try:
            inspect.signature(add).bind(*arguments, **keywords)
            if row.is_new and (keywords.get("reset") or keywords.get("imm")):
                raise TypeError("a new opcode has no reset or imm")
        except TypeError as error:
            fields = ", ".join(own.values) or "none"
            raise InputError(f"{row.name}: {error}", f"its own fields are {fields}") from None
        result = add(*arguments, **keywords)
        make_own(self._steps[-1][0], *own)
        return result

    def store(
        self,
        entries: range,
        *,
        rows: int = 1,
        stride: int | None = None,
        skew: int | None = None,
        over: Stored | None = None,
    ) -> Stored:
        """Write the low bits of each accumulator to a new part of the output, or `over` an old."""
        size, (width, rest) = self.config.element_bytes(Memory.OUT), divmod(len(entries), rows or 1)
        if rest or width < 1 or rows < 1 or entries.step != 1:
            raise InputError(f"{entries} does not make {rows} row(s)", "store whole, unbroken rows")
        if over is None:
            store = Store(sram_base=entries.start, y_size=rows, x_size=width)
            store.dram_base = _place(len(self._output), size, skew) // size
            store.x_stride = width if stride is None else stride
        else:
            store = Store(sram_base=entries.start, **self._in_units_of(Memory.OUT, over))
            if entries_of(store) != entries or (rows, stride, skew) != (1, None, None):
                raise InputError(
                    f"{entries} is to be stored over {len(entries_of(store))} entries",
                    "give as many, or take a `part`, and leave out rows, stride and skew",
                )
        self._add_store(store)
        return Stored(self, store)

    def no_op(self, queue: Queue) -> None:
        self._steps.append((no_op(queue), False))

    def build(self, name: str = "program") -> Program:
        """Return the program. If it has no single answer, InputError names the instruction."""
        return self._draft().finish(name)

    def _draft(self, *, serial: float = 0, skew: int | None = None) -> Draft:
        if not any(isinstance(step, Store) and in_output for step, in_output in self._steps):
            raise InputError("the program stores nothing, so it verifies nothing", "add a store")
        start = _place(len(self._inputs), max(PAGE_BYTES, self.config.alignment), None)
        output = slice(start, start + len(self._output))
        data = self._inputs + _filler(start - len(self._inputs)) + self._output
        data += _filler(_place(len(data), INSTRUCTION_BYTES, skew) - len(data))
        size = self.config.element_bytes
        steps = [
            replace(step, dram_base=step.dram_base + start // size(step.memory_type))
            if in_output and isinstance(step, Transfer)
            else step
            for step, in_output in self._steps
        ]
        return Draft(
            self.config, self._dialect, self._operations, bytes(data), output, steps, serial
        )

    def _load_of(
        self,
        memory: Memory,
        data: ArrayLike,
        rows: int,
        stride: int | None,
        skew: int | None,
        used: int,
    ) -> tuple[Load, bytes]:
        """Return the bytes of `data`, and a load of them from the first place after `used`."""
        _check_loadable(memory)
        size, raw = self.config.element_bytes(memory), self._bytes_of(memory, data)
        width, rest = divmod(len(raw), size * max(rows, 1))
        stride = width if stride is None else stride
        if rest or not width or rows < 1 or stride < width:
            raise InputError(
                f"{len(raw)} bytes do not make {rows} row(s) of {memory.name} entries, "
                f"{stride} apart",
                f"give whole entries of {size} bytes, and a stride no less than a row",
            )
        load = Load(memory_type=memory, y_size=rows, x_size=width, x_stride=stride)
        load.dram_base = _place(used, size, skew) // size
        return load, raw

    def _in_units_of(self, memory: Memory, stored: Stored) -> dict[str, Any]:
        """Return the fields of a transfer of `memory` entries that covers the same bytes."""
        if not isinstance(stored, Stored):
            raise InputError(f"{stored!r} is not a handle", "give what `place` or `store` returned")
        stored.check_owner(self)
        old = stored.store
        old_size, size = map(self.config.element_bytes, (old.memory_type, memory))
        stride = old.x_stride if old.y_size > 1 else old.x_size
        counts = {"dram_base": old.dram_base, "x_size": old.x_size, "x_stride": stride}
        if any(count * old_size % size for count in counts.values()):
            raise InputError(
                f"the entries there and {memory.name} entries differ in size, and its rows do not "
                f"start and end at multiples of {size} bytes",
                "give it skew=0, and a width and stride that make whole entries",
            )
        return {"y_size": old.y_size} | {name: n * old_size // size for name, n in counts.items()}

    def _add_load(self, load: Load, raw: bytes) -> None:
        self._grow_inputs(end_in_memory(load) * self.config.element_bytes(load.memory_type))
        self._write_rows(self._inputs, load, raw)
        self._steps.append((load, False))

    def _write_rows(self, region: bytearray, transfer: Transfer, raw: bytes) -> None:
        size = self.config.element_bytes(transfer.memory_type)
        length = transfer.x_size * size
        for row in range(transfer.y_size):
            start = (transfer.dram_base + row * transfer.x_stride) * size
            region[start : start + length] = raw[row * length : (row + 1) * length]

    def _grow_inputs(self, size: int) -> None:
        self._inputs += _filler(max(size - len(self._inputs), 0))

    def _grow_output(self, transfer: Transfer) -> None:
        end = end_in_memory(transfer) * self.config.element_bytes(transfer.memory_type)
        self._output += bytes([POISON]) * (end - len(self._output))

    def _add_store(self, store: Store) -> None:
        self._grow_output(store)
        self._steps.append((store, True))

    def _add_loop(
        self, loop: Gemm | Alu, micro_ops: MicroOps, inner: Repeat, outer: Repeat
    ) -> None:
        entries = micro_ops if isinstance(micro_ops, range) else self.load_micro_ops(micro_ops)
        loop.uop_bgn, loop.uop_end = entries.start, entries.stop
        loop.iter_in, loop.dst_factor_in, loop.src_factor_in, _ = inner
        loop.iter_out, loop.dst_factor_out, loop.src_factor_out, _ = outer
        self._steps.append((loop, False))

    def _bytes_of(self, memory: Memory, data: ArrayLike) -> bytes:
        kind, values = self.config.value_type(memory), np.asarray(data)
        if values.dtype.kind not in "iu" or (kind.wrap(values) != values).any():
            raise InputError(
                f"the data for {memory.name} is not all {kind}",
                f"give whole numbers from {kind.low} to {kind.high}",
            )
        if values.size * kind.bits % 8:
            raise InputError(
                f"{values.size} values do not make whole {memory.name} entries",
                f"give {self.config.lanes(memory)} for each entry",
            )
        return kind.pack(values).tobytes()


def _check_loadable(memory: Memory) -> None:
    if not isinstance(memory, Memory) or memory is Memory.OUT:
        raise InputError(f"cannot load into {memory!r}", "use Memory.INP, WGT, ACC or ACC_8BIT")


def _check_loop(micro_ops: MicroOps, *loops: Repeat) -> None:
    for op in [] if isinstance(micro_ops, range) else micro_ops:
        if not isinstance(op, tuple | list) or not 1 <= len(op) <= 3:
            raise InputError(f"a micro-op is {op!r}", "give (dst,), (dst, src) or (dst, src, wgt)")
    for loop in loops:
        if not isinstance(loop, Repeat):
            raise InputError(
                f"a loop is {loop!r}", "give Repeat(rounds, dst=..., src=..., wgt=...)"
            )


def end_in_memory(transfer: Transfer) -> int:
    """Return the element of memory that follows the transfer's last row."""
    return transfer.dram_base + max(transfer.y_size - 1, 0) * transfer.x_stride + transfer.x_size


def entries_of(transfer: Transfer) -> range:
    """Return the on-chip entries that a transfer covers, including its padding."""
    rows = transfer.y_pad_0 + transfer.y_size + transfer.y_pad_1
    width = transfer.x_pad_0 + transfer.x_size + transfer.x_pad_1
    return range(transfer.sram_base, transfer.sram_base + rows * width)


def runs_of(entries: Iterable[int]) -> list[range]:
    """Group entries into the fewest unbroken ranges."""
    ordered = np.unique(list(entries))
    pieces = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    return [range(piece[0], piece[-1] + 1) for piece in pieces if len(piece)]


def draft_of(builder: ProgramBuilder, *, serial: float = 0, skew: int | None = None) -> Draft:
    """Return what has been built so far, before it is given its tokens and its answer."""
    return builder._draft(serial=serial, skew=skew)


def _place(used: int, size: int, skew: int | None) -> int:
    """Return the first free address for elements of `size` bytes."""
    if skew is None:
        return used + -used % size
    return used + (skew * size - used) % max(PAGE_BYTES, size)


def _filler(count: int) -> bytes:
    """Return nonzero bytes for a gap, so that reading it by mistake differs from padding."""
    return (_FILLER * (count // len(_FILLER) + 1))[:count]
