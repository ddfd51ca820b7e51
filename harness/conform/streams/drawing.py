"""Draw single instructions, with their addresses close to those of the last few."""

from collections.abc import Collection, Mapping
from typing import Literal, get_args

from harness.conform.fields import PADS, TRANSFERS, pad_feature
from harness.conform.streams.builder import BUFFERS, StreamBuilder, row
from harness.conform.streams.steps import (
    ACC,
    LOOPS,
    UOP,
    WGT,
    Step,
    buffer_of,
    kinds_of,
    operands_of,
    queue_of,
)
from harness.isa.dialects import PORTABLE_SPACING
from harness.isa.instructions import Alu, AluOp, Gemm, Loop, Memory, MicroOp, Queue, Transfer, no_op
from harness.isa.operations import operation_names
from harness.programs.builder import end_in_memory, entries_of

Position = Literal["first", "last", "any"]
"""Which of an instruction's accesses, in time, is to meet a chosen entry or address."""
POSITIONS: tuple[Position, ...] = get_args(Position)
_WEIGHTS = {"gemm": 4, "store": 2, "alu": 2, "alu-imm": 2, "load-inp": 2, "load-acc-8bit": 0.5}
_FAVOUR = 4
_TRIES = 3
_LONG_ROW_BYTES = (100, 300, 1200, 2500, 5000)
_MOST_WEIGHT_BYTES = 1536


