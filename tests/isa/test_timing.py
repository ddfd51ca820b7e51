import numpy as np
import pytest

from harness.isa.config import Config
from harness.isa.costs import CHISEL_COSTS, HLS_COSTS, MemoryPort
from harness.isa.instructions import Alu, Finish, Gemm, Load, Memory, Queue, Store, no_op
from harness.isa.program_file import load_programs
from harness.isa.survey import Stream
from harness.isa.timing import FETCH, NOTHING, estimate_timeline
from harness.isa.timing.bus import Bus, BusRequest
from tests.support import recorded
from tests.targets.tsim import test_chisel, test_hls
from tests.workloads.shapes import random_plan

each_design = pytest.mark.parametrize("costs", [CHISEL_COSTS, HLS_COSTS], ids=["chisel", "hls"])


def timeline(instructions, costs, **port):
    stream = Stream(Config(), Config().encoding.encode(instructions))
    return estimate_timeline(stream, costs, MemoryPort(**port))


def duration(instruction, costs, **port):
    alone = timeline([instruction], costs, **port)
    return alone.end[0] - alone.start[0]


def load(memory, rows, width, **fields):
    return Load(memory_type=memory, y_size=rows, x_size=width, x_stride=width, **fields)


def random_streams(count):
    return [Stream.of(random_plan(seed).program()) for seed in range(count)]


@pytest.mark.parametrize("path", recorded("good/resnet18-*"))
def test_the_estimate_is_near_what_other_benches_counted_on_each_design(path):
    stream, layer = Stream.of(*load_programs([path])), path.stem.removeprefix("resnet18-")
    for costs, design, tolerance in (
        (CHISEL_COSTS, test_chisel, 0.001),
        (HLS_COSTS, test_hls, 0.03),
    ):
        estimate = estimate_timeline(stream, costs, MemoryPort()).cycles
        assert estimate == pytest.approx(design.TUNED_CYCLES[layer], rel=tolerance)


@each_design
def test_each_instruction_records_what_it_waited_for(costs):
    found = timeline(
        [
            load(Memory.WGT, 1, 8, push_next=True),
            Gemm(uop_end=100, pop_prev=True),
            Alu(uop_end=10, push_next=True),
            Store(y_size=1, x_size=10, pop_prev=True, push_prev=True),
            Finish(pop_next=True),
        ],
        costs,
    )
    assert found.queue.tolist() == [0, 1, 1, 2, 1]
    assert found.waited_for.tolist() == [FETCH, 0, NOTHING, 2, 3]
    assert sorted(found.tokens) == [(0, 1), (2, 3), (3, 4)]
    assert (found.start[1:] >= found.end[:-1]).all()
    assert found.cycles >= found.end[4]


@each_design
def test_the_run_ends_at_finish_whatever_the_store_queue_does(costs):
    found = timeline([Store(y_size=1, x_size=2000), Finish()], costs)
    assert found.cycles < 200 < found.end[0]


@each_design
def test_a_program_that_cannot_finish_has_no_cycles(costs):
    found = timeline([Gemm(uop_end=1), Gemm(uop_end=1, pop_prev=True), Finish()], costs)
    assert found.cycles is None
    assert (found.start >= 0).tolist() == [True, False, False]
    assert timeline([Gemm(uop_end=1)], costs).cycles is None
    assert timeline([], costs).cycles is None


@each_design
def test_a_full_queue_holds_up_the_instructions_behind_it(costs):
    def load_starts(gemms):
        return timeline([*[Gemm(uop_end=1000)] * gemms, no_op(Queue.LOAD)], costs).start[-1]

    assert load_starts(500) < 2000
    assert 87_000 < load_starts(600) < 92_000


@pytest.mark.parametrize(("costs", "waits"), [(CHISEL_COSTS, 1), (HLS_COSTS, 6)])
def test_only_the_hls_design_waits_for_the_memory_on_every_row(costs, waits):
    rows = load(Memory.INP, 6, 4)
    assert duration(rows, costs, latency=120) - duration(rows, costs) == 100 * waits


@pytest.mark.parametrize(("costs", "each"), [(CHISEL_COSTS, 32), (HLS_COSTS, 64)])
def test_a_wider_bus_shortens_a_load_in_proportion(costs, each):
    def entry(bits):
        long, short = (duration(load(Memory.WGT, 1, n), costs, bits=bits) for n in (200, 100))
        return (long - short) / 100

    assert (entry(64), entry(128)) == (each, each / 2)


def test_on_chisel_accumulators_wait_for_all_the_weights_and_micro_ops_for_those_in_flight():
    def ends(memory):
        program = [load(Memory.WGT, 1, 512), Gemm(uop_end=50), load(memory, 1, 2)]
        return timeline(program, CHISEL_COSTS).end[2]

    assert 8 * 256 < ends(Memory.UOP) < 10 * 256
    assert ends(Memory.ACC) > 512 * 32


@each_design
def test_queues_run_in_order_and_after_their_tokens(costs):
    for stream in random_streams(15):
        found = estimate_timeline(stream, costs, MemoryPort())
        assert found.cycles >= found.end.max()
        for queue in Queue:
            mine = found.queue == queue
            idle = found.start[mine] - np.append(0, found.end[mine][:-1])
            assert (idle >= 0).all()
            assert ((idle > 0) == (found.waited_for[mine] != NOTHING)).all()
        assert all(found.end[sender] <= found.start[taker] for sender, taker in found.tokens)


@each_design
def test_the_short_cut_for_a_free_bus_changes_nothing(costs, monkeypatch):
    def burst_by_burst(bus, cycle, read):
        yield BusRequest(cycle, read.costs.rank)
        return (yield from bus.read_bursts(cycle, read))

    def ends():
        port = MemoryPort(latency=50, outstanding=3)
        return [estimate_timeline(stream, costs, port).end.tolist() for stream in streams]

    streams = random_streams(15)
    quick = ends()
    monkeypatch.setattr(Bus, "read", burst_by_burst)
    assert ends() == quick
