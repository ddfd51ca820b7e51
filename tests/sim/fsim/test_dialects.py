"""Each way in which the three implementations differ. An expectation is (sim, hls, chisel)."""

import numpy as np
import pytest

from harness.isa.config import Config
from harness.isa.instructions import (
    Alu,
    AluOp,
    Finish,
    Gemm,
    Load,
    Memory,
    MicroOp,
    Store,
    Unknown,
)
from tests.sim.fsim.device import DIALECTS, KERNELS, Device, load, then_store

JUNK = 0x5B
REFUSED = "unknown-operation"
# Where each kind of data lies, in its own elements.
SUMS, INPUTS, WEIGHTS, NARROW, OUTPUT = 4, 64, 8, 256, 512
ACC_VALUES = (0x12345, -0x23467, 3)
UOPS = [MicroOp(0, 0, 0), MicroOp(1, 1, 0), MicroOp(0, 2, 0)]
PRELUDE = [
    load(Memory.UOP, 0, len(UOPS)),
    load(Memory.ACC, SUMS, len(ACC_VALUES)),
    load(Memory.INP, INPUTS),
    load(Memory.WGT, WEIGHTS, push_next=True),
    Load(pop_prev=True),
]


def alu(op, imm, uop=0, use_imm=True):
    return Alu(uop_bgn=uop, uop_end=uop + 1, alu_opcode=op, use_imm=use_imm, imm=imm)


def add_one(**loops):
    return Alu(uop_end=1, alu_opcode=AluOp.ADD, use_imm=True, imm=1, **loops)


def byte(value):
    return value & 0xFF


def case(name, instructions, expected, **store):
    return pytest.param(instructions, store, expected, id=name)


KEEP = alu(AluOp.ADD, 0)
RESET = Gemm(reset=True, uop_end=1)
PRODUCT = 16 * 2 * 3
SECOND = byte(ACC_VALUES[1])
CASES = [
    case("gemm", [Gemm(uop_end=1)], [0x45 + PRODUCT] * 3),
    case("store-reads-acc-or-out", [], [0x45, JUNK, JUNK]),
    case("store-type", [KEEP], [REFUSED, 0x45, 0x45], memory_type=Memory.INP),
    case("store-padding", [KEEP], [REFUSED, 0x45, 0x45], x_pad_0=1),
    case("reset", [KEEP, RESET], [0, 0x45 + PRODUCT, 0x45]),
    case("reset-twice", [KEEP, RESET, RESET], [0, PRODUCT, 0x45]),
    case("reset-clears-acc", [RESET, KEEP], [0, 0, 0]),
    case("shift-right", [alu(AluOp.SHR, 4)], [0x34] * 3),
    case("shift-left", [alu(AluOp.SHR, -4)], [0x50] * 3),
    case("shift-16", [alu(AluOp.SHR, 16)], [1, 0, 1]),
    case("shift-28", [alu(AluOp.SHR, 28)], [0, 0x50, 0]),
    case("shift-36", [alu(AluOp.SHR, 36)], [0, 0x34, 0x34]),
    case("shift-minus-28", [alu(AluOp.SHR, -28)], [0, 0x34, 0]),
    case("shift-minus-36", [alu(AluOp.SHR, -36)], [0, 0x50, 0x50]),
    case("shift-keeps-sign", [alu(AluOp.SHR, 47, 1)], [0xFF, 0xFB, 0xFB], sram_base=1),
    case("shift-by-tensor", [alu(AluOp.SHR, 0, 2, False)], [0x68] * 3),
    case("tensor-shift-with-negative-imm", [alu(AluOp.SHR, -1, 2, False)], [0x68, 0x68, 0]),
    case("mul", [KEEP, alu(AluOp.MUL, 2)], [0x8A, 0x45, REFUSED]),
    case("mul-first", [alu(AluOp.MUL, 2)], [0x8A, JUNK, REFUSED]),
    case(
        "mul-repeats-the-alus-last-result",
        [alu(AluOp.ADD, 1, 1), Gemm(uop_end=1), alu(AluOp.MUL, 1)],
        [0x45 + PRODUCT, SECOND + 1, REFUSED],
    ),
    case(
        "gemm-reuse-at-1",
        [Gemm(uop_end=1, iter_in=2)],
        [byte(0x45 + 2 * PRODUCT), 0x45 + PRODUCT, byte(0x45 + 2 * PRODUCT)],
    ),
    case("alu-reuse-at-1", [add_one(iter_out=7)], [0x4C, 0x48, 0x4C]),
    case("alu-reuse-at-2", [add_one(iter_out=2, iter_in=2, dst_factor_in=1)], [0x47, 0x46, 0x47]),
    case("alu-reuse-at-3", [add_one(iter_out=2, iter_in=3, dst_factor_in=1)], [0x47] * 3),
    case("reuse-by-the-next-instruction", [add_one(), add_one()], [0x47] * 3),
    case(
        "reset-reuse",
        [KEEP, Gemm(reset=True, uop_end=1, iter_in=2)],
        [0, 0x45 + PRODUCT, 0x45],
    ),
    case("mul-leaves-acc", [alu(AluOp.MUL, 2), KEEP], [0x8A, 0x45, REFUSED]),
    case("alu-7", [alu(7, 2), KEEP], [REFUSED, 0x45, REFUSED]),
    case("opcode-6", [Unknown(opcode=6), KEEP], [REFUSED, 0x45, REFUSED]),
    case("load-type-7", [load(7, 0), KEEP], [REFUSED, 0x45, REFUSED]),
    case("empty-load-type-7", [load(7, 0, 0), KEEP], [0x45, 0x45, REFUSED]),
    case(
        "acc-8bit-sign-extends",
        [load(Memory.ACC_8BIT, NARROW), alu(AluOp.SHR, 8)],
        [0xFF, 0x23, REFUSED],
    ),
    case("acc-padding", [load(Memory.ACC, SUMS + 1, x_pad_0=1), KEEP], [0, SECOND, 0]),
    case("acc-padding-with-no-columns", [load(Memory.ACC, SUMS, 0, x_pad_1=1), KEEP], [0x45] * 3),
    case(
        "inp-padding",
        [load(Memory.INP, INPUTS, y_pad_0=1), Gemm(uop_end=1)],
        [0x45] * 3,
    ),
    case(
        "inp-padding-with-no-columns",
        [load(Memory.INP, INPUTS, 0, x_pad_1=1), Gemm(uop_end=1)],
        [0x45 + PRODUCT, 0x45, 0x45 + PRODUCT],
    ),
    case(
        "wgt-padding",
        [load(Memory.WGT, WEIGHTS, x_pad_0=1), Gemm(uop_end=1)],
        [0x45, 0x45 + PRODUCT, 0x45],
    ),
    case(
        "uop-padding",
        [KEEP, load(Memory.UOP, 1, x_pad_0=1), alu(AluOp.ADD, 1)],
        [0x46, 0x45, 0x46],
    ),
    case(
        "uop-rows",
        [KEEP, load(Memory.UOP, 0, y_size=2, x_stride=0), alu(AluOp.ADD, 1, 1)],
        [0x46, 0x45, 0x46],
    ),
    case(
        "unused-alu-source",
        [Alu(uop_end=1, iter_in=3, src_factor_in=2047, alu_opcode=AluOp.ADD, use_imm=True, imm=1)],
        ["out-of-range", 0x46, 0x48],
    ),
    case(
        "token-from-no-queue",
        [Load(memory_type=Memory.INP, pop_prev=True), KEEP],
        [REFUSED, 0x45, 0x45],
    ),
]


