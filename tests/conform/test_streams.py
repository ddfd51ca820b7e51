"""The long random programs are legal, and catch optimisations that are put into the model."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from harness.conform import crossings
from harness.conform.capabilities import Capabilities
from harness.conform.cases import cases_of
from harness.conform.fields import PADS, TRANSFERS, limit_of
from harness.conform.random_cases import ARRIVALS, OVERLAP, RERUN, REUSE, TOKENS, TWICE, RandomTest
from harness.conform.repeated_loads import repeated_loads
from harness.conform.streams.scenarios import dealt
from harness.conform.suite import short_recipes
from harness.isa.check import check_program
from harness.isa.check.footprints import Footprints
from harness.isa.check.ordering import Ordering
from harness.isa.config import Config
from harness.isa.dialects import Dialect
from harness.isa.instructions import Finish, Gemm, Load, Memory, Queue, Store
from harness.isa.listing import Listing
from harness.programs.arrangement import PLAIN, Arrangement
from harness.programs.builder import ProgramBuilder, Repeat
from harness.programs.model import Model, in_token_order, token_order
from harness.programs.tokens import without_tokens
from tests.support import CONFIGS, SHAPES

CLAIMS = Capabilities(Config(), Dialect.CHISEL)
slow = pytest.mark.slow


@cache
def programs(number, capabilities=CLAIMS):
    return [case.program for case in RandomTest.numbered(capabilities, 0, number).build()]


def first_of(family):
    return next(n for n in range(100) if RandomTest.numbered(CLAIMS, 0, n).family == family)


@pytest.mark.parametrize(
    ("config", "dialect"),
    [
        (CONFIGS["1x16-isa001"], "hls"),
        *(pytest.param(CONFIGS["4x8"], each, marks=slow) for each in Dialect),
        *(pytest.param(config, "chisel", marks=slow) for config in SHAPES.values()),
    ],
)
def test_each_family_is_built_and_keeps_to_the_dialect(config, dialect):
    capabilities = Capabilities(config, Dialect(dialect))
    for family in (REUSE, OVERLAP, RERUN, TWICE, TOKENS, ARRIVALS):
        for program in programs(first_of(family), capabilities):
            assert family in program.name
            findings = check_program(program, capabilities.dialect)
            assert [each for each in findings if each.severity == "error"] == []


def test_the_smallest_buffers_still_get_a_program_for_each_number():
    tiny = Capabilities(Config("0.0.2", 0, 0, 3, 1, 1, 3), Dialect.SIM)
    assert all(programs(number, tiny) for number in range(4))


def test_a_deck_deals_every_scenario_before_any_comes_again():
    cards = dealt(CLAIMS, 0, 0)
    first = [next(cards) for _ in range(2000)]
    assert set(first[:700]) == set(first)
    assert next(dealt(CLAIMS, 0, 777)) == first[777]


def test_reruns_keep_the_instructions_and_change_what_they_name():
    first, again, other_data, _, other_immediate, moved = programs(first_of(RERUN))
    assert (first.dram == again.dram).all()
    assert first.instructions() == other_data.instructions() != other_immediate.instructions()
    assert (first.expected != other_data.expected).any()
    assert first.insn_addr == other_immediate.insn_addr != moved.insn_addr
    once, twice = programs(first_of(TWICE))
    assert once.instructions() == twice.instructions() and (once.dram != twice.dram).any()


@pytest.mark.parametrize("lags", [(0, 0, 30), (9, 40, 0)])
def test_an_arrangement_moves_tokens_and_instructions_and_keeps_the_answer(lags):
    draft = RandomTest.numbered(CLAIMS, 0, first_of(TWICE)).build()[0].draft
    plain = replace(draft, arrangement=PLAIN).finish("plain")
    moved = replace(draft, arrangement=Arrangement(1, lags)).finish("moved")
    assert (moved.expected == plain.expected).all()
    steps = moved.instructions()
    assert {each.x_size for each in steps if each != without_tokens(each)} == {0}
    assert isinstance(steps[-1], Finish) == (lags[Queue.COMPUTE] > 0)


def test_the_simulators_programs_can_be_run_in_the_order_listed():
    claims = Capabilities(Config(), Dialect.SIM)
    assert any(RandomTest.numbered(claims, 0, 2).mix.lags)
    steps = programs(2, claims)[0].instructions()
    assert list(token_order(steps)) == list(range(len(steps)))


def test_loads_and_stores_overlap_loops_on_entries_that_differ_in_each_address_bit():
    found = {Memory.INP: set(), Memory.WGT: set(), Memory.ACC: set()}
    for number in (3, 9, 15):
        listing = Listing(programs(number)[0])
        order, footprints = Ordering(listing), Footprints(listing)
        for position, loop in enumerate(order.members[Queue.COMPUTE]):
            for queue in (Queue.LOAD, Queue.STORE) * isinstance(listing.instructions[loop], Gemm):
                for place in order.unordered(Queue.COMPUTE, position, queue):
                    other = order.members[queue][place]
                    for buffer, used in {
                        **footprints.reads[other],
                        **footprints.writes[other],
                    }.items():
                        own = footprints.reads[loop].get(buffer, 1)
                        found[buffer].add((used.bit_length() - 1) ^ (own.bit_length() - 1))
    for buffer, differences in found.items():
        assert {1 << bit for bit in range(CLAIMS.config.log_depth(buffer))} <= differences, buffer


class SkipsRepeatedLoad(Model):
    """It takes a load for the last of its buffer if all but the `ignored` field is the same."""

    def __init__(self, program, memory, ignored=None):
        super().__init__(program)
        self.last, self.memory_type, self.ignored = None, memory, ignored

    def execute(self, step):
        if isinstance(step, Store) and self.ignored:
            self.last = None
        if isinstance(step, Load) and step.memory_type == self.memory_type and step.x_size:
            key = replace(without_tokens(step), **{self.ignored: 0} if self.ignored else {})
            if key == self.last:
                return
            self.last = key
        super().execute(step)


class KeepsLastOperand(Model):
    """A GEMM that starts on the entry with which the last one ended gets what that one read."""

    def __init__(self, program, memory):
        super().__init__(program)
        self.kept, self.memory_type = (None, None), memory

    def execute(self, step):
        if not isinstance(step, Gemm) or step.reset or not (steps := [*self.steps(step)]):
            return super().execute(step)
        buffer, column = self.buffers[self.memory_type], 1 + (self.memory_type == Memory.WGT)
        first, last = steps[0][0, column], steps[-1][-1, column]
        right = buffer[first].copy()
        if self.kept[0] == first:
            buffer[first] = self.kept[1]
        super().execute(step)
        self.kept, buffer[first] = (last, buffer[last].copy()), right
        return None


class SkipsNearlyZeroInputs(Model):
    def products(self, steps):
        is_zero = ~self.buffers[Memory.INP][steps[:, 1], :, :-1].any(axis=(1, 2))
        return super().products(steps) * ~is_zero[:, None, None]


def is_wrong(program, optimised, *arguments):
    model = optimised(program, *arguments)
    try:
        for step in in_token_order(program.instructions()):
            model.execute(step)
    except IndexError:  # A stale micro-op left its buffer.
        return True
    return (model.memory[program.output_span] != program.expected).any()


@pytest.mark.parametrize(
    ("optimised", "arguments"),
    [
        (SkipsRepeatedLoad, [Memory.INP]),
        (SkipsRepeatedLoad, [Memory.WGT]),
        (SkipsRepeatedLoad, [Memory.UOP, "dram_base"]),
        pytest.param(SkipsRepeatedLoad, [Memory.INP, "x_stride"], marks=slow),
        (KeepsLastOperand, [Memory.INP]),
        (KeepsLastOperand, [Memory.WGT]),
        (SkipsNearlyZeroInputs, []),
    ],
)
def test_the_default_tests_catch_an_optimisation_that_is_nearly_right(optimised, arguments):
    assert any(is_wrong(programs(number)[0], optimised, *arguments) for number in range(0, 100, 2))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("dialect", Dialect)
def test_a_skipped_load_is_caught_whichever_field_the_design_forgot_to_compare(dialect, seed):
    claims = Capabilities(Config(), dialect)
    recipes = [each for each in short_recipes(claims) if each[0].endswith("-nearly-repeated")]
    built = {case.program.name: case.program for case in cases_of(recipes, claims, seed)}
    for kind in filter(claims.has, set(TRANSFERS) - {"store"}):
        program, memory = built[f"{kind}-nearly-repeated"], TRANSFERS[kind]
        assert [each for each in check_program(program, dialect) if each.severity == "error"] == []
        assert not is_wrong(program, SkipsRepeatedLoad, memory)
        for field in ("sram_base", "dram_base", "y_size", "x_size", "x_stride", *PADS):
            if limit_of(claims, kind, field).largest > (field == "y_size"):
                assert is_wrong(program, SkipsRepeatedLoad, memory, field), (kind, field)


def test_the_repeated_loads_are_built_for_a_design_with_no_extras_for_them():
    claims = replace(CLAIMS, without=("fetch-crosses-page", "gemm-back-to-back"))
    assert len(list(cases_of(repeated_loads(claims), claims, 0))) == 4


def test_crossings_name_what_a_program_does():
    builder = ProgramBuilder()
    tile = builder.place(Memory.INP, np.ones((4, 16), int), rows=2, stride=3)
    builder.load_stored(tile, pad=(0, 0, 1, 0))
    builder.load_stored(tile)
    builder.load(Memory.WGT, np.ones((16, 16), int))
    builder.gemm([(0,)], Repeat(4, dst=1), reset=True)
    builder.gemm([(0, 0, 0)], Repeat(4, dst=1, src=1))
    builder.store(range(4), over=tile)
    found = crossings.crossings_of(Footprints(Listing(builder.build())))
    expected = {
        ("fields", "load-inp", "x_pad_0=1+", "x_stride=long"),
        ("fields", "gemm", "iter_in=3+", "wgt_factor_in=0"),
        ("neighbours", "load-inp", "load-inp", "other-x_pad_0"),
        ("neighbours", "load-inp", "load-inp", "memory-same"),
        ("neighbours", "load-inp", "load-wgt", "at-once"),
        ("neighbours", "load-uop", "gemm", "after-a-token"),
        ("neighbours", "gemm", "store", "acc-same"),
    }
    assert expected <= found & crossings.wanted_crossings(CLAIMS)
    assert ("fields", "gemm", "iter_out=1", "wgt_factor_out=0") not in found


def test_a_crossing_is_missed_only_if_every_job_missed_it():
    wanted = {("fields", name) for name in "abc"}
    jobs = [crossings.summary(wanted, {("fields", name)}) for name in "ab"]
    assert crossings.merge_summaries(jobs) == {"fields": {"total": 3, "missed": ["c"]}}
