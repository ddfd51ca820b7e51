"""Every fault comes back naming its instruction, and leaves the device usable."""

import numpy as np
import pytest

from harness.isa.config import Config
from harness.isa.instructions import Alu, AluOp, Finish, Gemm, Load, Memory, MicroOp, Store, Unknown
from tests.sim.fsim.device import DIALECTS, KERNELS, Device, last_fault, load, then_store

ONE_UOP = load(Memory.UOP, 0)
MOST = 2**14 - 1
WRITE = {"x_size": 1, "y_size": 1}
PAST_THE_END = 1 << 12  # In inputs, of the device's memory.

FAULTS = {
    "inp": (
        [load(Memory.INP, 0, 2, sram_base=2047)],
        "out-of-range",
        "0 (LOAD INP) writes entries 2047 to 2048 of the INP buffer, which has 2048",
    ),
    "inp-padding": ([load(Memory.INP, 0, sram_base=2047, x_pad_1=1)], "out-of-range", "0 (LOAD"),
    "wgt": ([load(Memory.WGT, 0, sram_base=1024)], "out-of-range", "0 (LOAD WGT)"),
    "acc": ([load(Memory.ACC, 0, sram_base=65535)], "out-of-range", "0 (LOAD ACC)"),
    "uop": ([load(Memory.UOP, 0, 8193)], "out-of-range", "0 (LOAD UOP)"),
    "out": ([Store(sram_base=2048, **WRITE)], "out-of-range", "0 (STORE) reads entries 2048"),
    "gemm-uop": ([Gemm(uop_end=8193)], "out-of-range", "0 (GEMM) reads entry 8192 of the UOP"),
    "gemm-acc": (
        [ONE_UOP, Gemm(uop_end=1, iter_out=2, iter_in=2, dst_factor_out=2047, dst_factor_in=1)],
        "out-of-range",
        "1 (GEMM) writes entry 2048 of the ACC",
    ),
    "gemm-inp": (
        [ONE_UOP, Gemm(uop_end=1, iter_in=2049, src_factor_in=1)],
        "out-of-range",
        "1 (GEMM) reads entry 2048 of the INP",
    ),
    "gemm-wgt": (
        [ONE_UOP, Gemm(uop_end=1, iter_out=1025, wgt_factor_out=1)],
        "out-of-range",
        "1 (GEMM) reads entry 1024 of the WGT",
    ),
    "alu-source": (
        [ONE_UOP, Alu(uop_end=1, iter_in=2049, src_factor_in=1)],
        "out-of-range",
        "1 (ALU MIN) reads entry 2048 of the ACC",
    ),
    "read-before": ([load(Memory.INP, -1)], "stray-access", "0 (LOAD INP) reads 16 bytes at 0x8"),
    "read-across": ([load(Memory.INP, PAST_THE_END - 1, 2)], "stray-access", "0 (LOAD INP)"),
    "write-in-a-later-row": (
        [Store(x_size=1, y_size=2, x_stride=PAST_THE_END)],
        "stray-access",
        "0 (STORE) writes 16 bytes at 0x8",
    ),
    "address-past-32-bits": ([load(Memory.INP, 1 << 28)], "stray-access", "0 (LOAD INP)"),
    "no-finish": ([ONE_UOP, Gemm()], "missing-finish", "1 (GEMM) is the last"),
    "empty": ([], "missing-finish", "0 is missing"),
    "store-unordered": ([Store(**WRITE), Finish()], "store-after-finish", "0 (STORE)"),
    "store-token-not-taken": (
        [Store(**WRITE, push_prev=True), Store(**WRITE, push_prev=True), Finish(pop_next=True)],
        "store-after-finish",
        "1 (STORE) is left behind: no token makes FINISH (instruction 2) wait",
    ),
    "store-blocked": ([Store(**WRITE, pop_prev=True), Finish()], "store-after-finish", "0 (STORE)"),
    "store-behind": ([Finish(), Store(**WRITE)], "store-after-finish", "1 (STORE)"),
    "deadlock": (
        [
            Store(pop_prev=True),
            Load(memory_type=Memory.WGT, pop_next=True, push_next=True),
            Finish(pop_prev=True, push_prev=True),
        ],
        "deadlock",
        "0 (STORE) in the store queue waits for a token from compute "
        "(the program pops 1 of these and pushes 0); "
        "instruction 1 (LOAD WGT) in the load queue waits for a token from compute; "
        "instruction 2 (FINISH) in the compute queue waits for a token from load",
    ),
    "load-blocked-at-finish": (
        [Load(memory_type=Memory.INP, pop_next=True), Finish()],
        "deadlock",
        "0 (LOAD INP)",
    ),
}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(("instructions", "kind", "start"), FAULTS.values(), ids=FAULTS)
def test_fault(instructions, kind, start, dialect):
    with Device(Config(), dialect) as device:
        fault = device.run(instructions)
        assert (fault["kind"], fault["instruction"]) == (kind, int(start.split()[0]))
        assert fault["message"].startswith(f"instruction {start}")
        assert fault["fix"]
        assert device.library.VTAHarnessReset() == 0
        assert last_fault(device.library) is None
        assert device.run(then_store()) is None


