"""Accumulator reuse: the check against brute force, and against what fsim then computes."""

import itertools
import random

from harness import api
from harness.isa.check import check_program, stale_reads
from harness.isa.check.reuse import reuse_distance
from harness.isa.dialects import Dialect
from harness.isa.instructions import Alu, AluOp, Gemm, MicroOp
from tests.sim.fsim.device import memory_on_fsim
from tests.sim.fsim.hls_programs import random_program
from tests.support import RELEASED, rewritten


def walked_distance(loop, micro_ops):
    steps = [
        (
            op.dst + y * loop.dst_factor_out + x * loop.dst_factor_in,
            op.src + y * loop.src_factor_out + x * loop.src_factor_in,
        )
        for y, x, op in itertools.product(range(loop.iter_out), range(loop.iter_in), micro_ops)
    ]
    used = 2 if isinstance(loop, Alu) else 1
    for distance in (1, 2):
        if any(a[0] in b[:used] for a, b in zip(steps, steps[distance:], strict=False)):
            return distance
    return None


def test_the_distance_is_that_of_walking_the_loops():
    dice, seen = random.Random(0), set()
    for _ in range(4000):
        fields = {f"iter_{level}": dice.choice([0, 1, 2, 3, 11]) for level in ("out", "in")}
        for index, level in itertools.product(("dst", "src"), ("out", "in")):
            fields[f"{index}_factor_{level}"] = dice.randrange(7)
        loop = dice.choice([Alu, Gemm])(**fields)
        micro_ops = [MicroOp(dice.randrange(20), dice.randrange(20)) for _ in range(4)]
        micro_ops = micro_ops[: dice.randrange(5)]
        seen.add(distance := walked_distance(loop, micro_ops))
        assert reuse_distance(loop, micro_ops, 3) == distance, (loop, micro_ops)
    assert seen == {None, 1, 2}


def test_no_wrong_program_passes_and_few_right_ones_fail():
    verdicts = []
    for number in range(200):
        program = random_program(api.Config(), 1, number, loops_only=True)
        wrong = (memory_on_fsim(program, "hls") != memory_on_fsim(program, "sim")).any()
        refused = any(f.severity == "error" for f in check_program(program, Dialect.HLS))
        assert refused or not wrong, number
        verdicts.append((wrong, refused))
    # The rest can go wrong with other data: a MIN, say, hides the loss with this.
    assert verdicts.count((False, True)) < 10 < verdicts.count((False, False))


def pooling(dialect, opcode, rows):
    """Entry 0 takes in entries 1 and 2, or entry 1 twice."""
    steps = (program := api.load_program(RELEASED / "program.npz")).instructions()
    gemm = next(at for at, step in enumerate(steps) if isinstance(step, Gemm))
    steps.insert(gemm + 1, Alu(uop_end=1, alu_opcode=opcode, iter_in=2, src_factor_in=rows - 1))
    found = check_program(rewritten(program, steps), dialect)
    return [f.severity for f in found if "accumulator_reuse" in f.details]


def test_a_stale_read_of_an_equal_value_is_no_finding_unless_the_loop_is_too_long(monkeypatch):
    assert pooling(Dialect.HLS, AluOp.MAX, 1) == []
    assert pooling(Dialect.HLS, AluOp.ADD, 1) == ["error"]
    monkeypatch.setattr(stale_reads, "MAX_TRACED_MICRO_OPS", 1)
    assert pooling(Dialect.HLS, AluOp.MAX, 1) == ["error"]
