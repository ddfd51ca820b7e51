"""A small program that any VTA gets right, to try a user's library before the real work."""

import numpy as np

from harness.isa.config import Config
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

_SHIFT = 3


def known_answer(config: Config, seed: int = 0) -> Program:
    """One GEMM on a loaded accumulator, a shift and a store, all from the portable subset."""
    random = np.random.default_rng(seed)
    inputs = random.integers(-128, 128, (config.batch, config.block), np.int8)
    weights = random.integers(-128, 128, (config.block, config.block), np.int8)
    bias = random.integers(-1 << 16, 1 << 16, (config.batch, config.block), np.int32)
    answer = (bias + inputs.astype(np.int32) @ weights.T.astype(np.int32)) >> _SHIFT
    expected = answer.astype(np.uint8).ravel()
    blocks = {
        Memory.UOP: config.encoding.encode_micro_ops([MicroOp(), MicroOp()]),
        Memory.INP: inputs.tobytes(),
        Memory.WGT: weights.tobytes(),
        Memory.ACC: bias.astype("<i4").tobytes(),
        Memory.OUT: bytes([POISON]) * len(expected),
    }
    slot = max(config.alignment, 256)
    address = {memory: slot * index for index, memory in enumerate(blocks)}

    def load(memory: Memory, count: int = 1, push_next: bool = False) -> Load:
        base = address[memory] // config.element_bytes(memory)
        return Load(
            memory_type=memory,
            dram_base=base,
            y_size=1,
            x_size=count,
            x_stride=count,
            push_next=push_next,
        )

    out_base = address[Memory.OUT] // config.element_bytes(Memory.OUT)
    await_store = no_op(Queue.COMPUTE)
    await_store.pop_next = True
    instructions = [
        load(Memory.UOP, 2),
        load(Memory.ACC),
        load(Memory.INP),
        load(Memory.WGT, push_next=True),
        Gemm(uop_end=1, pop_prev=True),
        Alu(uop_end=1, alu_opcode=AluOp.SHR, use_imm=True, imm=_SHIFT, push_next=True),
        Store(dram_base=out_base, y_size=1, x_size=1, x_stride=1, pop_prev=True, push_prev=True),
        await_store,
        Finish(),
    ]
    image = b"".join(block.ljust(slot, b"\0") for block in blocks.values())
    return Program(
        name="known-answer",
        config=config,
        dram=np.frombuffer(image + config.encoding.encode(instructions), np.uint8),
        insn_addr=len(image),
        insn_count=len(instructions),
        out_addr=address[Memory.OUT],
        expected=expected,
    )
