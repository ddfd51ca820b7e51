"""A program's memory afterwards, in NumPy, with each habit of the HLS design to be switched off."""

import numpy as np

from harness.isa.instructions import Alu, AluOp, Gemm, Load, Memory, Store


def memory_after(program, *, delay=2, padded=(Memory.INP,)):
    """Runs in program order. An accumulator's write arrives `delay` micro-ops late."""
    machine = _Machine(program, delay, padded)
    for step in program.instructions():
        if isinstance(step, Load) and step.memory_type in machine.buffers:
            machine.load(step)
        elif isinstance(step, Store):
            machine.store(step)
        elif isinstance(step, Gemm | Alu):
            machine.loop(step)
    return machine.dram


class _Machine:
    def __init__(self, program, delay, padded):
        self.config, self.dram = program.config, program.dram.copy()
        self.delay, self.padded = delay, padded
        batch, block = self.config.batch, self.config.block
        self.buffers = {
            Memory.UOP: np.zeros((64, 1), "<u4"),
            Memory.INP: np.zeros((64, batch, block), np.int8),
            Memory.WGT: np.zeros((64, block, block), np.int8),
            Memory.ACC: np.zeros((64, batch, block), "<i4"),
        }
        self.out, self.alu_result = np.zeros((64, batch, block), np.int8), 0

    def rows(self, step, memory, count):
        size = self.config.element_bytes(memory)
        for row in range(count):
            yield self.dram[(step.dram_base + row * step.x_stride) * size :][: step.x_size * size]

    def load(self, step):
        memory = step.memory_type
        buffer, count = self.buffers[memory], 1 if memory == Memory.UOP else step.y_size
        rows = b"".join(row.tobytes() for row in self.rows(step, memory, count))
        tile = np.frombuffer(rows, buffer.dtype).reshape(count, step.x_size, buffer[0].size)
        if memory in self.padded:
            tile = np.pad(
                tile, [(step.y_pad_0, step.y_pad_1), (step.x_pad_0, step.x_pad_1), (0, 0)]
            )
        tile = tile.reshape(-1, *buffer.shape[1:])
        buffer[step.sram_base :][: len(tile)] = tile

    def store(self, step):
        for number, row in enumerate(self.rows(step, Memory.OUT, step.y_size)):
            entries = self.out[step.sram_base + number * step.x_size :][: step.x_size]
            row[:] = entries.view(np.uint8).ravel()

    def loop(self, step):
        acc, pending = self.buffers[Memory.ACC], []
        words = self.buffers[Memory.UOP][step.uop_bgn : step.uop_end, 0].tolist()
        for y, x, place in np.ndindex(step.iter_out, step.iter_in, len(words)):
            op = self.config.encoding.decode_micro_op(words[place])
            dst = op.dst + y * step.dst_factor_out + x * step.dst_factor_in
            src = op.src + y * step.src_factor_out + x * step.src_factor_in
            if isinstance(step, Gemm):
                wgt = op.wgt + y * step.wgt_factor_out + x * step.wgt_factor_in
                inputs, weights = self.buffers[Memory.INP][src], self.buffers[Memory.WGT][wgt]
                result = acc[dst] + inputs.astype(np.int32) @ weights.T
                self.out[dst], result = result, result * (not step.reset)
            elif step.alu_opcode < AluOp.MUL:
                operand = np.int32(step.imm) if step.use_imm else acc[src]
                self.out[dst] = self.alu_result = result = _alu(step.alu_opcode, acc[dst], operand)
            else:
                self.out[dst], result = self.alu_result, acc[dst].copy()
            pending.append((dst, result))
            if len(pending) > self.delay:
                entry, acc[entry] = pending.pop(0)
        for entry, result in pending:
            acc[entry] = result


def _alu(opcode, a, b):
    if opcode != AluOp.SHR:
        return (np.minimum, np.maximum, np.add)[opcode](a, b)
    amount = (b & 15) - (b & 16)
    return a >> np.maximum(amount, 0) << np.maximum(-amount, 0)
