"""Random programs that go wherever the HLS design is unusual, and that show every accumulator.

They are ordered by tokens, stay in range and write whatever they read, so each has one outcome.
"""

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
    Unknown,
    no_op,
)
from harness.isa.program import POISON, Program

ENTRIES, WEIGHTS, UOPS = 48, 8, 24
PADS = ("y_pad_0", "y_pad_1", "x_pad_0", "x_pad_1")
WHOLE = {"uop_bgn": UOPS, "uop_end": UOPS + 1, "iter_in": ENTRIES, "dst_factor_in": 1}
PLANES = 5  # The out buffer as the body leaves it, and then each byte of the accumulators.


def random_program(config, seed, number, *, loops_only=False):
    """Its `expected` is no answer. With `loops_only`, reuse is all that HLS can get wrong."""
    maker = _Maker(config, np.random.default_rng([seed, number]), loops_only)
    steps = [*maker.prologue(), *maker.body(), *maker.epilogue()]
    code = config.encoding.encode(in_order(steps))
    dram = np.frombuffer(maker.data + code, np.uint8)
    start = maker.bases[Memory.OUT] * config.element_bytes(Memory.OUT)
    expected = dram[start : len(maker.data)]
    count = len(code) // 16
    return Program(f"hls-{seed}-{number}", config, dram, len(maker.data), count, start, expected)


def in_order(steps):
    """Compute hands each load and store a token, and waits to get it back."""
    ordered = []
    for step in steps:
        if step.queue is Queue.COMPUTE:
            ordered.append(step)
            continue
        toward, back = ("prev", "next") if step.queue is Queue.LOAD else ("next", "prev")
        ordered += [
            replace(no_op(Queue.COMPUTE), **{f"push_{toward}": True}),
            replace(step, **{f"pop_{back}": True, f"push_{back}": True}),
            replace(no_op(Queue.COMPUTE), **{f"pop_{toward}": True}),
        ]
    return [*ordered, Finish()]


class _Maker:
    def __init__(self, config, rng, loops_only):
        self.config, self.rng, self.loops_only = config, rng, loops_only
        lanes, spread = config.batch * config.block, self.pick(2, 4, 16)
        indices = rng.integers([spread, spread, 4], size=(2 * UOPS, 3)).tolist()
        micro_ops = [MicroOp(*each) for each in indices]
        micro_ops[UOPS] = MicroOp()
        sums = rng.integers(-(2**31), 2**31, (ENTRIES, lanes)) >> rng.integers(29, size=(1, lanes))
        blocks = {
            Memory.UOP: config.encoding.encode_micro_ops(micro_ops),
            Memory.INP: rng.bytes(ENTRIES * lanes),
            Memory.WGT: rng.bytes(2 * WEIGHTS * config.block**2),
            Memory.ACC: sums.astype("<i4").tobytes(),
            Memory.OUT: bytes([POISON]) * (PLANES + 1) * ENTRIES * lanes,
        }
        self.data, self.bases = b"", {}
        for memory, block in blocks.items():
            self.bases[memory] = len(self.data) // config.element_bytes(memory)
            self.data += block + bytes(-len(block) % config.alignment)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def prologue(self):
        sizes = {Memory.UOP: UOPS + 1, Memory.INP: ENTRIES, Memory.WGT: WEIGHTS}
        for memory, size in (sizes | {Memory.ACC: ENTRIES}).items():
            yield Load(memory_type=memory, dram_base=self.bases[memory], y_size=1, x_size=size)
        yield Alu(**WHOLE, alu_opcode=AluOp.ADD, use_imm=True)

    def body(self):
        kinds = [self.gemm, self.alu] * 4
        if not self.loops_only:
            kinds += [self.load] * 5 + [self.store, self.unknown]
        for _ in range(self.pick(1, 2, 4, 8, 12)):
            yield (step := self.pick(*kinds)())
            if isinstance(step, Load) and step.memory_type != Memory.ACC:
                yield self.gemm()  # Only a GEMM shows what the other buffers hold.

    def epilogue(self):
        for plane in range(PLANES):
            if plane or self.loops_only:
                yield Alu(**WHOLE, alu_opcode=AluOp.SHR, use_imm=True, imm=8 * (plane > 1))
            yield Store(
                dram_base=self.bases[Memory.OUT] + plane * ENTRIES, y_size=1, x_size=ENTRIES
            )

    def loop(self):
        begin = int(self.rng.integers(2, UOPS - 6))
        empty = not self.loops_only and self.rng.random() < 0.1
        counts = (0, 1, 3) if empty else (1, 1, 2, 3, 5)
        fields = {"uop_bgn": begin, "uop_end": begin + self.pick(*(-2, 0) * empty, 1, 1, 2, 3, 6)}
        for level in ("out", "in"):
            fields[f"iter_{level}"] = self.pick(*counts)
            for index in ("dst", "src"):
                fields[f"{index}_factor_{level}"] = int(self.rng.integers(5))
        return fields

    def gemm(self):
        weight_step = {f"wgt_factor_{self.pick('out', 'in')}": self.pick(0, 1)}
        return Gemm(**self.loop(), **weight_step, reset=self.rng.random() < 0.2)

    def alu(self):
        use_imm = self.pick(True, False)
        if self.loops_only:
            opcode = self.pick(AluOp.MIN, AluOp.MAX, AluOp.ADD, *[AluOp.SHR] * use_imm)
            imm = self.pick(0, 1) if opcode == AluOp.SHR else self.pick(0, 5)
            return Alu(**self.loop(), alu_opcode=opcode, use_imm=use_imm, imm=imm)
        highest = self.config.encoding.layouts["alu"]["alu_opcode"].mask
        opcode = int(self.rng.integers(self.pick(AluOp.MUL, highest + 1)))
        imm = int(self.rng.integers(*self.pick((-33, 34), (-(2**15), 2**15))))
        reset = self.rng.random() < 0.1
        return Alu(**self.loop(), alu_opcode=opcode, use_imm=use_imm, imm=imm, reset=reset)

    def transfer(self, most):
        """Padding and data together cover at most (`most` + 2) squared entries."""
        fields = {size: self.pick(0, *range(1, most + 1), most) for size in ("y_size", "x_size")}
        fields |= {pad: self.pick(0, 0, 1) for pad in PADS}
        return fields | {"x_stride": self.pick(0, 1, 3, 4)}

    def load(self):
        highest = self.config.encoding.layouts["mem"]["memory_type"].mask
        anything = int(self.rng.integers(highest + 1))
        memory = self.pick(Memory.ACC, Memory.INP, *[anything] * self.pick(0, 2))
        base = self.bases.get(memory, 0) + self.pick(0, 1, 3)
        fields = self.transfer(2 if memory in (Memory.WGT, Memory.UOP) else 3)
        return Load(memory_type=memory, dram_base=base, sram_base=self.pick(0, 1, 3, 8), **fields)

    def store(self):
        base = self.bases[Memory.OUT] + PLANES * ENTRIES + int(self.rng.integers(ENTRIES - 12))
        memory = self.pick(Memory.OUT, Memory.OUT, Memory.UOP, Memory.INP)
        fields = self.transfer(3)
        return Store(memory_type=memory, dram_base=base, sram_base=self.pick(0, 2, 5), **fields)

    def unknown(self):
        return Unknown(opcode=self.pick(5, 6, 7))
