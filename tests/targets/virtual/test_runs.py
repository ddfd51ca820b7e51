"""bench and replay, through the whole board path."""

import os
import platform
from dataclasses import replace

import numpy as np
import pytest

from harness.isa.config import Config
from harness.isa.instructions import Memory
from harness.isa.program_file import save_program
from harness.programs.known_answer import known_answer
from harness.toolchain.debian import SOURCES_VARIABLE
from tests.support import CONFIGS, SHARED, cli

slow = pytest.mark.slow
NATIVE, ARM, ARM64 = "virtual-pynq-z1", "virtual-pynq-z1-arm", "virtual-ultra96"
CHISEL = ("--registers", "chisel")


@pytest.fixture(autouse=True)
def _needs_arm_packages(request):
    board = getattr(request.node, "callspec", None) and request.node.callspec.params.get("board")
    on_debian = platform.freedesktop_os_release()["ID"] == "debian"
    if board in (ARM, ARM64) and not (on_debian or os.environ.get(SOURCES_VARIABLE)):
        pytest.skip(f"needs a Debian host, or apt sources with ARM packages in {SOURCES_VARIABLE}")


def assert_passes(outcome, count):
    assert outcome.code == 0, outcome.output
    results = outcome.report["results"]
    assert [(each["passed"], each["simulated"]) for each in results] == [(True, True)] * count
    assert "simulated" in outcome.output


def padding_the_accumulator(config):
    """The known answer, with its bias replaced by one entry of padding, which is zeros."""
    program = known_answer(config)
    instructions = program.instructions()
    (bias,) = [each for each in instructions if getattr(each, "memory_type", None) == Memory.ACC]
    bias.x_pad_0 = 1
    dram = program.dram.copy()
    dram[program.instruction_span] = np.frombuffer(config.encoding.encode(instructions), np.uint8)

    def operand(load, shape):
        start = load.dram_base * config.element_bytes(load.memory_type)
        return dram[start:][: np.prod(shape)].view(np.int8).reshape(shape).astype(np.int32)

    inputs = operand(instructions[2], (config.batch, config.block))
    weights = operand(instructions[3], (config.block, config.block))
    expected = ((inputs @ weights.T) >> instructions[5].imm).astype(np.uint8).ravel()
    return replace(program, name="padded", dram=dram, expected=expected)


@pytest.mark.parametrize(
    ("board", "flags"),
    [
        (NATIVE, ()),
        (ARM, ()),
        pytest.param(NATIVE, CHISEL, marks=slow),
        pytest.param(ARM, CHISEL, marks=slow),
        pytest.param(ARM64, (), marks=slow),
    ],
    ids=["native", "armv7", "native-chisel", "armv7-chisel", "aarch64"],
)
def test_bench(board, flags):
    assert_passes(
        cli("bench", "--board", board, "--layer", "C7", "--repeat", 2, *flags, timeout=590), 1
    )


@slow
@pytest.mark.parametrize("board", [NATIVE, ARM, ARM64])
@pytest.mark.parametrize("flags", [(), CHISEL], ids=["hls", "chisel"])
def test_replay(board, flags):
    save_program(known_answer(Config()), "known.npz")
    # These are portable; the other recorded programs need what only the functional simulator has.
    patterns = ("resnet18-*", "mobilenet-*", "insn-gemm-*", "insn-relu")
    recorded = [
        path for each in patterns for path in (SHARED / "programs/good").glob(f"{each}.npz")
    ]
    outcome = cli("replay", "known.npz", *recorded, "--board", board, *flags, timeout=590)
    assert_passes(outcome, 1 + len(recorded))


@slow
@pytest.mark.parametrize("name", ["1x16-isa001", "4x8"])
def test_the_board_takes_the_programs_config(name):
    save_program(known_answer(CONFIGS[name]), "known.npz")
    assert_passes(cli("replay", "known.npz", "--board", NATIVE), 1)


def test_accumulator_padding_passes_only_where_the_design_has_it():
    save_program(padding_the_accumulator(Config()), "padded.npz")
    command = ("replay", "padded.npz", "--board", NATIVE)
    assert_passes(cli(*command, *CHISEL), 1)
    unchecked = cli(*command, "--skip-check")
    assert (unchecked.code, unchecked.kinds) == (1, ["mismatch", "not-portable"]), unchecked.output
    checked = cli(*command)
    assert (checked.code, checked.kinds) == (1, ["not-portable"]), checked.output


@slow
def test_a_second_run_uploads_nothing():
    save_program(known_answer(Config()), "known.npz")
    runs = [cli("replay", "known.npz", "--board", NATIVE) for _ in range(2)]
    assert_passes(runs[1], 1)
    assert runs[1].report["devices"][0]["uploaded"] == []
