import json
import pickle
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

from harness.commands.bench import bench
from harness.commands.layers import LayerCase
from harness.commands.tune import tune
from harness.core.errors import Finding, InputError
from harness.core.progress import SILENT
from harness.core.results import Result
from harness.isa.config import Config
from harness.lab.resolve import resolve
from harness.planner.plans import best_tilings, plan_layer
from harness.planner.tiling import Tiling
from harness.planner.tuning import Tilings, read_log
from harness.scheduling.trials import run_case
from harness.settings.options import DeviceOptions, TsimOptions
from harness.workloads.layers import Layer
from tests.support import cli

LAYER = Layer("small", height=12, width=12, in_channels=32, out_channels=48, kernel=3, pad=1)
RANKED = best_tilings(LAYER, Config(), 4)
LOG = Path("log.json")


def scripted(costs, unit="cycles", device="rig", wrong=None):
    """Stands in for a device on which candidate n takes the next of `costs[n]`."""
    costs = [iter(each) for each in costs]

    def results(trials):
        for trial in (case.plan for case in trials):
            at = RANKED.index(trial.tiling)
            yield Result(
                name=trial.layer.name,
                passed=at != wrong,
                simulated=unit == "cycles",
                config=str(Config()),
                findings=[Finding("mismatch", "wrong")] * (at == wrong),
                details={"identity": device, "tiling": str(trial.tiling), "estimated_cycles": 1},
                **{unit: next(costs[at])},
            )
            if at == wrong:
                return

    return lambda trials: list(results(trials))


def tune_on(run_trials, **keywords):
    with mock.patch("harness.commands.tune.open_trials", lambda *_: nullcontext(run_trials)):
        return tune([LAYER], **keywords)


def chosen(device="rig", layer=LAYER, config=None, pins=()):
    return Tilings.load(LOG, pins).choose(layer, config or Config(), device)


def test_the_fastest_wins_and_is_found_by_shape_config_and_device():
    report = tune_on(scripted([[100], [120], [90]]), tuning=LOG, trials=3)
    (result,) = report.results
    assert report.ok and result.cycles == 90 and "10.00% under the default" in result.note
    assert [trial["cycles"] for trial in result.details["trials"]] == [100, 120, 90]
    assert chosen() == chosen(layer=replace(LAYER, name="renamed")) == RANKED[2]
    assert chosen(device="other") is None
    assert chosen(config=Config(isa="0.0.1")) is None
    assert chosen(layer=replace(LAYER, pad=0)) is None


def test_the_default_keeps_a_tie():
    tune_on(scripted([[100], [100], [101]]), tuning=LOG, trials=3)
    assert chosen() == RANKED[0]


@pytest.mark.parametrize(
    ("rematch", "winner"), [([8, 8, 8, 8, 8], 1), ([8, 8, 11, 8, 8], 0), ([9.99] * 5, 0)]
)
def test_a_timed_winner_must_win_every_round_of_a_rematch(rematch, winner):
    device = scripted([[10] * 6, [5, *rematch]], unit="seconds")
    tune_on(device, tuning=LOG, trials=2)
    assert chosen() == RANKED[winner]


def test_a_wrong_answer_fails_the_layer_and_logs_nothing():
    report = tune_on(scripted([[100], [5], []], wrong=1), tuning=LOG, trials=3)
    assert report.exit_code == 1 and [finding.kind for finding in report.findings] == ["mismatch"]
    assert read_log(LOG) == {}


def test_a_later_run_keeps_other_devices_and_an_earlier_winner():
    tune_on(scripted([[9], [9], [9], [8]]), tuning=LOG, trials=4)
    tune_on(scripted([[9], [], [], [8]]), tuning=LOG, trials=1)
    tune_on(scripted([[7], [], [], [8]], device="other"), tuning=LOG, trials=1)
    assert (chosen(), chosen("other")) == (RANKED[3], RANKED[0])


