"""Tell a design that has hung from one that is at work, and say where it is stuck."""

import time
from functools import cached_property
from typing import Any

from harness.isa.config import Config
from harness.isa.instructions import INSTRUCTION_BYTES, Instruction, Loop, Queue, Transfer

from .fault import DesignError
from .memory import Memory
from .settings import BenchSettings

# For each bit of `waiting`: the queue that waits, and the one whose token it waits for.
_TOKENS = (
    (Queue.LOAD, Queue.COMPUTE),
    (Queue.COMPUTE, Queue.LOAD),
    (Queue.COMPUTE, Queue.STORE),
    (Queue.STORE, Queue.COMPUTE),
)
# Generous bounds on any design's pace, for work that the bus does not show.
_CYCLES_PER_STEP = 4
_CYCLES_PER_INSTRUCTION = 16


class Watchdog:
    """Watches one run, from the cycle `start`."""

    def __init__(
        self,
        pins: Any,
        memory: Memory,
        settings: BenchSettings,
        *,
        start: int,
        address: int,
        count: int,
        seconds: float,
    ) -> None:
        self._pins, self._memory, self._settings = pins, memory, settings
        self._start, self._address, self._count, self._seconds = start, address, count, seconds
        self._deadline = time.monotonic() + seconds
        self._started_before = self._started()

    def check(self, cycle: int) -> None:
        moved = max(self._start, self._memory.last_activity(), int(self._pins.last_progress.value))
        overdue = cycle - moved - self._settings.hang_cycles
        was_busy = cycle - int(self._pins.last_busy.value) < self._settings.hang_cycles
        known_idle = self._settings.shows_queues and not was_busy
        if overdue >= 0 and (known_idle or overdue >= self._on_chip_cycles):
            what = f"the design hung: nothing has moved for {cycle - moved} cycles"
            raise self._report("hang", what, moved)
        if time.monotonic() > self._deadline:
            what = f"the run did not finish in {self._seconds:g} s ({cycle - self._start} cycles)"
            raise self._report("timeout", what, cycle)

    def describe_queues(self, *, hung: bool = False) -> list[str]:
        if not self._settings.shows_queues or not self._instructions:
            return []
        return [self._describe(queue, hung) for queue in Queue if self._indices(queue)]

    def _report(self, kind: str, what: str, cycle: int) -> DesignError:
        error = DesignError(kind, what, cycle - self._start)
        hung = kind == "hang"
        error.add(self.describe_queues(hung=hung))
        error.add(["last bus activity:"])
        error.add([f"  {line}" for line in self._memory.describe_activity(hung) or ["none"]])
        stuck = [(index, queue) for queue in Queue if (index := self._blocked(queue)) is not None]
        if stuck and hung:
            # Later instructions usually wait on the first, so that is where to look.
            index, queue = min(stuck)
            error.details |= {"queue": queue.name.lower(), "instruction": index}
        return error

    def _describe(self, queue: Queue, hung: bool) -> str:
        name, indices, started = queue.name.lower(), self._indices(queue), self._progress(queue)
        if (index := self._blocked(queue)) is not None:
            senders = " and ".join(other.name.lower() for other in self._awaited(queue))
            place = f"{'stuck at' if hung else 'at'} {self._name(index)}"
            return f"the {name} queue is {place}, waiting for a token from {senders}"
        if not started:
            return f"the {name} queue has not started its first, {self._name(indices[0])}"
        last = self._name(indices[min(started, len(indices)) - 1])
        return f"the {name} queue last started {last}, number {started} of its {len(indices)}"

    def _blocked(self, queue: Queue) -> int | None:
        indices, started = self._indices(queue), self._progress(queue)
        return indices[started] if self._awaited(queue) and started < len(indices) else None

    def _awaited(self, queue: Queue) -> list[Queue]:
        bits = int(self._pins.waiting.value)
        return [
            other for bit, (own, other) in enumerate(_TOKENS) if own is queue and bits >> bit & 1
        ]

    def _indices(self, queue: Queue) -> list[int]:
        return [index for index, item in enumerate(self._instructions) if item.queue is queue]

    def _name(self, index: int) -> str:
        return f"instruction {index} ({type(self._instructions[index]).__name__.upper()})"

    def _progress(self, queue: Queue) -> int:
        return (self._started()[queue] - self._started_before[queue]) % (1 << 32)

    def _started(self) -> list[int]:
        return [int(self._pins[f"{queue.name.lower()}_started"].value) for queue in Queue]

    @cached_property
    def _instructions(self) -> list[Instruction]:
        stream = self._memory.read(self._address, self._count * INSTRUCTION_BYTES)
        return Config.from_json(self._settings.config, "config").encoding.decode(stream)

    @cached_property
    def _on_chip_cycles(self) -> int:
        """The longest that this program could keep a sound design off the bus."""
        steps = sum(map(_steps, self._instructions))
        return steps * _CYCLES_PER_STEP + len(self._instructions) * _CYCLES_PER_INSTRUCTION


def _steps(item: Instruction) -> int:
    if isinstance(item, Loop):
        return item.iter_out * item.iter_in * max(item.uop_end - item.uop_bgn, 0)
    if isinstance(item, Transfer):
        rows = item.y_pad_0 + item.y_size + item.y_pad_1
        return rows * (item.x_pad_0 + item.x_size + item.x_pad_1) - item.y_size * item.x_size
    return 0
