"""Which shifts by amounts from memory are known to mean the same on every design."""

import numpy as np

from harness.isa.check import entries
from harness.isa.check.entries import Entries
from harness.isa.check.footprints import Footprints, padded_shape
from harness.isa.dialects import Dialect
from harness.isa.instructions import Alu, AluOp, Load, Memory, Store

_PORTABLE = Dialect.HLS.traits.shifts_from_memory


def portable_shifts(footprints: Footprints) -> set[int]:
    """The SHR instructions whose amounts were loaded, all in range, and not changed since."""
    instructions = footprints.listing.instructions
    shifts = {
        index: each
        for index, each in enumerate(instructions)
        if isinstance(each, Alu) and each.alu_opcode == AluOp.SHR and not each.use_imm
    }
    if not shifts:
        return set()
    unchanged = _below_every_store(footprints)
    found, in_range = set(), 0
    for index, instruction in enumerate(instructions):
        written = footprints.writes[index].get(Memory.ACC, 0)
        in_range &= ~written
        if isinstance(instruction, Load) and instruction.memory_type == Memory.ACC and written:
            in_range |= _loaded_in_range(instruction, unchanged)
        elif (shift := shifts.get(index)) and written:
            amounts = entries.of(op.src for op in footprints.micro_ops(index))
            amounts = entries.stepped(amounts, shift.iter_in, shift.src_factor_in)
            amounts = entries.stepped(amounts, shift.iter_out, shift.src_factor_out)
            if not amounts & ~in_range:
                found.add(index)
    return found


def _below_every_store(footprints: Footprints) -> np.typing.NDArray[np.int32]:
    """Memory as accumulator entries, up to the first byte that the program may change."""
    program, instructions = footprints.listing.program, footprints.listing.instructions
    size, out_size = map(program.config.element_bytes, (Memory.ACC, Memory.OUT))
    stored = [s.dram_base * out_size for s in instructions if isinstance(s, Store) and s.x_size]
    end = min([len(program.dram), *stored]) // size * size
    return program.dram[:end].view("<i4").reshape(-1, size // 4)


def _loaded_in_range(load: Load, memory: np.typing.NDArray[np.int32]) -> Entries:
    if padded_shape(load) != (load.y_size, load.x_size):
        return 0  # Designs differ in whether they pad.
    found = 0
    for row in range(load.y_size):
        values = memory[load.dram_base + row * load.x_stride :][: load.x_size]
        fits = ((values >= _PORTABLE.start) & (values < _PORTABLE.stop)).all(axis=1)
        found |= entries.of(np.flatnonzero(fits).tolist()) << load.sram_base + row * load.x_size
    return found
