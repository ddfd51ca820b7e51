"""Verilog generated from upstream's Chisel design, which is kept outside the project."""

import os

import pytest

from tests.support import cli, recorded

VERILOG = os.environ.get("VTA_HARNESS_CHISEL_RTL")
CHISEL = ["--board", "tsim", "--rtl", os.path.abspath(VERILOG or ""), "--top", "VTAShell"]
# TVM's tuned schedules on this design, from a bare Verilator loop with the default memory.
TUNED_CYCLES = {
    "c2": 544_281,
    "c3": 275_853,
    "c4": 95_779,
    "c5": 499_346,
    "c6": 252_462,
    "c7": 56_381,
    "c8": 477_000,
    "c9": 243_487,
    "c10": 41_605,
    "c11": 469_200,
}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not VERILOG, reason="set VTA_HARNESS_CHISEL_RTL to VTAShell's Verilog"),
]


def cycles(*arguments):
    outcome = cli(*arguments, timeout=590)
    assert outcome.code == 0, outcome.output
    results = outcome.report["results"]
    return {r["name"].lower().removeprefix("resnet18-"): r["cycles"] for r in results}


@pytest.mark.parametrize("path", recorded("good/resnet18-*"))
def test_cycles_match_and_the_reference_rtl_predicts_them(path):
    ((layer, theirs),) = cycles("replay", path, *CHISEL).items()
    assert theirs == pytest.approx(TUNED_CYCLES[layer], rel=0.03)
    assert cycles("replay", path, "--board", "tsim")[layer] == pytest.approx(theirs, rel=0.10)


def test_the_planner_beats_the_tuned_schedules():
    planned = cycles("bench", "--workload", "resnet18", *CHISEL)
    assert sum(planned[layer] for layer in TUNED_CYCLES) < sum(TUNED_CYCLES.values())
    assert [name for name, tuned in TUNED_CYCLES.items() if planned[name] > 1.02 * tuned] == []


@pytest.mark.parametrize("seed", range(4))
def test_stalls_expose_its_unstable_write_data(seed):
    outcome = cli("bench", "--layer", "C10", "--stall-seed", seed, *CHISEL)
    assert (outcome.code, outcome.kinds) == (1, ["axi-unstable"])
    assert "unstable write data" in outcome.output


@pytest.mark.parametrize("path", recorded("broken/deadlock-borrowed-token"))
def test_a_hang_is_read_from_its_semaphores(path):
    outcome = cli("replay", path, "--skip-check", *CHISEL)
    assert (outcome.code, outcome.kinds) == (1, ["hang"])
    assert "stuck at instruction 2 (LOAD), waiting for a token from store" in outcome.output
