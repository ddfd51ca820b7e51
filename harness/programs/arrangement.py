"""Write a program's instructions another way, which keeps the order that its tokens give.

Compilers differ in where they put a token and in how they interleave the three queues, and a design
must not depend on either.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from harness.isa.instructions import Instruction, Memory, Queue, no_op
from harness.programs.tokens import without_tokens

_OTHER_BUFFER = {Queue.LOAD: Memory.WGT, Queue.COMPUTE: Memory.ACC}


@dataclass(frozen=True)
class Arrangement:
    carried: float = 0
    """The share of the tokens that move to a no-op, before a pop or after a push."""
    lags: tuple[int, ...] = (0, 0, 0)
    """How many places later each queue's instructions come, even if that is behind FINISH.

    Lags well below the depth of a queue cannot make fetch wait for something that is behind it.
    """

    def applied_to(self, instructions: Sequence[Instruction]) -> list[Instruction]:
        if self.carried:
            instructions = [part for each in instructions for part in self._with_carriers(each)]
        ordered = sorted(enumerate(instructions), key=lambda at: at[0] + self.lags[at[1].queue])
        return [instruction for _, instruction in ordered]

    def _with_carriers(self, instruction: Instruction) -> Iterator[Instruction]:
        """Choose the tokens that move by the instruction's fields, which shrinking leaves alone."""
        sides = ("pop_prev", "pop_next"), ("push_prev", "push_next")
        if not any(getattr(instruction, flag) for flags in sides for flag in flags):
            yield instruction
            return
        lots = iter(hashlib.sha1(repr(without_tokens(instruction)).encode()).digest())
        queue, carriers = instruction.queue, []
        for flags in sides:
            drawn = [flag for flag in flags if next(lots) < 256 * self.carried]
            moved = [flag for flag in drawn if getattr(instruction, flag)]
            instruction, carrier = replace(instruction), no_op(queue)
            if next(lots) % 2:
                carrier.memory_type = _OTHER_BUFFER.get(queue, carrier.memory_type)
            for flag in moved:
                setattr(instruction, flag, False)
                setattr(carrier, flag, True)
            carriers.append([carrier] if moved else [])
        yield from (*carriers[0], instruction, *carriers[1])


PLAIN = Arrangement()
