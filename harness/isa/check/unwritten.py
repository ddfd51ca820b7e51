"""Reads of on-chip entries that the program never wrote."""

from collections.abc import Iterator

from harness.core.errors import Finding
from harness.isa.check import entries
from harness.isa.check.footprints import Footprints, about
from harness.isa.check.ordering import Ordering
from harness.isa.check.races import SHARED
from harness.isa.instructions import Memory, Queue

_WRITERS_AND_READERS = [
    *((buffer, *queues) for buffer, queues in SHARED.items()),
    (Memory.UOP, Queue.COMPUTE, Queue.COMPUTE),
    (Memory.ACC, Queue.COMPUTE, Queue.COMPUTE),
]


def unwritten_reads(order: Ordering, footprints: Footprints) -> Iterator[Finding]:
    for buffer, writing, reading in _WRITERS_AND_READERS:
        writers, counted, written = order.members[writing], 0, 0
        for position, reader in enumerate(order.started(reading)):
            if not (read := footprints.reads[reader].get(buffer, 0) & ~written):
                continue
            # A write that only may come first is a race, and is reported as one.
            same = writing is reading
            earlier = position if same else order.unordered(reading, position, writing).stop
            for writer in writers[counted:earlier]:
                written |= footprints.writes[writer].get(buffer, 0)
            counted = earlier
            if missing := read & ~written:
                written |= missing
                cause = (
                    f"reads {entries.describe(missing)} of the {buffer.name} buffer, "
                    "which nothing has written"
                )
                fix = "load or reset them first: they hold what an earlier run left"
                yield about(
                    order.listing,
                    reader,
                    "never-written",
                    cause,
                    fix,
                    "warning",
                    buffer=buffer.name,
                )
