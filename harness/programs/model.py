"""A plain reference model of VTA, one micro-op at a time. It shares no code with fsim."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.core.errors import InputError
from harness.isa.dialects import Dialect
from harness.isa.instructions import (
    Alu,
    AluOp,
    Gemm,
    Instruction,
    Load,
    Loop,
    Memory,
    MicroOp,
    Queue,
    Store,
)
from harness.isa.operations import AluOperation, Lanes
from harness.isa.program import Bytes, Program

_ANY_SHIFT = Dialect.SIM.traits.shifts_from_memory
_DTYPES: dict[int, str] = {Memory.UOP: "<u4", Memory.ACC: "<i4"}


def run_model(
    program: Program, operations: Sequence[AluOperation] = (), shifts: range = _ANY_SHIFT
) -> Bytes:
    """Memory after a program that passes `check`. `shifts` bounds amounts read from memory."""
    model = Model(program, operations, shifts)
    for instruction in in_token_order(program.instructions()):
        model.execute(instruction)
    return model.memory


def in_token_order(
    instructions: list[Instruction], priority: Sequence[Queue] = tuple(Queue)
) -> Iterator[Instruction]:
    """At each step, the next instruction of the first queue in `priority` that can move."""
    queues = {here: deque(each for each in instructions if each.queue is here) for here in priority}
    tokens = Counter[tuple[int, int]]()
    while True:
        for here, queue in queues.items():
            sides = [(here - 1, queue[0].pop_prev), (here + 1, queue[0].pop_next)] if queue else []
            pops = [(there, here) for there, wanted in sides if wanted and 0 <= there <= 2]
            if queue and all(tokens[link] for link in pops):
                tokens.subtract(pops)
                tokens[here, here - 1] += queue[0].push_prev
                tokens[here, here + 1] += queue[0].push_next
                yield queue.popleft()
                break
        else:
            return


class Model:
    def __init__(
        self, program: Program, operations: Sequence[AluOperation] = (), shifts: range = _ANY_SHIFT
    ) -> None:
        self.memory = program.dram.copy()
        self._config = config = program.config
        self._shifts = shifts
        row = (config.batch, config.block)
        shapes = {Memory.UOP: (), Memory.INP: row, Memory.WGT: (config.block,) * 2, Memory.ACC: row}
        self.buffers: dict[int, NDArray[Any]] = {
            memory: np.zeros((config.depth(memory), *shape), _DTYPES.get(memory, "i1"))
            for memory, shape in shapes.items()
        }
        self._functions: dict[int, Callable[[Lanes, Lanes], Lanes]] = {
            AluOp.MIN: np.minimum,
            AluOp.MAX: np.maximum,
            AluOp.ADD: np.add,
            AluOp.SHR: _shift,
            AluOp.MUL: np.multiply,
            **{operation.opcode: operation.apply for operation in operations},
        }

    def execute(self, instruction: Instruction) -> None:
        if isinstance(instruction, Load) and instruction.x_size:
            self._load(instruction)
        elif isinstance(instruction, Store) and instruction.x_size:
            self._store(instruction)
        elif isinstance(instruction, Gemm):
            self._gemm(instruction)
        elif isinstance(instruction, Alu):
            self._alu(instruction)

    def _row(self, memory: int, first: int, count: int) -> Bytes:
        size = self._config.element_bytes(memory)
        return self.memory[first * size : (first + count) * size]

    def _load(self, load: Load) -> None:
        buffer = self.buffers.get(load.memory_type, self.buffers[Memory.ACC])
        width = load.x_pad_0 + load.x_size + load.x_pad_1
        height = load.y_pad_0 + load.y_size + load.y_pad_1
        buffer[load.sram_base : load.sram_base + width * height] = 0
        for y in range(load.y_size):
            data = self._row(load.memory_type, load.dram_base + y * load.x_stride, load.x_size)
            values = data.view(_DTYPES.get(load.memory_type, "i1"))
            first = load.sram_base + (load.y_pad_0 + y) * width + load.x_pad_0
            buffer[first : first + load.x_size] = values.reshape(-1, *buffer.shape[1:])

    def _store(self, store: Store) -> None:
        for y in range(store.y_size):
            values = self.buffers[Memory.ACC][store.sram_base + y * store.x_size :][: store.x_size]
            row = self._row(Memory.OUT, store.dram_base + y * store.x_stride, store.x_size)
            row[:] = values.astype(np.uint8).ravel()

    def _gemm(self, gemm: Gemm) -> None:
        acc, inp, wgt = (self.buffers[each] for each in (Memory.ACC, Memory.INP, Memory.WGT))
        for dst, src, weight in self.micro_ops(gemm, gemm.wgt_factor_out, gemm.wgt_factor_in):
            if gemm.reset:
                acc[dst] = 0
            else:
                acc[dst] += inp[src].astype(np.int32) @ wgt[weight].astype(np.int32).T

    def _alu(self, alu: Alu) -> None:
        acc, function = self.buffers[Memory.ACC], self._functions[alu.alu_opcode]
        immediate = np.full_like(acc[0], alu.imm)
        shifts_by_data = alu.alu_opcode == AluOp.SHR and not alu.use_imm
        for dst, src, _ in self.micro_ops(alu, 0, 0):
            operand = immediate if alu.use_imm else acc[src]
            if shifts_by_data and not np.isin(operand, self._shifts).all():
                raise InputError(
                    f"ACC entry {src} holds shift amounts on which devices do not agree",
                    f"shift by {self._shifts[0]} to {self._shifts[-1]}",
                )
            acc[dst] = function(acc[dst], operand)

    def micro_ops(self, loop: Loop, wgt_out: int, wgt_in: int) -> Iterator[MicroOp]:
        encoded = self.buffers[Memory.UOP][loop.uop_bgn : loop.uop_end].tolist()
        body = [self._config.encoding.decode_micro_op(bits) for bits in encoded]
        for outer in range(loop.iter_out):
            for inner in range(loop.iter_in):
                for op in body:
                    yield MicroOp(
                        op.dst + outer * loop.dst_factor_out + inner * loop.dst_factor_in,
                        op.src + outer * loop.src_factor_out + inner * loop.src_factor_in,
                        op.wgt + outer * wgt_out + inner * wgt_in,
                    )


def _shift(value: Lanes, amount: Lanes) -> Lanes:
    return np.where(amount < 0, value << np.abs(amount), value >> np.abs(amount))
