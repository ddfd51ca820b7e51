"""What `conform` keeps of a simulation: waves, logs and the RTL's coverage."""

import itertools
from pathlib import Path

import pytest

from harness import api
from harness.conform import suite
from harness.conform.conditions import CONDITIONS, conditions
from harness.conform.directed import directed_recipes
from harness.lab.resolve import resolve
from harness.programs.known_answer import known_answer
from tests.support import CONFIGS


@pytest.fixture
def few_programs(monkeypatch):
    def first(capabilities):
        named = directed_recipes(capabilities)
        return (each for each in named if each[0] == "gemm-byte-1" or each[0].endswith("-random"))

    monkeypatch.setattr(suite, "short_recipes", first)
    monkeypatch.setattr(suite, "deep_transfers", lambda each: itertools.islice(first(each), 1))
    monkeypatch.setattr(suite, "long_recipes", lambda _: iter(()))
    monkeypatch.setattr(suite.Suite, "_spliced", lambda _: iter(()))


def tsim(**options):
    return api.DeviceOptions(board="tsim", tsim=api.TsimOptions(**options))


def test_each_condition_powers_up_differently_and_keeps_what_the_user_chose():
    benches = [each.bench for _, each in conditions(resolve(tsim(mem_latency=7)), 0)]
    assert len({bench.init_seed for bench in benches}) == 1 + len(CONDITIONS)
    assert {bench.mem_latency for bench in benches} == {7}
    assert len(list(conditions(resolve(tsim(stall_seed=3)), 0))) == 1


def test_each_condition_keeps_its_own_log(few_programs):
    assert api.conform(tsim(sim_log="run.log"), count=0).ok
    kept = {path.name for path in Path().glob("run*.log")}
    assert kept == {f"run{suffix}.log" for suffix in ("", *CONDITIONS)}


@pytest.mark.slow
def test_each_condition_keeps_its_own_waves(few_programs):
    assert api.conform(tsim(waves="run.vcd", waves_window="0:20"), count=0).ok
    assert all(Path(f"run{suffix}.vcd").stat().st_size for suffix in ("", *CONDITIONS))


@pytest.mark.slow
def test_a_replay_keeps_the_log_of_each_config():
    configs = CONFIGS["1x16"], CONFIGS["1x16-isa001"]
    assert api.replay([known_answer(config) for config in configs], tsim(sim_log="run.log")).ok
    assert {path.name for path in Path().glob("run*.log")} == {"run.log", "run-config-2.log"}
