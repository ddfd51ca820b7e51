"""The cost model: when each instruction of a program would run on one of upstream's designs."""

from harness.isa.timing.queues import FETCH, NOTHING, Timeline, estimate_timeline

__all__ = ["FETCH", "NOTHING", "Timeline", "estimate_timeline"]
