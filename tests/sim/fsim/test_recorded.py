"""Programs that TVM emitted, with the answers and counters of upstream's simulator."""

import pytest

from harness.isa.instructions import Load, Memory
from harness.isa.program_file import load_program
from tests.sim.fsim.device import DIALECTS, Device
from tests.support import recorded

BROKEN = {
    "deadlock-borrowed-token": ("deadlock", 2),
    "deadlock-missing-push": ("deadlock", 55),
    "load-past-input-buffer": ("out-of-range", 2),
    "store-outside-memory": ("stray-access", 12),
}


def pads_accumulators(instructions):
    loads = [i for i in instructions if isinstance(i, Load) and i.memory_type == Memory.ACC]
    return any(i.x_pad_0 or i.x_pad_1 or i.y_pad_0 or i.y_pad_1 for i in loads)


@pytest.mark.parametrize("path", recorded("good/*"))
def test_good_programs_give_upstreams_bytes_and_counters(path):
    program = load_program(path)
    instructions = program.instructions()
    expected = program.dram.copy()
    expected[program.output_span] = program.expected
    stream = None
    for dialect, portable in [*((dialect, False) for dialect in DIALECTS), ("sim", True)]:
        with Device(program.config, dialect, portable=portable, size=len(expected)) as device:
            device.memory[:] = program.dram
            stream = stream or device.encode(instructions)
            assert device.run_bytes(stream) is None
            right = not (dialect == "hls" and pads_accumulators(instructions))
            assert (device.memory == expected).all() == right, (dialect, portable)
            assert device.counters == (program.counters or device.counters)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("path", recorded("broken/[dls]*"))
def test_broken_programs_name_the_instruction(path, dialect):
    program = load_program(path)
    with Device(program.config, dialect, size=len(program.dram)) as device:
        device.memory[:] = program.dram
        fault = device.run(program.instructions())
    kind, index = BROKEN[path.stem]
    assert (fault["kind"], fault["instruction"]) == (kind, index)
    assert fault["message"].startswith(f"instruction {index} (")


@pytest.mark.parametrize("path", recorded("broken/deadlock-borrowed-token"))
def test_a_kernels_second_call_may_use_the_token_that_its_first_left(path):
    program = load_program(path)
    with Device(program.config, size=len(program.dram)) as device:
        device.leave_store_token()
        device.memory[:] = program.dram
        assert device.run(program.instructions()) is None
        assert (device.memory[program.output_span] == program.expected).all()
