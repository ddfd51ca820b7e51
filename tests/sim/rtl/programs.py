"""Race-free programs that each lean on one part of the RTL. They carry no answer of their own."""

from dataclasses import replace

import numpy as np

from harness.isa.instructions import (
    Alu,
    AluOp,
    Finish,
    Gemm,
    Load,
    Memory,
    MicroOp,
    Queue,
    Store,
    no_op,
)
from harness.isa.program import POISON, Program

DATA_BYTES = OUT_BYTES = UOP_BYTES = 1 << 16
SHOWN = 24
"""How many entries of each buffer a program may use without loading them itself."""


class Builder:
    """Memory holds random data, then the output, then micro-ops. `add` orders what it is given."""

    def __init__(self, config):
        self.config = config
        self.data = np.random.default_rng(1).integers(0, 256, DATA_BYTES, np.uint8)
        self.micro_ops, self.instructions, self.stored = [], [], 0

    def add(self, instruction):
        """Make it wait for the instruction before."""
        last = self.instructions[-1] if self.instructions else instruction
        if abs(instruction.queue - last.queue) == 2:
            last = self.add(no_op(Queue.COMPUTE))
        if instruction.queue > last.queue:
            last.push_next = instruction.pop_prev = True
        elif instruction.queue < last.queue:
            last.push_prev = instruction.pop_next = True
        self.instructions.append(instruction)
        return instruction

    def load(self, memory, x_size, **fields):
        return self.add(Load(memory_type=memory, x_size=x_size, **{"y_size": 1, **fields}))

    def load_micro_ops(self, micro_ops, **fields):
        start = (DATA_BYTES + OUT_BYTES) // 4 + len(self.micro_ops)
        self.micro_ops += micro_ops
        self.load(Memory.UOP, **{"x_size": len(micro_ops), "dram_base": start, **fields})

    def fill(self):
        for memory in (Memory.INP, Memory.WGT, Memory.ACC):
            self.load(memory, SHOWN)

    def store_for(self, x_size, y_size=1, gap=0, **fields):
        """A store to output that nothing else has written."""
        base = DATA_BYTES // self.config.element_bytes(Memory.OUT) + self.stored
        self.stored += (x_size + gap) * y_size
        return Store(dram_base=base, x_size=x_size, y_size=y_size, x_stride=x_size + gap, **fields)

    def store(self, x_size, **fields):
        return self.add(self.store_for(x_size, **fields))

    def each(self, op, imm, count):
        """Apply an immediate to the first entries. It needs micro-op 0 to be all zeros."""
        loop = {"uop_end": 1, "iter_in": count, "dst_factor_in": 1, "src_factor_in": 1}
        return self.add(Alu(alu_opcode=op, use_imm=True, imm=imm, **loop))

    def show(self, count=SHOWN):
        """Store all 32 bits of the first accumulator entries, which it destroys."""
        self.load_micro_ops([MicroOp()])
        for shift in (0, 8, 8, 8):
            self.each(AluOp.SHR, shift, count)
            self.store(count)

    def program(self, name):
        self.add(Finish())
        out = np.full(OUT_BYTES, POISON, np.uint8)
        encoding = self.config.encoding
        micro_ops = encoding.encode_micro_ops(self.micro_ops).ljust(UOP_BYTES, b"\0")
        image = self.data.tobytes() + out.tobytes() + micro_ops
        image += bytes(4096 - 3 * 16)  # So that the instructions cross a page.
        dram = np.frombuffer(image + encoding.encode(self.instructions), np.uint8)
        return Program(name, self.config, dram, len(image), len(self.instructions), DATA_BYTES, out)


def gemm_loops(b):
    b.fill()
    b.load_micro_ops([MicroOp(9, 9, 9), MicroOp(1, 2, 3), MicroOp(0, 4, 1)])
    outer = {"iter_out": 3, "dst_factor_out": 7, "src_factor_out": 1, "wgt_factor_out": 5}
    inner = {"iter_in": 2, "dst_factor_in": 2, "src_factor_in": 6, "wgt_factor_in": 3}
    b.add(Gemm(uop_bgn=1, uop_end=3, **outer, **inner))
    b.show()


def extreme_operands(b):
    b.data[:] = 0x80
    b.fill()
    b.load_micro_ops([MicroOp()])
    b.add(Gemm(uop_end=1))
    b.show()


def one_entry_back_to_back(b):
    b.fill()
    targets = [0, 0, 0, 1, 0, 1, 2, 0, 1, 2, 3, 3]
    b.load_micro_ops([MicroOp(dst, targets[at - 1], at) for at, dst in enumerate(targets)])
    loop = {"uop_end": len(targets), "iter_in": 2}
    b.add(Gemm(**loop))
    b.add(Alu(alu_opcode=AluOp.ADD, **loop))
    b.add(Alu(alu_opcode=AluOp.ADD, use_imm=True, imm=-77, **loop))
    b.show()


def alu_operations(b):
    for op in (AluOp.MIN, AluOp.MAX, AluOp.ADD, AluOp.SHR):
        b.load(Memory.ACC, SHOWN)
        b.load_micro_ops([MicroOp(at, SHOWN - 1 - at) for at in range(12)])
        for at, imm in enumerate((0, 15, 16, 31, -1, -31, 32767, -32768)):
            b.add(Alu(alu_opcode=op, use_imm=True, imm=imm, uop_bgn=at, uop_end=at + 1))
        b.add(Alu(alu_opcode=op, uop_bgn=8, uop_end=10))
        b.add(Alu(alu_opcode=op, imm=-1, uop_bgn=10, uop_end=12))
        b.show(12)


