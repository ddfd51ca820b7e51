import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import api
from harness.api import Memory, Repeat
from tests.support import ROOT, cli

XOR = """import numpy
from harness.api import AluOperation
XOR = AluOperation(5, "XOR", numpy.bitwise_xor)
"""


def test_a_built_program_computes_a_matrix_product_on_the_device():
    random = np.random.default_rng(0)
    inputs, weights = random.integers(-2, 3, (5, 1, 16)), random.integers(-2, 3, (16, 16))
    with api.open_device() as device:
        program = device.builder()
        program.load(Memory.INP, inputs)
        program.load(Memory.WGT, weights)
        program.gemm([(0,)], Repeat(5, dst=1), reset=True)
        program.gemm([(0, 0, 0)], Repeat(5, dst=1, src=1))
        stored = program.store(range(5))
        assert (device.run(program)[stored] == inputs @ weights.T).all()


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        (lambda p: p.load(Memory.INP, [1, 2, 3]), "whole entries of 16 bytes"),
        (lambda p: p.load(Memory.INP, [200] * 16), "from -128 to 127"),
        (lambda p: p.alu("XOR", [(0, 0)]), "declare it as an AluOperation"),
        (lambda p: p.alu("ADD", [(0,)], imm=1 << 20), "imm is 1048576"),
        (lambda p: p.store(range(1), rows=0), "0 row"),
        (lambda p: p.alu("ADD", [0], imm=1), "a micro-op is 0"),
        (lambda p: p.gemm([(0,)], 4), "a loop is 4"),
        (lambda p: p.gemm([(0, 0, 0)]), "which nothing has written"),
        (lambda p: p.load(Memory.ACC, [0] * 32, at=2047), "reaches entry 2048"),
    ],
)
def test_a_program_without_one_right_answer_is_refused(step, complaint):
    program = api.ProgramBuilder()
    program.store(program.load(Memory.ACC, [0] * 16))
    with pytest.raises(api.HarnessError, match=complaint):
        step(program)
        program.build()


@pytest.mark.parametrize("dialect", ["hls", "hls-padded"])
def test_reusing_an_accumulator_too_soon_is_refused_for_hls(dialect):
    def sums(entries):
        program = api.ProgramBuilder(dialect=dialect)
        loaded = program.load(Memory.ACC, [0] * 16 * entries)
        program.alu("ADD", [(entry,) for entry in loaded], Repeat(2), imm=1)
        program.store(loaded)
        return program.build()

    assert 2 in sums(3).expected
    with pytest.raises(api.HarnessError, match="again 2 micro-ops after writing it"):
        sums(2)


def test_a_declared_operation_reaches_the_builder_the_model_and_check():
    Path("ops.py").write_text(XOR)
    builder = api.ProgramBuilder(operations="ops.py")
    entries = builder.load(Memory.ACC, np.arange(16))
    builder.alu("xor", [(0,)], imm=5)
    builder.store(entries)
    program = builder.build()
    assert (program.expected == np.arange(16) ^ 5).all()
    api.save_program(program, "xor.npz")
    assert cli("check", "xor.npz").kinds == ["unknown-operation"]
    declared = cli("check", "xor.npz", "--operations", "ops.py", "--list", "--for", "chisel")
    assert declared.code == 0
    assert "ALU XOR" in declared.output


@pytest.mark.parametrize("words", [["replay", "xor.npz"], ["conform", "--count", 0]])
def test_fsim_is_not_blamed_for_lacking_a_declared_operation(words):
    Path("ops.py").write_text(XOR)
    builder = api.ProgramBuilder(operations="ops.py")
    entries = builder.load(Memory.ACC, np.arange(16))
    builder.alu("XOR", [(0,)], imm=5)
    builder.store(entries)
    api.save_program(builder.build(), "xor.npz")
    refused = cli(*words, "--operations", "ops.py")
    assert (refused.code, refused.kinds) == (2, ["bad-operation"])
    assert "(ALU XOR)" in refused.output and "--board tsim --rtl" in refused.output
    assert not list(Path().glob("vta-failures/*.npz"))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("x = 1", "declares no ALU operation"),
        ("\n1 / 0", "line 2: ZeroDivisionError"),
        (XOR.replace("5", "2"), "use 4 to 7"),
        (XOR + 'OR = AluOperation(5, "OR", max)', "collide"),
        (XOR.replace("bitwise_xor", "divide"), "it returned float64"),
    ],
)
def test_a_bad_operations_file_exits_2(text, complaint):
    Path("ops.py").write_text(text)
    report = api.conform(api.DeviceOptions(operations="ops.py"), count=0)
    assert report.exit_code == 2
    assert complaint in str(report.findings[0])


