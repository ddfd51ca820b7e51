"""The HLS dialects against a plain model of the pipeline, on programs full of reuse and padding."""

import pytest

from harness.isa.instructions import Memory
from tests.sim.fsim.device import memory_on_fsim
from tests.sim.fsim.hls_programs import random_program
from tests.sim.fsim.pipeline_model import memory_after
from tests.support import CONFIGS


@pytest.mark.parametrize(
    ("shape", "dialect", "padded"),
    [
        ("1x16", "hls-padded", (Memory.INP, Memory.ACC)),
        ("1x16-isa001", "hls", (Memory.INP,)),
        ("4x8", "hls", (Memory.INP,)),
    ],
)
def test_fsim_delays_accumulator_writes_wherever_that_matters(shape, dialect, padded):
    stale = 0
    for number in range(80):
        program = random_program(CONFIGS[shape], 0, number)
        expected = memory_after(program, padded=padded)
        for portable in (False, True):
            assert (memory_on_fsim(program, dialect, portable) == expected).all(), number
        stale += (expected != memory_after(program, delay=0, padded=padded)).any()
    assert 20 < stale < 70