def test_pins_come_before_the_log():
    tune_on(scripted([[1]]), tuning=LOG, trials=1)
    assert chosen(pins=["rows=2"]) == Tiling.parse("rows=2")
    assert chosen(pins=["SMALL:rows=3", "rows=2"]) == Tiling.parse("rows=3")
    assert chosen(pins=["other:rows=3"]) == RANKED[0]
    with pytest.raises(InputError, match="two tilings are pinned for Small"):
        chosen(pins=["small:rows=3", "Small:cols=2"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 1, "reco', "not valid JSON"),
        ('{"format": 2}', "upgrade vta-harness"),
        (Config().to_json(), 'no list of "records"'),
        ('{"records": [{"layer": "C2"}]}', "record 1: shape is missing"),
    ],
)
def test_a_file_that_is_no_log_is_refused_and_left_alone(content, message):
    LOG.write_text(content)
    report = tune([LAYER], tuning=LOG)
    assert report.exit_code == 2 and message in str(report.findings[0])
    assert LOG.read_text() == content


def test_a_trial_runs_alone_after_pickling():
    trial = LayerCase(plan_layer(LAYER, Config(), RANKED[1]), seed=0), resolve(DeviceOptions())
    (result,) = run_case(*pickle.loads(pickle.dumps(trial)), SILENT).results
    assert result.passed and result.details["tiling"] == str(RANKED[1])


def test_bench_runs_what_tune_logged():
    tuned = cli("tune", "--layer", "C10", "--trials", 3, "--tuning", LOG)
    assert tuned.code == 0
    trials = tuned.report["results"][0]["trials"]
    assert len(trials) == 3 and all(trial["passed"] for trial in trials)

    log = json.loads(LOG.read_text())
    assert log["records"][0]["cost"] <= log["records"][0]["default_cost"]
    log["records"][0]["tiling"] = trials[2]["tiling"]
    LOG.write_text(json.dumps(log))
    run = cli("bench", "--layer", "C10", "--tuning", LOG)
    assert run.code == 0 and run.report["results"][0]["tiling"] == trials[2]["tiling"]


def test_on_fsim_the_estimate_decides_and_not_the_hosts_time():
    (winner,) = tune([LAYER], tuning=LOG, trials=4).results
    estimates = [trial["estimated_cycles"] for trial in winner.details["trials"]]
    (record,) = read_log(LOG).values()
    assert record.unit == "estimated_cycles"
    assert (record.cost, record.default_cost) == (min(estimates), estimates[0])
    (tuned,) = bench([LAYER], tuning=LOG).results
    assert tuned.details["estimated_cycles"] == min(estimates)


def test_on_rtl_the_fewest_cycles_win_and_bench_gets_them():
    device = DeviceOptions(board="tsim", tsim=TsimOptions(mem_latency=300))
    (winner,) = tune([LAYER], device, tuning=LOG, trials=4).results
    assert winner.cycles == min(trial["cycles"] for trial in winner.details["trials"])
    (tuned,) = bench([LAYER], device, tuning=LOG).results
    assert (tuned.cycles, tuned.details["tiling"]) == (winner.cycles, winner.details["tiling"])
    (warning,) = bench([LAYER, replace(LAYER, name="taller", height=13)], tuning=LOG).findings
    assert (warning.kind, "no tiling of small, taller" in warning.message) == ("not-tuned", True)


def test_bench_runs_a_pinned_tiling():
    run = cli("bench", "--layer", "C10", "--tiling", "C10:rows=3,out=5")
    assert run.code == 0 and "out=5,rows=3," in run.report["results"][0]["tiling"]


@pytest.mark.parametrize(
    ("pin", "message"),
    [("C2:rows=99", "nearest legal value is rows=56"), ("C99:rows=1", "no such layer")],
)
def test_a_bad_pin_is_bad_input_even_where_the_device_is_broken(pin, message):
    Path("broken.so").write_text("not a library")
    run = cli("bench", "--layer", "C2", "--tiling", pin, "--runtime", "broken.so")
    assert (run.code, run.kinds) == (2, ["bad-tiling"]) and message in run.output