@pytest.mark.parametrize(
    "instructions",
    [
        pytest.param([Store(**WRITE), Store(push_prev=True), Finish(pop_next=True)], id="no-op"),
        pytest.param([Finish(pop_next=True), Store(**WRITE, push_prev=True)], id="finish-first"),
        pytest.param([Store(), Finish(), Unknown(opcode=7)], id="ends-at-finish"),
        pytest.param([Gemm(uop_bgn=9, uop_end=3), Alu(uop_end=9, iter_in=0), Finish()], id="empty"),
        pytest.param([load(Memory.INP, PAST_THE_END - 1, sram_base=2047), Finish()], id="edges"),
    ],
)
def test_no_fault(instructions):
    with Device(Config()) as device:
        assert device.run(instructions) is None


def test_an_unknown_operation_is_named():
    with Device(Config()) as device:
        fault = device.run([Load(), Unknown(opcode=5), Finish()])
    assert fault["kind"] == "unknown-operation"
    assert fault["message"].startswith("instruction 1 (opcode 5)")


def test_instructions_outside_memory():
    with Device(Config()) as device:
        for address, index in ((0, 0), (device.address + len(device.memory) - 48, 3)):
            assert device.library.VTADeviceRun(device.handle, address, 2**32 - 1, 0)
            fault = last_fault(device.library)
            assert (fault["kind"], fault["instruction"]) == ("stray-access", index)


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize("uops", [1, 8192])
@pytest.mark.parametrize("kind", [Gemm, Alu, lambda **loop: Gemm(reset=True, **loop)])
def test_the_deadline_ends_a_huge_loop(kind, uops, kernels):
    with Device(Config(), kernels=kernels) as device:
        huge = kind(uop_end=uops, iter_out=MOST, iter_in=MOST)
        assert device.run([load(Memory.UOP, 0, 8192), Finish()]) is None
        device.library.VTAHarnessSetDeadline(0.005)
        fault = device.run([huge, Finish()])
    assert (fault["kind"], fault["instruction"], fault["exit_code"]) == ("timeout", 0, 4)


def test_tokens_last_until_reset():
    with Device(Config()) as device:
        device.leave_store_token()
        assert device.run([Finish(pop_next=True)]) is None
        assert device.run([Finish(pop_next=True)])["kind"] == "deadlock"
        device.leave_store_token()
        device.library.VTAHarnessReset()
        assert device.run([Finish(pop_next=True)])["kind"] == "deadlock"


def test_a_leftover_token_does_not_excuse_a_store_that_has_not_run():
    with Device(Config()) as device:
        device.leave_store_token()
        fault = device.run([Finish(pop_next=True), Store(**WRITE, push_prev=True)])
    assert fault["kind"] == "store-after-finish"


@pytest.mark.parametrize("unloaded", [Memory.INP, Memory.WGT, Memory.ACC])
def test_buffers_do_not_start_at_zero(unloaded):
    with Device(Config()) as device:
        device.put(Memory.UOP, 0, [MicroOp()])
        for memory, base in ((Memory.INP, 16), (Memory.WGT, 2)):
            device.put(memory, base, np.full(256, unloaded != Memory.ACC))
        bases = {Memory.INP: 16, Memory.WGT: 2, Memory.ACC: 100}
        loads = [load(memory, base) for memory, base in bases.items() if memory != unloaded]
        keep = Alu(uop_end=1, alu_opcode=AluOp.ADD, use_imm=True)
        assert device.run(then_store(ONE_UOP, *loads, Gemm(uop_end=1), keep, dram_base=200)) is None
        assert device.memory[200 * 16 :][:16].all()
