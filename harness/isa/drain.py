"""Instructions that empty the token queues, so that one run cannot help or harm the next."""

from collections.abc import Mapping
from dataclasses import replace

from harness.isa.instructions import Finish, Instruction, Queue, no_op
from harness.isa.survey import Link


def drain_instructions(tokens: Mapping[Link, int]) -> list[Instruction]:
    instructions: list[Instruction] = []
    for (source, queue), count in tokens.items():
        pop = replace(no_op(queue), pop_prev=source < queue, pop_next=source > queue)
        instructions += [pop] * max(count, 0)
    # FINISH waits for both other queues, or the run could end before they have popped.
    return [
        *instructions,
        replace(no_op(Queue.LOAD), push_next=True),
        replace(no_op(Queue.STORE), push_prev=True),
        replace(no_op(Queue.COMPUTE), pop_prev=True, pop_next=True),
        Finish(),
    ]
