"""What `conform` keeps of a simulation: waves, logs and the RTL's coverage."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest

from harness import api
from harness.conform import suite
from harness.conform.conditions import CONDITIONS, conditions
from harness.conform.directed import directed_recipes
from harness.conform.shell_programs import shell_programs
from harness.core.resources import resource
from harness.lab.resolve import resolve
from harness.programs.known_answer import known_answer
from tests.support import CONFIGS, cli

SOME_IN_EVERY_STAGE = 3


@pytest.fixture
def few_programs(monkeypatch):
    def first(capabilities):
        named = directed_recipes(capabilities)
        return (each for each in named if each[0] == "gemm-byte-1" or each[0].endswith("-random"))

    monkeypatch.setattr(suite, "short_recipes", first)
    monkeypatch.setattr(suite, "deep_transfers", lambda each: itertools.islice(first(each), 1))
    monkeypatch.setattr(suite, "shell_programs", lambda n: itertools.islice(shell_programs(n), 1))
    monkeypatch.setattr(suite, "long_recipes", lambda each: itertools.islice(first(each), 1))
    monkeypatch.setattr(suite.Suite, "_spliced", lambda _: iter(()))


def tsim(**options):
    return api.DeviceOptions(board="tsim", tsim=api.TsimOptions(**options))


def test_each_condition_powers_up_differently_and_keeps_what_the_user_chose():
    benches = [each.bench for _, each in conditions(resolve(tsim(mem_latency=7)), 0)]
    assert len({bench.init_seed for bench in benches}) == 1 + len(CONDITIONS)
    assert {bench.mem_latency for bench in benches} == {7}
    assert len(list(conditions(resolve(tsim(stall_seed=3)), 0))) == 1


@pytest.mark.slow
def test_each_condition_keeps_its_own_log(few_programs):
    assert api.conform(tsim(sim_log="run.log"), count=SOME_IN_EVERY_STAGE).ok
    kept = {path.name for path in Path().glob("run*.log")}
    assert kept == {f"run{suffix}.log" for suffix in ("", *CONDITIONS)}


@pytest.mark.slow
def test_each_condition_keeps_its_own_waves(few_programs):
    device = tsim(waves="run.vcd", waves_window="0:20")
    assert api.conform(device, count=SOME_IN_EVERY_STAGE).ok
    assert all(Path(f"run{suffix}.vcd").stat().st_size for suffix in ("", *CONDITIONS))


@pytest.mark.slow
def test_a_replay_keeps_the_log_of_each_config():
    configs = CONFIGS["1x16"], CONFIGS["1x16-isa001"]
    assert api.replay([known_answer(config) for config in configs], tsim(sim_log="run.log")).ok
    assert {path.name for path in Path().glob("run*.log")} == {"run.log", "run-config-2.log"}


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--coverage"], "add --board tsim"),
        (["--board", "tsim", "--coverage", "core.sv"], "ends in .info"),
    ],
)
def test_coverage_that_cannot_be_measured_exits_2(words, complaint):
    outcome = cli("conform", *words)
    assert (outcome.code, complaint in outcome.output) == (2, True)


@pytest.mark.slow
def test_an_added_operation_shows_as_never_reached_until_it_is_declared(few_programs, tmp_path):
    rtl = shutil.copytree(resource("sim/rtl"), tmp_path / "rtl")
    for name, old, new in (
        ("vta_pkg.sv", "    AluMin = ", "    AluXor = 3'd5,\n    AluMin = "),
        ("vta_pkg.sv", "AluMin, AluMax,", "AluXor, AluMin, AluMax,"),
        ("vta_alu.sv", "AluMin:", "AluXor: operate = a ^ b;\n AluMin:"),
    ):
        (rtl / name).write_text((rtl / name).read_text().replace(old, new, 1))
    alu = rtl / "vta_alu.sv"
    line = alu.read_text().partition("AluXor")[0].count("\n") + 1

    def unreached(*operations):
        options = api.TsimOptions(rtl=[rtl], top="vta_shell", stall_seed=1)
        device = api.DeviceOptions(board="tsim", tsim=options, operations=operations)
        report = api.conform(device, count=0, coverage="rtl.info")
        assert report.ok, report.findings
        return report.run["rtl_coverage"]["unreached"].get(str(alu), [])

    assert unreached() == [line]
    record = Path("rtl.info").read_text().partition(f"SF:{alu}\n")[2].partition("end_of_record")[0]
    assert f"DA:{line},0\n" in record
    assert unreached(api.AluOperation(5, "XOR", np.bitwise_xor)) == []