def outcome(dialect, instructions, store, kernels="auto"):
    with Device(Config(), dialect, kernels=kernels) as device:
        device.put(Memory.UOP, 0, UOPS)
        device.put(Memory.ACC, SUMS, np.repeat(ACC_VALUES, 16))
        device.put(Memory.INP, INPUTS, [2] * 16)
        device.put(Memory.WGT, WEIGHTS, [3] * 256)
        device.put(Memory.ACC_8BIT, NARROW, [-5] * 16)
        if fault := device.run(then_store(*PRELUDE, *instructions, dram_base=OUTPUT, **store)):
            return fault["kind"]
        (value,) = set(device.memory[OUTPUT * 16 :][:16].tolist())
        return value


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize(("instructions", "store", "expected"), CASES)
def test_dialects(instructions, store, expected, kernels):
    assert [outcome(dialect, instructions, store, kernels) for dialect in DIALECTS] == expected


def test_the_hls_builds_differ_in_accumulator_padding_alone():
    found = {case.id: outcome("hls-padded", *case.values[:2]) for case in CASES}
    changed = {case.id: found[case.id] for case in CASES if found[case.id] != case.values[2][1]}
    assert changed == {"acc-padding": 0, "acc-padding-with-no-columns": 0}


def outcomes(instructions):
    faults = []
    for dialect in DIALECTS:
        with Device(Config(), dialect) as device:
            faults.append(device.run(instructions))
    return faults


def test_a_full_instruction_queue_stalls_fetch():
    def program(waiting):
        behind = [Load()] * (waiting - 1)
        return [
            Load(pop_prev=True),
            *behind,
            Load(memory_type=Memory.INP, push_next=True),
            Finish(),
        ]

    assert outcomes(program(512)) == [None] * 3
    sim, *hardware = outcomes(program(513))
    assert sim is None
    for fault in hardware:
        assert fault["kind"] == "deadlock"
        assert "instruction 512 (LOAD UOP) cannot be fetched" in fault["message"]


def test_hls_blocks_on_a_full_token_queue():
    assert outcomes([*[Load(push_next=True)] * 1024, Finish()]) == [None] * 3
    sim, hls, chisel = outcomes([*[Load(push_next=True)] * 1025, Finish()])
    assert sim is chisel is None
    assert hls["instruction"] == 1024
    assert "waits to push a token to store, which already has 1024" in hls["message"]


def test_chisel_loses_tokens_past_255():
    def program(count):
        return [*[Store(push_prev=True)] * count, *[Load(pop_next=True)] * count, Finish()]

    assert outcomes(program(255)) == [None] * 3
    sim, hls, chisel = outcomes(program(256))
    assert sim is hls is None
    assert chisel["instruction"] == 511
    assert "lost 1 token" in chisel["message"]
