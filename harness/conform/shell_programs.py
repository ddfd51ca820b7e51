"""Generate the few programs that run after each extra power-up, while tsim checks the shell."""

from functools import partial

from harness.conform.directed import load_waits_for_store
from harness.conform.queue_limits import carries_tokens
from harness.conform.seeded_builder import Recipes, SeededBuilder
from harness.isa.instructions import Memory
from harness.programs.builder import Repeat

_SCATTERED = 8
_ROUND = 73
_COUNTS = {"short-count": 14, "long-count": 3577}
"""These rounds and one more micro-op set a counter's bits 0 to 9, and 10 to 17."""


def shell_programs(power_up: int) -> Recipes:
    # Between them, these show a stray token on any link.
    for kind in ("gemm", "load-inp", "store"):
        yield f"{kind}-tokens", partial(carries_tokens, kind=kind)
    for number in range(power_up * _SCATTERED, (power_up + 1) * _SCATTERED):
        yield f"scattered-{number}", _scattered
    if not power_up:
        # Long bursts that read back what the run wrote, for the attributes.
        yield "round-trip", load_waits_for_store
        for name, rounds in _COUNTS.items():
            yield name, partial(_count, rounds=rounds)


def _scattered(builder: SeededBuilder) -> None:
    """Move one element of each kind, so that any address bit can go into its base register."""

    def skew(memory: Memory) -> int:
        return builder.random.randrange(builder.per_page(memory))

    for memory in (Memory.INP, Memory.WGT, Memory.ACC):
        builder.fill(memory, 1, skew=skew(memory))
    builder.gemm(builder.load_micro_ops([(0, 0, 0)], skew=skew(Memory.UOP)))
    builder.store(range(1), skew=skew(Memory.OUT))


def _count(builder: SeededBuilder, rounds: int) -> None:
    """Run a long loop in which every write changes its entry, so that no design can skip one.

    A small buffer gets a reset, which is the only loop that every design lets stay on one entry.
    """
    if builder.depth(Memory.ACC) >= _ROUND:
        builder.fill(Memory.ACC, _ROUND)
        builder.alu("ADD", [(0,)], Repeat(_ROUND, dst=1), Repeat(rounds), imm=1)
    else:
        builder.fill(Memory.ACC, 1)
        builder.gemm([(0, 0, 0)], Repeat(_ROUND), Repeat(rounds), reset=True)
    builder.sweep("ADD", range(1), 1)
    builder.store(range(1))
