"""Choose the tests of a run and their order, with those that find the most bugs first."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from harness.conform import conditions, spliced
from harness.conform.bit_coverage import register_bits
from harness.conform.capabilities import Capabilities
from harness.conform.cases import ConformCase, cases_of
from harness.conform.directed import directed_recipes, generations
from harness.conform.loop_sweeps import long_loop_sweeps, short_loop_sweeps
from harness.conform.march import marches
from harness.conform.operand_sweeps import operand_sweeps
from harness.conform.own_instructions import own_recipes
from harness.conform.queue_limits import queue_limits
from harness.conform.random_cases import RERUN, RandomTest
from harness.conform.repeated_loads import repeated_loads
from harness.conform.seeded_builder import Recipes
from harness.conform.shell_programs import shell_programs
from harness.conform.transfer_sweeps import (
    deep_transfers,
    long_transfer_sweeps,
    short_transfer_sweeps,
)

_RESET_KEEPS_OUTPUT = "reset-keeps-output"
_SAMPLE, _FIRST_RANDOM = 7, 22
"""A run starts with one in so many short tests, which show a plain bug plainly, and some random."""
_FEW_RANDOM, _FEWEST_RANDOM = 6, 4
_KEPT_RANDOM = 200
"""So many random tests are kept for the next condition. The others are built again."""


class Test(NamedTuple):
    """One or more programs, which are built only if they are to run, and then run in turn."""

    name: str
    build: Callable[[], list[ConformCase]]


def short_recipes(capabilities: Capabilities) -> Recipes:
    yield from directed_recipes(capabilities)
    yield from operand_sweeps(capabilities)
    yield from short_loop_sweeps()
    yield from short_transfer_sweeps(capabilities)
    yield from queue_limits(capabilities)
    yield from repeated_loads(capabilities)


def long_recipes(capabilities: Capabilities) -> Recipes:
    """Yield the tests that go over whole buffers, counters and address ranges."""
    yield "generations", generations
    yield from marches()
    yield from long_loop_sweeps()
    yield from long_transfer_sweeps(capabilities)


class Suite:
    """The tests of a run. `staged` says that the device will be tried under each condition."""

    def __init__(
        self, capabilities: Capabilities, seed: int, count: int, *, staged: bool = True
    ) -> None:
        self.capabilities, self.seed, self.count = capabilities, seed, count
        self._staged = staged
        self._built: dict[str, list[ConformCase]] = {}

    def tests(self, condition: str = "") -> Iterator[Test]:
        """Yield the tests for a condition. Without stages, the device as given gets them all."""
        later = () if self._staged else (conditions.SWEEPS, conditions.LONG)
        for stage in (condition, *later):
            yield from self._stage(stage)

    def cases(self, condition: str = "") -> Iterator[ConformCase]:
        return (case for test in self.tests(condition) for case in test.build())

    def _stage(self, condition: str) -> Iterable[Test]:
        capabilities, numbers = self.capabilities, range(self.count)
        match condition:
            case "":
                first = self._random(numbers[:_FIRST_RANDOM], reruns=True)
                return itertools.chain(itertools.islice(self._short(), 0, None, _SAMPLE), first)
            case conditions.SWEEPS:
                rest = self._random(numbers[_FIRST_RANDOM:], reruns=True)
                others = (test for at, test in enumerate(self._short()) if at % _SAMPLE)
                return itertools.chain(rest, others)
            case conditions.LONG:
                long = self._directed(long_recipes(capabilities), keep=False)
                return itertools.chain(long, [Test("spliced", lambda: list(self._spliced()))])
            case conditions.STALLED:
                return itertools.chain(self._random(numbers[:_FEW_RANDOM]), self._short())
            case conditions.FAST_MEMORY | conditions.SLOW_MEMORY:
                some = numbers if condition == conditions.FAST_MEMORY else numbers[:_FEWEST_RANDOM]
                deep = self._directed(deep_transfers(capabilities))
                return itertools.chain(deep, self._random(some))
            case conditions.ONE_BURST:
                return self._random(numbers[self.count * 3 // 4 :])
            case _ if condition in conditions.VARIED:
                later = condition != conditions.VARIED[0]
                return self._random(numbers[: self.count // 2] if later else numbers)
        programs = shell_programs(conditions.POWER_UPS.index(condition))
        return self._directed(programs, keep=False)

    def _short(self) -> Iterator[Test]:
        own = own_recipes(self.capabilities, short_recipes(self.capabilities))
        return self._directed(itertools.chain(short_recipes(self.capabilities), own))

    def _random(self, numbers: range, *, reruns: bool = False) -> Iterator[Test]:
        """Yield random tests. What one run leaves for the next seldom depends on the timing."""
        for number in numbers:
            test = RandomTest.numbered(self.capabilities, self.seed, number)
            if reruns or test.family != RERUN:
                yield self._test(test.name, test.build, keep=number < _KEPT_RANDOM)

    def _directed(self, recipes: Recipes, *, keep: bool = True) -> Iterator[Test]:
        for name, recipe in recipes:
            cases = cases_of([(name, recipe)], self.capabilities, self.seed)
            yield self._test(name, partial(list, cases), keep=keep)

    def _test(self, name: str, build: Callable[[], list[ConformCase]], *, keep: bool) -> Test:
        def build_once() -> list[ConformCase]:
            if name not in self._built:
                self._built[name] = build()
            return self._built[name]

        return Test(name, build_once if keep else build)

    def _spliced(self) -> Iterator[ConformCase]:
        capabilities, seed = self.capabilities, self.seed
        if capabilities.has(_RESET_KEEPS_OUTPUT):
            lenient = replace(capabilities, without=())  # The empty loop is never run.
            for case in cases_of([(_RESET_KEEPS_OUTPUT, spliced.idle_reset)], lenient, seed):
                program = spliced.with_reset_running(case.program)
                yield ConformCase(case.draft, program, {_RESET_KEEPS_OUTPUT}, spliced=True)
        if capabilities.has("fetch-crosses-page"):
            for case in cases_of([("instruction-count", spliced.short_sum)], capabilities, seed):
                program = spliced.lengthened(case.program)
                yield ConformCase(case.draft, program, register_bits(program), spliced=True)