def reset_leaves_the_output(b):
    b.fill()
    b.show()
    b.load(Memory.ACC, SHOWN)
    b.add(Gemm(reset=True, uop_end=1, iter_in=5, dst_factor_in=2))
    b.store(SHOWN)
    b.show()


def padding(b):
    shape = {"y_size": 2, "x_stride": 5, "dram_base": 3, "sram_base": 1}
    for pads in ((1, 0, 2, 0), (0, 2, 0, 1), (1, 1, 1, 1)):
        pads = dict(zip(("y_pad_0", "y_pad_1", "x_pad_0", "x_pad_1"), pads, strict=True))
        for memory in (Memory.INP, Memory.WGT, Memory.ACC):
            b.fill()
            b.load(memory, 3, **shape, **pads)
            b.load_micro_ops([MicroOp(at, at, at) for at in range(SHOWN)])
            b.add(Gemm(uop_end=SHOWN))
            b.show()


def odd_micro_ops(b):
    b.fill()
    for count, at in ((1, 0), (3, 0), (2, 1), (5, 3), (19, 2)):
        b.load_micro_ops([MicroOp(n, n + 1, n + 2) for n in range(count)], sram_base=at)
        b.add(Gemm(uop_bgn=at, uop_end=at + count))
    rows = {"x_size": 3, "y_size": 3, "x_stride": 5, "x_pad_0": 1, "y_pad_0": 1}
    b.load_micro_ops([MicroOp(n, n, n) for n in range(15)], **rows)
    b.add(Gemm(uop_end=16))
    b.show()


def ends_of_the_buffers(b):
    b.fill()
    last = {memory: b.config.depth(memory) - 1 for memory in Memory}
    for memory in (Memory.INP, Memory.WGT, Memory.ACC):
        b.load(memory, 1, dram_base=30, sram_base=last[memory])
    dst = last[Memory.ACC]
    b.load_micro_ops([MicroOp(dst, last[Memory.INP], last[Memory.WGT])], sram_base=last[Memory.UOP])
    for shallower in (1, 2):  # Where the last entry would be, were the buffer smaller.
        b.load_micro_ops([MicroOp()], sram_base=last[Memory.UOP] >> shallower)
    b.add(Gemm(uop_bgn=last[Memory.UOP], uop_end=last[Memory.UOP] + 1))
    b.store(1, sram_base=dst)


def long_rows_across_pages(b):
    count = 9000 // b.config.element_bytes(Memory.ACC)
    b.load(Memory.ACC, count, y_size=4, x_stride=count + 1, dram_base=1)
    b.load_micro_ops([MicroOp()])
    b.each(AluOp.SHR, 3, 4 * count)
    b.store(1)
    b.store(4 * count)
    b.store(3, y_size=40, gap=2, sram_base=1)
    b.store(1, y_size=4 * count)


def empty_instructions(b):
    b.fill()
    b.load_micro_ops([MicroOp()])
    b.load(Memory.ACC, 0, x_pad_0=3, y_pad_1=2)
    b.load(Memory.ACC, 2, y_size=0, y_pad_0=1, sram_base=7)
    b.store(0)
    b.store(2, y_size=0)
    for empty in ({"iter_in": 0}, {"iter_out": 0}, {"uop_bgn": 1}, {"uop_bgn": 2}):
        b.add(Gemm(uop_end=1, **empty))
    b.show()


def load_of_what_was_stored(b):
    b.fill()
    b.load_micro_ops([MicroOp()])
    for _ in range(20):
        b.add(Gemm(uop_end=1))
        b.load(Memory.INP, 1, dram_base=b.store(1).dram_base)


def full_queue(b):
    b.fill()
    b.load_micro_ops([MicroOp()])
    b.add(Gemm(uop_end=1, iter_in=8000))
    for imm in range(900):
        b.each(AluOp.ADD, imm, 1)
    b.show()


def tokens_pile_up(b):
    b.fill()
    b.show()
    b.add(Gemm(uop_end=1, iter_in=8000))
    b.instructions += [replace(no_op(Queue.LOAD), push_next=True) for _ in range(250)]
    b.instructions += [replace(no_op(Queue.COMPUTE), pop_prev=True) for _ in range(250)]
    b.show()


def push_meets_pop(b):
    """Pushes and pops run at different paces, so some coincide; then a token must be waited for."""
    b.fill()
    b.load_micro_ops([MicroOp()])
    b.add(no_op(Queue.LOAD))
    b.instructions += [
        Load(memory_type=Memory.INP, x_size=1, y_pad_0=1 + at % 3, sram_base=SHOWN, push_next=True)
        for at in range(200)
    ]
    b.instructions += [Gemm(uop_end=1, iter_in=1 + at % 4, pop_prev=True) for at in range(200)]
    b.add(no_op(Queue.LOAD))
    b.load(Memory.INP, 1, dram_base=77, y_size=100, x_stride=1)
    b.add(Gemm(uop_end=1, iter_in=2, src_factor_in=99))
    b.show()


CASES = (
    gemm_loops,
    extreme_operands,
    one_entry_back_to_back,
    alu_operations,
    reset_leaves_the_output,
    padding,
    odd_micro_ops,
    ends_of_the_buffers,
    long_rows_across_pages,
    empty_instructions,
    load_of_what_was_stored,
    full_queue,
    tokens_pile_up,
    push_meets_pop,
)


def build(case, config):
    builder = Builder(config)
    case(builder)
    return builder.program(case.__name__)
