"""The memories and power-up states under which a simulated design is tried."""

from collections.abc import Iterator

from harness.targets.request import Request

STALLED, FAST_MEMORY, SLOW_MEMORY = "-stalled", "-fast-memory", "-slow-memory"
CONDITIONS = {
    STALLED: "a stalling bus",
    FAST_MEMORY: "a memory that answers at once",
    SLOW_MEMORY: "a slow memory that takes 256 bursts",
}
"""By the suffix that they give to the names of results, waves and logs."""
MOST_BURSTS = 256


def conditions(request: Request, seed: int) -> Iterator[tuple[str, Request]]:
    """The device as given and then, unless the user chose the stalls, under each of CONDITIONS.

    Each powers up in another state, in which a register that misses its reset may show.
    """
    yield "", request
    if not (request.can_stall and request.bench):
        return
    changes = {
        STALLED: {"stall_seed": seed % (1 << 30) + 1},
        FAST_MEMORY: {"mem_latency": 1},
        SLOW_MEMORY: {"mem_latency": 4 * MOST_BURSTS, "mem_outstanding": MOST_BURSTS},
    }
    for number, (suffix, wanted) in enumerate(changes.items(), 1):
        tsim = request.options.tsim
        wanted["init_seed"] = request.bench.init_seed ^ number
        chosen = {name: value for name, value in wanted.items() if getattr(tsim, name) is None}
        yield suffix, request.with_bench(**chosen).with_outputs_named(suffix)
