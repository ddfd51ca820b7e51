"""A slow, strict model of VTA that holds planned programs to every rule of portability."""

import numpy as np

from harness.isa.instructions import Alu, AluOp, Finish, Gemm, Load, Memory, Queue, Store

_ALU = {
    AluOp.MIN: np.minimum,
    AluOp.MAX: np.maximum,
    AluOp.ADD: np.add,
    AluOp.SHR: np.right_shift,
}
QUEUE_DEPTH = 512
MAX_TOKENS = 255


class Machine:
    """Runs the first queue of `priority` that can move, so that a missing token shows."""

    def __init__(self, program, priority):
        self.config = config = program.config
        self.fields = config.encoding.layouts["uop"]
        self.dram = program.dram.copy()
        self.gemm_micro_ops = 0
        self.program, self.priority = program, priority
        row, square = (config.batch, config.block), (config.block, config.block)
        noise = np.random.default_rng(0)
        self.buffers = {
            memory: noise.integers(1, 100, (min(config.depth(memory), most), *shape)).astype(kind)
            for memory, most, shape, kind in (
                (Memory.UOP, 2048, (), "<u4"),
                (Memory.INP, 1 << 16, row, "i1"),
                (Memory.WGT, 1 << 16, square, "i1"),
                (Memory.ACC, 1 << 16, row, "<i4"),
                (Memory.OUT, 1 << 16, row, "i1"),
            )
        }

    def run(self):
        pending = self.program.instructions()[::-1]
        queues = {queue: [] for queue in Queue}
        tokens = dict.fromkeys([(0, 1), (1, 0), (1, 2), (2, 1)], 0)
        while True:
            while pending and len(queues[pending[-1].queue]) < QUEUE_DEPTH:
                queues[pending[-1].queue].append(pending.pop())
            heads = [queues[queue][0] for queue in self.priority if queues[queue]]
            ready = [head for head in heads if all(tokens[edge] for edge in _pops(head))]
            assert ready, "deadlock"
            instruction = queues[ready[0].queue].pop(0)
            for edge in _pops(instruction):
                tokens[edge] -= 1
            if isinstance(instruction, Finish):
                assert not pending and not any(queues.values()) and not any(tokens.values())
                return self
            {Load: self._load, Store: self._store, Gemm: self._gemm, Alu: self._alu}[
                type(instruction)
            ](instruction)
            for edge in _pushes(instruction):
                tokens[edge] += 1
                assert tokens[edge] <= MAX_TOKENS

    def _elements(self, transfer, memory):
        buffer = self.buffers[memory]
        assert transfer.x_size and transfer.y_size
        usable = len(self.dram) // buffer[0].nbytes * buffer[0].nbytes
        elements = self.dram[:usable].view(buffer.dtype).reshape(-1, *buffer.shape[1:])
        rows = transfer.dram_base + np.arange(transfer.y_size) * transfer.x_stride
        return buffer, elements, rows[:, None] + np.arange(transfer.x_size)

    def _load(self, load):
        buffer, elements, where = self._elements(load, load.memory_type)
        pads = [(load.y_pad_0, load.y_pad_1), (load.x_pad_0, load.x_pad_1)]
        padded = any(map(any, pads))
        assert load.memory_type == Memory.INP or not padded
        if load.memory_type == Memory.UOP:
            assert load.y_size == 1
            assert load.x_size % 2 == load.dram_base % 2 == load.sram_base % 2 == 0
        block = elements[where]
        if padded:
            block = np.pad(block, [*pads, (0, 0), (0, 0)])
        block = block.reshape(-1, *buffer.shape[1:])
        buffer[load.sram_base + np.arange(len(block))] = block

    def _store(self, store):
        buffer, elements, where = self._elements(store, Memory.OUT)
        entries = store.sram_base + np.arange(where.size)
        assert (buffer[entries] == self.buffers[Memory.ACC][entries].astype("i1")).all()
        elements[where.ravel()] = buffer[entries]

    def _indices(self, loop):
        assert loop.uop_bgn < loop.uop_end <= len(self.buffers[Memory.UOP])
        words = self.buffers[Memory.UOP][loop.uop_bgn : loop.uop_end].astype(np.int64)
        outer, inner = np.arange(loop.iter_out)[:, None, None], np.arange(loop.iter_in)[:, None]
        dst, src, wgt = (
            (
                (words >> field.offset & field.mask)
                + outer * getattr(loop, f"{name}_factor_out", 0)
                + inner * getattr(loop, f"{name}_factor_in", 0)
            ).ravel()
            for name, field in self.fields.items()
        )
        assert (dst[1:] != dst[:-1]).all() and (dst[2:] != dst[:-2]).all(), "writes too close"
        return dst, src, wgt

    def _gemm(self, gemm):
        dst, src, wgt = self._indices(gemm)
        acc = self.buffers[Memory.ACC]
        if gemm.reset:
            acc[dst], self.buffers[Memory.OUT][dst] = 0, -1
            return
        inputs = self.buffers[Memory.INP][src].astype(np.int32)
        np.add.at(acc, dst, inputs @ self.buffers[Memory.WGT][wgt].swapaxes(1, 2))
        self.buffers[Memory.OUT][dst] = acc[dst]
        self.gemm_micro_ops += len(dst)

    def _alu(self, alu):
        dst, src, _ = self._indices(alu)
        acc = self.buffers[Memory.ACC]
        assert len(set(dst)) == len(dst)
        assert (src == dst).all() if alu.use_imm else not set(src) & set(dst)
        acc[dst] = _ALU[alu.alu_opcode](acc[dst], alu.imm if alu.use_imm else acc[src])
        self.buffers[Memory.OUT][dst] = acc[dst]


def _pops(instruction):
    at = int(instruction.queue)
    return [(at - 1, at)] * instruction.pop_prev + [(at + 1, at)] * instruction.pop_next


def _pushes(instruction):
    at = int(instruction.queue)
    return [(at, at - 1)] * instruction.push_prev + [(at, at + 1)] * instruction.push_next


def assert_right(program):
    """Run with the loads and stores as early as the tokens allow, then as late."""
    wanted = program.dram.copy()
    wanted[program.output_span] = program.expected
    for priority in (
        (Queue.LOAD, Queue.STORE, Queue.COMPUTE),
        (Queue.COMPUTE, Queue.LOAD, Queue.STORE),
    ):
        machine = Machine(program, priority).run()
        assert np.array_equal(machine.dram, wanted)
    return machine
