"""Small programs from the portable subset, each with its right answer."""

import numpy as np

from harness.isa.config import Config
from harness.isa.instructions import Finish, Gemm, Load, Memory, MicroOp, Queue, Store, no_op
from harness.isa.program import POISON, Program

_MAX_ENTRIES = 1024


def echo(config: Config, seed: int) -> Program:
    """Multiply random bytes by the identity, so that each passes through the FPGA unchanged."""
    entries = min(_MAX_ENTRIES, config.depth(Memory.INP), config.depth(Memory.ACC))
    size = entries * config.element_bytes(Memory.INP)
    sent = np.random.default_rng(seed).integers(0, 256, size, np.uint8)
    blocks = {
        Memory.UOP: config.encoding.encode_micro_ops([MicroOp(), MicroOp()]),
        Memory.ACC: bytes(entries * config.element_bytes(Memory.ACC)),
        Memory.WGT: np.eye(config.block, dtype=np.int8).tobytes(),
        Memory.INP: sent.tobytes(),
        Memory.OUT: bytes([POISON]) * size,
    }
    image, address, transfers = b"", {}, {}
    for memory, block in blocks.items():
        address[memory], element = len(image), config.element_bytes(memory)
        transfer = Store() if memory is Memory.OUT else Load(memory_type=memory)
        transfer.dram_base, transfer.y_size = len(image) // element, 1
        transfer.x_size = transfer.x_stride = len(block) // element
        transfers[memory] = transfer
        image += block + bytes(-len(block) % config.alignment)
    *loads, store = transfers.values()
    loads[-1].push_next = store.pop_prev = store.push_prev = True
    gemm = Gemm(uop_end=1, iter_in=entries, dst_factor_in=1, src_factor_in=1)
    gemm.pop_prev = gemm.push_next = True
    await_store = no_op(Queue.COMPUTE)
    await_store.pop_next = True
    instructions = [*loads, gemm, store, await_store, Finish()]
    image += bytes(-len(image) % 256)
    return Program(
        name="echo",
        config=config,
        dram=np.frombuffer(image + config.encoding.encode(instructions), np.uint8),
        insn_addr=len(image),
        insn_count=len(instructions),
        out_addr=address[Memory.OUT],
        expected=sent,
    )