class Drawer:
    def __init__(self, builder: StreamBuilder) -> None:
        self._builder, self._random, self._mix = builder, builder.random, builder.mix
        self._chance, limits = builder.chance, builder.limits
        self.kinds = kinds_of(builder.capabilities)
        shared = self._random.randrange(min(limits.values()))
        self._homes = {
            buffer: {"first": 0, "last": max(limit - self._mix.window, 0), "shared": shared}.get(
                self._mix.home, self._random.randrange(limit)
            )
            for buffer, limit in limits.items()
        }
        self._bits = {buffer: self._far_bits(limits[buffer]) for buffer in BUFFERS}
        named = operation_names(builder.config, builder.capabilities.operations)
        self.opcode_of = {name: opcode for opcode, name in named.items()}
        names = builder.capabilities.alu_operations
        # The others hide or lose most of what an accumulator held.
        self.opcodes = [self.opcode_of[name] for name in [*names, *["ADD"] * (len(names) // 2)]]

    def _far_bits(self, limit: int) -> list[int]:
        """Choose the bits in which this program's distant entries differ: the top one, often."""
        top = (limit - 1).bit_length() - 1
        return [
            1 << self._random.choice([top, self._random.randint(0, top)]),
            1 << self._random.randint(0, top),
        ]

    def kind(self, among: list[str] | None = None) -> str:
        kinds = among or self.kinds
        favoured = self._mix.favoured
        weights = [_WEIGHTS.get(each, 1) * (_FAVOUR if each in favoured else 1) for each in kinds]
        return self._random.choices(kinds, weights)[0]

    def kinds_in(self, queue: Queue) -> list[str]:
        return [kind for kind in self.kinds if queue_of(kind) is queue]

    def any(self, kind: str, *, varies: str = "", slow: bool = False) -> Step | None:
        """Draw and offer an instruction. A field that `varies` names will have an effect."""
        if kind in LOOPS:
            return self.loop(kind, varies=varies, slow=slow)
        transfer = self.shape(TRANSFERS[kind], rows=slow or varies in ("x_stride", "transposed"))
        if slow and self._can_pad(TRANSFERS[kind]) and self._chance(0.4):
            # It then goes on writing for a while after its last beat.
            setattr(transfer, self._random.choice(PADS[1::2]), self._random.randint(2, 6))
        return self._builder.offer(self._placed(transfer))

    def one_bit(self, buffer: Memory) -> int:
        return self._random.choice([*self._bits[buffer], 1 << self._random.randrange(3)])

    def place(self, buffer: Memory, count: int) -> int:
        """Choose the first of `count` entries, which meet, touch or mirror some recent ones."""
        random, recent = self._random, self._builder.recent[buffer]
        if not recent or self._chance(0.2):
            start = self._homes[buffer] + random.randint(-2, self._mix.window)
            start = max(start, 0) ^ random.choice([0, 0, *self._bits[buffer]])
        else:
            _, first, last, *_ = recent[-1] if self._chance(0.6) else random.choice(recent)
            start = random.choice(
                [
                    *(first, first, last, last, first - count + 1, last - count + 1),
                    *(last + 1, first - count, first + random.randint(-2, 2)),
                    *(first ^ self.one_bit(buffer), last ^ self.one_bit(buffer)),
                ]
            )
        return max(min(start, self._builder.limits[buffer] - count), 0)

    def count(self) -> int:
        return self._random.choice([1, 1, 2, 3, *[self._random.randint(1, self._mix.size)] * 3])

    def shape(self, memory: Memory, *, rows: bool = False) -> Transfer:
        """Draw a transfer's rows, width, stride and padding."""
        random, builder = self._random, self._builder
        transfer, size = row(memory, range(self.count())), builder.config.element_bytes(memory)
        if (rows or self._chance(self._mix.rows)) and (memory is not UOP or self._has("uop-rows")):
            transfer.y_size = 1 + self.count()
        if memory is WGT:
            most = max(_MOST_WEIGHT_BYTES // size, 4)
            transfer.y_size = min(transfer.y_size, 3)
            transfer.x_size = min(transfer.x_size, most // transfer.y_size)
        elif transfer.y_size * transfer.x_size > 3 * self._mix.size:
            transfer.x_size = random.randint(1, 3)
        if self._chance(0.03):
            transfer.y_size = min(transfer.y_size, 2)
            transfer.x_size = random.choice(_LONG_ROW_BYTES) // size + random.randint(1, 3)
        elif transfer.y_size > 1 and memory is not WGT and self._chance(0.06):
            transfer.y_size, transfer.x_size = random.randint(9, 40), 1
        if self._can_pad(memory):
            for pad in PADS if self._chance(self._mix.padding) else ():
                setattr(transfer, pad, random.choice((0, 0, 0, 1, 1, 2 - (memory is WGT))))
        self.choose_stride(transfer)
        return transfer

    def choose_stride(self, transfer: Transfer) -> None:
        random, width = self._random, transfer.x_size
        page = self._builder.per_page(Memory(transfer.memory_type))
        strides = [width, width, width, width + 1, width + random.randint(1, 8), 2 * width]
        if self._chance(0.2):
            strides = [random.randrange(width), 1 << width.bit_length(), max(page, width)]
        transfer.x_stride = random.choice(strides)

    def allocate(self, transfer: Transfer) -> Transfer:
        """Give a transfer new memory. Sometimes it starts at, ends at or crosses a page's end."""
        length, skew = end_in_memory(transfer) - transfer.dram_base, None
        if self._chance(0.2):
            inside = -self._random.randint(1, length)
            skew = self._random.choice([0, -length, -transfer.x_size, -1, inside, inside])
        return self._builder.allocate(transfer, skew)

    def transfer(
        self,
        memory: Memory,
        entry: int | None = None,
        address: int | None = None,
        position: Position = "first",
    ) -> Transfer:
        """Draw a transfer. It meets the `entry` or byte `address`, where one is given."""
        return self._placed(self.shape(memory), entry, address, position)

    def prompt(self, memory: Memory, entry: int, position: Position) -> Transfer:
        """Draw a transfer that meets `entry`, and begins with padding where it can.

        Sometimes it is all padding. Padding does not wait for memory, so it is the soonest that
        a load can write.
        """
        transfer = self.shape(memory)
        if not self._can_pad(memory):
            return self._placed(transfer, entry, None, position)
        setattr(transfer, self._random.choice(("x_pad_0", "y_pad_0")), self._random.randint(1, 3))
        self._placed(transfer, entry, None, position)
        if self._has("empty-rows") and self._chance(0.25):
            transfer.y_pad_0, transfer.y_size = transfer.y_pad_0 + transfer.y_size, 0
        return transfer

    def _placed(
        self,
        transfer: Transfer,
        entry: int | None = None,
        address: int | None = None,
        position: Position = "first",
    ) -> Transfer:
        buffer, count = buffer_of(transfer), len(entries_of(transfer))
        if entry is None:
            transfer.sram_base = self.place(buffer, count)
        else:
            start = entry - self._offset(count, position)
            transfer.sram_base = max(min(start, self._builder.limits[buffer] - count), 0)
        if address is None:
            return self.allocate(transfer)
        y, x = divmod(self._offset(transfer.y_size * transfer.x_size, position), transfer.x_size)
        element = address // self._builder.config.element_bytes(transfer.memory_type)
        transfer.dram_base = max(element - y * transfer.x_stride - x, 0)
        return transfer

    def loop(
        self,
        kind: str,
        pins: Mapping[str, int] = {},
        position: Position = "first",
        *,
        careful: bool = True,
        varies: str = "",
        slow: bool = False,
        length: int = 0,
        still: Collection[str] | None = None,
    ) -> Step | None:
        """Draw and offer a loop. `pins` gives entries for dst, src, wgt or `uop` to meet.

        If `still` is given, those indices stay put in the inner loop, and the others move.
        """
        for _ in range(_TRIES):
            loop = self.operation(kind)
            count = self._choose_rounds(loop, nested="_factor_" in varies, slow=slow)
            count = length or count
            if still is not None:
                loop.iter_in = max(loop.iter_in, self._random.randint(2, 6))
            body = self._body(loop, count, pins, position, still)
            if varies == "alu-imm" and kind in ("gemm", "alu"):  # That form needs src to be dst.
                loop.src_factor_in, loop.src_factor_out = loop.dst_factor_in, loop.dst_factor_out
                body = [op._replace(src=op.dst) for op in body]
            if "uop" in pins:
                loop.uop_bgn = pins["uop"] - self._offset(count, position)
                loop.uop_end = loop.uop_bgn + count
            elif blank := self._builder.blank_micro_ops(count, self.place(UOP, count)):
                loop.uop_bgn, loop.uop_end = blank.start, blank.stop
            if loop.uop_end and (step := self._builder.offer(loop, body, careful=careful)):
                return step
        return None

    def operation(self, kind: str) -> Loop:
        if kind in ("gemm", "reset"):
            return Gemm(reset=kind == "reset")
        alu = Alu(alu_opcode=self._random.choice(self.opcodes), use_imm=kind == "alu-imm")
        alu.imm = self.immediate(alu.alu_opcode)  # Without use_imm, it must be ignored.
        if alu.alu_opcode == AluOp.SHR and not alu.use_imm:
            alu.imm = abs(alu.imm)
        return alu

    def immediate(self, opcode: int) -> int:
        random, highest = (
            self._random,
            self._builder.config.encoding.layouts["alu"]["imm"].mask >> 1,
        )
        if opcode == AluOp.SHR:
            return random.choice([0, 1, 8, random.choice(self._builder.capabilities.shifts)])
        bit = 1 << random.randrange(highest.bit_length())
        edges = [0, 1, -1, bit, -bit, bit - 1, highest, -highest - 1]
        return random.choice(
            [*edges, *(random.randint(-most, most) for most in (99, 999, highest))]
        )

    def no_op(self, queue: Queue) -> None:
        """Add an instruction that moves nothing, whatever its other fields say."""
        empty = no_op(queue)
        if queue is not Queue.STORE:
            empty.memory_type = self._random.choice(
                [Memory.INP, WGT] if queue is Queue.LOAD else [UOP, ACC]
            )
        empty.sram_base = self.place(buffer_of(empty), 1)
        self._builder.offer(empty)

    def _choose_rounds(self, loop: Loop, *, nested: bool, slow: bool) -> int:
        """Choose a loop's two counts, and return how many micro-ops it has."""
        random = self._random
        length = random.randint(5, 70) if self._chance(0.03) else random.choice([1, self.count()])
        if self._is_spaced(loop) and self._chance(0.7):
            length = max(length, PORTABLE_SPACING)
        rounds = [random.choice([1, self.count()]), 1]
        if nested or self._chance(0.5):
            rounds = [self.count() + nested, self.count() + nested]
        if slow or self._chance(0.03):
            longer = random.randrange(2)
            rounds[longer] = random.randint(20, 120) // (length * rounds[1 - longer]) + 1
        loop.iter_in, loop.iter_out = rounds
        return length

    def _is_spaced(self, loop: Loop) -> bool:
        unit = "alu" if isinstance(loop, Alu) else "gemm"
        return not loop.reset and not self._has(f"{unit}-back-to-back")

    def _body(
        self,
        loop: Loop,
        length: int,
        pins: Mapping[str, int],
        position: Position,
        still: Collection[str] | None,
    ) -> list[MicroOp]:
        """Choose a loop's factors, and return its micro-ops."""
        columns = dict.fromkeys(MicroOp._fields, [0] * length)
        for index, buffer in operands_of(loop).items():
            spaced = index == "dst" and self._is_spaced(loop)
            offsets = list(range(length)) if spaced else self._offsets(length)
            moves = None if still is None else index not in still
            reach = self._choose_factors(loop, index, buffer, max(offsets) + 1, moves)
            if index in pins:
                start = pins[index] - (offsets[0] if position == "first" else offsets[-1] + reach)
            elif (
                index == "src"
                and buffer is ACC
                and self._chance(0.7 if still is not None else 0.15)
            ):
                # At some point the loop writes an entry that it also uses as a source.
                written = self._some_entry(loop, "dst", columns["dst"])
                start = written - self._some_entry(loop, "src", offsets)
            elif index == "src" and self._chance(0.4 if buffer is ACC else 0.1):
                apart = self._random.choice([0, 1, -1, -2, -3, length])
                start = self._random.choice(
                    [columns["dst"][0] + apart, columns["dst"][0] ^ self.one_bit(buffer)]
                )
            else:
                start = self.place(buffer, max(offsets) + reach + 1)
            start = max(min(start, self._builder.limits[buffer] - max(offsets) - reach - 1), 0)
            columns[index] = [start + offset for offset in offsets]
            if length > 1 and self._chance(0.2):
                bit = self.one_bit(buffer)
                columns[index][1:] = [e ^ bit * self._chance(0.5) for e in columns[index][1:]]
        if isinstance(loop, Alu) and loop.use_imm:
            loop.src_factor_in, loop.src_factor_out = loop.dst_factor_in, loop.dst_factor_out
        if "src" not in operands_of(loop):
            columns["src"] = columns["dst"]
        return list(map(MicroOp, *columns.values()))

    def _some_entry(self, loop: Loop, index: str, column: list[int]) -> int:
        inner: int = getattr(loop, f"{index}_factor_in") * self._random.randrange(loop.iter_in)
        outer: int = getattr(loop, f"{index}_factor_out") * self._random.randrange(loop.iter_out)
        return self._random.choice(column) + inner + outer

    def _offsets(self, length: int) -> list[int]:
        random, spread = self._random, min(length, self._mix.window)
        forwards = [at % spread for at in range(length)]
        if self._chance(0.5):
            return random.choice([forwards, forwards, forwards[::-1], [0] * length])
        among = random.randint(2, 4)  # So that an entry comes again at every short distance.
        return [random.randrange(among) for _ in range(length)]

    def _choose_factors(
        self, loop: Loop, index: str, buffer: Memory, width: int, moves: bool | None
    ) -> int:
        """Choose how an index moves, and return how far it has moved by the last round."""
        random, room = self._random, 6 if buffer is WGT else 3 * self._mix.window
        inner = random.choice([0, 1, 1, width, width, random.randint(2, 3)])
        if moves is not None:
            inner = random.choice([1, width]) * moves
        # With the first of these, the two loops could be run as one.
        outer = random.choice([inner * loop.iter_in] * 2 + [0, 1, width, random.randint(2, 5)])
        inner *= inner * (loop.iter_in - 1) <= room
        outer *= outer * (loop.iter_out - 1) <= room
        if loop.iter_out == 2 and self._chance(0.1):
            outer = self.one_bit(buffer)
        setattr(loop, f"{index}_factor_in", inner)
        setattr(loop, f"{index}_factor_out", outer)
        return inner * (loop.iter_in - 1) + outer * (loop.iter_out - 1)

    def _offset(self, count: int, position: Position) -> int:
        return {"first": 0, "last": count - 1}.get(position, self._random.randrange(count))

    def _can_pad(self, memory: Memory) -> bool:
        return memory is not Memory.OUT and self._has(pad_feature(memory))

    def _has(self, feature: str) -> bool:
        return self._builder.capabilities.has(feature)