def run_pytest(*flags):
    Path("pytest.ini").touch()
    Path("test_mine.py").write_text((ROOT / "examples" / "test_my_hardware.py").read_text())
    command = [sys.executable, "-m", "pytest", "-q", "test_mine.py", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_example_passes_under_xdist():
    done = run_pytest("--board", "fsim", "--vta=--dialect hls", "-n", "2")
    assert "4 passed" in done.stdout, done.stdout


def test_a_suite_keeps_a_board_option_of_its_own():
    theirs = """
def pytest_addoption(parser):
    parser.addoption("--board")
def pytest_report_collectionfinish(config):
    return f"theirs is {config.getoption('board')}"
"""
    Path("conftest.py").write_text(theirs)
    done = run_pytest("--board", "arduino", "--vta-board", "fsim")
    assert all(words in done.stdout for words in ("theirs is arduino", "4 passed")), done.stdout


def test_the_plugin_explains_a_bad_board_without_a_traceback():
    done = run_pytest("--board", "nowhere", "-x")
    assert "there is no board named 'nowhere'" in done.stdout
    assert "raise " not in done.stdout


@pytest.mark.slow
def test_xdist_workers_take_turns_on_one_board(monkeypatch):
    with api.VirtualBoard() as board:
        Path("lab.toml").write_text(board.lab_entry("desk"))
        monkeypatch.setenv("VTA_HARNESS_PASSWORD", board.password)
        done = run_pytest("--board", "desk", "--vta=--lab lab.toml", "-n", "2")
    assert "4 passed" in done.stdout, done.stdout


def test_memory_can_be_loaded_again_after_a_store_has_changed_part_of_it():
    old, new = np.arange(64).reshape(4, 1, 16), -np.arange(32).reshape(2, 1, 16)
    with api.open_device() as device:
        program = device.builder()
        tile = program.place(Memory.INP, old)
        program.load(Memory.WGT, np.eye(16, dtype=int))
        program.load_stored(tile)
        program.load(Memory.ACC, new, 8)
        program.alu("ADD", [(8,), (9,)], imm=0)
        program.store(range(8, 10), over=tile.part(1, 2))
        program.load_stored(tile)
        program.gemm([(0,)], Repeat(4, dst=1), reset=True)
        program.gemm([(0, 0, 0)], Repeat(4, dst=1, src=1))
        copy = program.store(range(4))
        as_sums = program.load_stored(tile, 20, memory=Memory.ACC)
        program.alu("ADD", [(20,)], imm=0)
        low_bytes = program.store(as_sums)
        run = device.run(program)
    changed = np.concatenate([old[:1], new, old[3:]])
    assert (run[tile] == changed).all()
    assert (run[copy] == changed).all()
    assert (run[low_bytes].ravel() == changed.ravel()[::4]).all()


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        (lambda p, stored: p.store(range(2), over=stored), "over 3 entries"),
        (lambda p, stored: p.store(range(3), over=stored, stride=9), "leave out rows, stride"),
        (lambda p, stored: p.load_stored(stored, memory=Memory.ACC), "multiples of 64 bytes"),
        (lambda p, stored: stored.part(2, 2), "no part of 2 from entry 2"),
    ],
)
def test_memory_is_not_reused_in_a_shape_that_does_not_fit(step, complaint):
    program = api.ProgramBuilder()
    with pytest.raises(api.HarnessError, match=complaint):
        step(program, program.store(program.load(Memory.ACC, [0] * 48)))


def test_a_token_that_already_orders_a_load_after_a_store_is_not_sent_again():
    program = api.ProgramBuilder()
    stored = program.store(program.load(Memory.ACC, [0] * 16))
    for at in range(3):
        program.load_stored(stored, at)
    assert [step.pop_next for step in program.build().instructions()][3:6] == [True, False, False]


def test_the_entries_of_a_load_are_refused_where_a_handle_is_needed():
    builder = api.ProgramBuilder()
    loaded = builder.load(Memory.ACC, np.zeros((1, 1, 16), int))
    with pytest.raises(api.HarnessError, match="not a handle"):
        builder.load_stored(loaded)
    with pytest.raises(api.HarnessError, match="not a handle"):
        builder.store(loaded, over=loaded)


def test_a_handle_of_another_program_is_refused():
    first, second = api.ProgramBuilder(), api.ProgramBuilder()
    stored = first.store(first.load(Memory.ACC, [0] * 32))
    entries = second.load(Memory.ACC, [0] * 16)
    with pytest.raises(api.HarnessError, match="belongs to another program"):
        second.load_stored(stored)
    with pytest.raises(api.HarnessError, match="belongs to another program"):
        second.store(entries, over=stored.part(0, 1))
    second.store(entries)
    with api.open_device() as device, pytest.raises(api.HarnessError, match="another program"):
        device.run(second)[stored]
