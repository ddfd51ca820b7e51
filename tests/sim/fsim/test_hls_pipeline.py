"""The HLS dialects against a plain model of the pipeline, on programs full of reuse and padding."""

from functools import cache

import pytest

from harness.isa.instructions import Memory
from tests.sim.fsim.device import KERNELS, memory_on_fsim
from tests.sim.fsim.hls_programs import random_program
from tests.sim.fsim.pipeline_model import memory_after
from tests.support import CONFIGS


@cache
def modelled(shape, padded):
    """Programs, each with the memory that it must leave."""
    programs = [random_program(CONFIGS[shape], 0, number) for number in range(80)]
    cases = [(program, memory_after(program, padded=padded)) for program in programs]
    stale = sum(
        (expected != memory_after(program, delay=0, padded=padded)).any()
        for program, expected in cases
    )
    assert 20 < stale < 70
    return cases


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize(
    ("shape", "dialect", "padded"),
    [
        ("1x16", "hls-padded", (Memory.INP, Memory.ACC)),
        ("1x16-isa001", "hls", (Memory.INP,)),
        ("4x8", "hls", (Memory.INP,)),
    ],
)
def test_fsim_delays_accumulator_writes_wherever_that_matters(shape, dialect, padded, kernels):
    for number, (program, expected) in enumerate(modelled(shape, padded)):
        assert (memory_on_fsim(program, dialect, kernels) == expected).all(), number
