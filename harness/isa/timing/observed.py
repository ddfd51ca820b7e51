"""A timeline from what a design's debug pins showed, in place of the cost model's."""

from dataclasses import replace

import numpy as np

from harness.isa.instructions import Queue
from harness.isa.survey import Column
from harness.isa.timing.queues import FETCH, NOTHING, Timeline

# The bits of the pins, as sim/bench/vta_bench.sv notes them: started, running, then waiting.
_STARTED, _RUNNING, _WAITING = 0, 3, 6
_WAITS = (
    (Queue.LOAD, Queue.COMPUTE),
    (Queue.COMPUTE, Queue.LOAD),
    (Queue.COMPUTE, Queue.STORE),
    (Queue.STORE, Queue.COMPUTE),
)
_HANDOVER_CYCLES = 4


def observed_timeline(model: Timeline, cycles: Column, pins: Column) -> Timeline | None:
    """`pins` changed to each value at `cycles`. None unless they show the model's instructions."""
    start, end = np.full_like(model.start, -1), np.full_like(model.end, -1)
    waited_for = np.full_like(model.waited_for, NOTHING)
    senders = {(popper, model.queue[pusher]): pusher for pusher, popper in model.tokens}
    for queue in Queue:
        members = np.flatnonzero(model.queue == queue)
        starts = np.flatnonzero(pins >> (_STARTED + queue) & 1)
        # Only the compute queue is sure to have got to its end by FINISH.
        if len(starts) > len(members) or (queue is Queue.COMPUTE and len(starts) < len(members)):
            return None
        members, waits = members[: len(starts)], _waits_of(queue, pins)
        working = (pins >> (_RUNNING + queue) & 1).astype(bool) & (waits < 0)
        working[starts] = False  # So the next start ends an instruction too.
        stops = np.append(np.flatnonzero(~working), len(pins) - 1)
        ends = stops[np.minimum(np.searchsorted(stops[:-1], starts, "right"), len(stops) - 1)]
        start[members], end[members] = cycles[starts], cycles[ends]
        idle = cycles[starts] - np.concatenate([[0], cycles[ends]])[:-1]
        waited_for[members[idle > _HANDOVER_CYCLES]] = FETCH
        sources = waits[np.maximum(starts - 1, 0)].tolist()
        for member, source in zip(members.tolist(), sources, strict=True):
            if (member, source) in senders:
                waited_for[member] = senders[member, source]
    return replace(model, start=start, end=end, waited_for=waited_for)


def _waits_of(queue: Queue, pins: Column) -> Column:
    """At each change, the queue whose token `queue` was waiting for, or -1."""
    waits = np.full_like(pins, -1)
    for bit, (waiter, source) in enumerate(_WAITS, _WAITING):
        if waiter is queue:
            waits[pins >> bit & 1 == 1] = source
    return waits
