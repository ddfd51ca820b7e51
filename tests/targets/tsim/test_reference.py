"""The reference RTL through the whole path: the commands, the server, cocotb and Verilator."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from harness.core.errors import DeviceError
from harness.core.files import sha256_of
from harness.core.resources import resource
from harness.execution.runner import Runner
from harness.isa.config import Config
from harness.isa.instructions import Alu, Finish, Gemm, Load, Memory, Queue, Store, no_op
from harness.programs.known_answer import known_answer
from tests.support import CONFIGS, cli, recorded
from tests.targets.tsim.puppet import open_tsim

STALLS = pytest.mark.parametrize("stalls", [[], ["--stall-seed", 7]], ids=["plain", "stalled"])
LAYERS = """name,batch,height,width,in_channels,out_channels,kernel,stride,pad,groups
padded,4,9,9,32,48,3,1,1,1
strided,1,14,14,64,32,1,2,0,1
"""


def bench_small_layers(*flags):
    Path("layers.csv").write_text(LAYERS)
    outcome = cli("bench", "--board", "tsim", "--workload", "layers.csv", *flags)
    assert outcome.code == 0, outcome.output
    return outcome


def cycles(outcome):
    return [result["cycles"] for result in outcome.report["results"]]


def token(queue, **flags):
    return replace(no_op(queue), **flags)


def run(device, *instructions):
    stream = Config().encoding.encode([*instructions, Finish()])
    memory = device.allocate(len(stream))
    device.write(memory, memoryview(stream))
    return device.run(memory.address, len(instructions) + 1)


@pytest.fixture(scope="module")
def device():
    with open_tsim(hang_cycles=200) as target, target.connect() as connected:
        yield connected


def test_figures_are_marked_as_simulated_and_traceable():
    outcome = bench_small_layers("--repeat", 2)
    for result in outcome.report["results"]:
        assert result["simulated"]
        assert result["cycles"] > result["ops"] / Config().ops_per_micro_op
        assert result["gops"] == pytest.approx(result["ops"] / result["cycles"] / 10)
    (provenance,) = outcome.report["devices"]
    shell = resource("sim/rtl/vta_shell.sv")
    assert provenance["rtl_sha256"][str(shell)] == sha256_of(shell)
    assert provenance["verilator"] >= "5.036"
    assert provenance["bench"]["mem_latency"] == 20
    assert "simulated" in outcome.output


def test_stalls_cost_cycles_and_never_the_answer():
    plain, stalled = bench_small_layers(), bench_small_layers("--stall-seed", 1)
    assert np.greater(cycles(stalled), cycles(plain)).all()
    assert stalled.report["devices"][0]["identity"] == "tsim stall_seed=1"


@STALLS
def test_another_config_in_isa_0_0_1_on_a_wider_bus(stalls):
    Path("config.json").write_text(replace(CONFIGS["4x8"], isa="0.0.1").to_json())
    outcome = bench_small_layers("--config", "config.json", "--mem-data-bits", 128, *stalls)
    assert outcome.report["devices"][0]["bench"]["mem_data_bits"] == 128


@pytest.mark.slow
def test_an_edited_copy_of_our_sources_is_what_runs():
    shutil.copytree(resource("sim/rtl"), "copy")
    shell = Path("copy/vta_shell.sv")
    claim = '  always @(posedge clock) assert (!io_mem_aw_valid) else $error("a copy");\nendmodule'
    shell.write_text(shell.read_text().replace("endmodule", claim))
    with open_tsim(rtl=sorted(Path("copy").glob("*.sv"))) as target, Runner(target) as runner:
        (finding,) = runner.run(known_answer(Config())).findings
    assert "a copy" in finding.message


def test_tokens_persist_until_a_reset(device):
    give, take = token(Queue.COMPUTE, push_prev=True), token(Queue.LOAD, pop_next=True)
    relay = [replace(take, push_next=True), token(Queue.COMPUTE, pop_prev=True)]
    run(device, give, give)
    assert run(device, *relay).cycles
    assert device.reset()
    with pytest.raises(DeviceError, match="hung"):
        run(device, *relay)


@pytest.mark.parametrize(
    ("stuck", "queue", "owing"),
    [
        (token(Queue.LOAD, pop_next=True), "load", "compute"),
        (token(Queue.COMPUTE, pop_prev=True), "compute", "load"),
        (token(Queue.COMPUTE, pop_next=True), "compute", "store"),
        (token(Queue.STORE, pop_prev=True), "store", "compute"),
    ],
)
def test_a_hang_names_the_queue_the_token_and_the_instruction(device, stuck, queue, owing):
    with pytest.raises(DeviceError) as caught:
        run(device, *map(no_op, Queue), stuck, token(Queue.COMPUTE, pop_prev=True))
    (finding,) = caught.value.findings
    assert (finding.kind, finding.details["instruction"]) == ("hang", 3)
    assert f"the {queue} queue is stuck at instruction 3" in finding.message
    assert f"waiting for a token from {owing}" in finding.message


def test_a_long_gemm_is_no_hang(device):
    assert run(device, Gemm(reset=True, uop_end=1, iter_out=100, iter_in=100)).cycles > 10_000


@pytest.mark.parametrize("delay", [1, 2])
def test_a_design_that_is_busy_on_every_other_cycle_is_no_hang(device, delay):
    """An ALU micro-op on two entries writes in one of its two cycles."""
    zeros = Load(memory_type=Memory.UOP, x_size=1, y_pad_0=1)
    wait = Gemm(reset=True, uop_end=1, iter_in=delay)
    assert run(device, zeros, wait, Alu(uop_end=1, iter_in=1000)).cycles > 2000


def test_the_memory_s_own_stalls_are_no_hang():
    with open_tsim(stall_seed=1, hang_cycles=100) as target, target.connect() as device:
        output = device.allocate(2048 * 16)
        stores = [Store(dram_base=output.address // 16, y_size=1, x_size=2048)] * 40
        wait = [Store(push_prev=True), token(Queue.COMPUTE, pop_next=True)]
        assert run(device, *stores, *wait).cycles > 40 * 4096


@STALLS
@pytest.mark.parametrize("path", recorded("good/insn-padded-load-3") + recorded("good/insn-alu-1"))
def test_some_recorded_programs(path, stalls):
    assert cli("replay", path, "--board", "tsim", *stalls).code == 0


@pytest.mark.slow
@STALLS
@pytest.mark.parametrize("path", recorded("good/*"))
def test_every_recorded_program(path, stalls):
    outcome = cli("replay", path, "--board", "tsim", *stalls)
    assert outcome.code == 0, outcome.output


@pytest.mark.slow
@STALLS
def test_resnet18(stalls):
    outcome = cli("bench", "--board", "tsim", "--workload", "resnet18", *stalls, timeout=590)
    assert outcome.code == 0, outcome.output
    assert len(outcome.report["results"]) >= 10
