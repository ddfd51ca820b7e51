import json
from pathlib import Path

import pytest

from harness import api
from harness.commands.baseline import Baseline
from tests.support import CONFIGS, cli


def judged(old, threshold=None, *, cycles=None, samples=(1.0,)):
    median = sorted(samples)[len(samples) // 2]
    details = {"samples": list(samples)}
    result = api.Result(name="L", passed=True, cycles=cycles, seconds=median, details=details)
    Baseline(Path("old.json"), {"L": old}, threshold).judge(result)
    return result


@pytest.mark.parametrize(
    ("cycles", "threshold", "passes"),
    [(1000, None, True), (999, None, True), (1001, None, False), (1020, 2, True), (1021, 2, False)],
)
def test_cycles_compare_exactly(cycles, threshold, passes):
    result = judged({"cycles": 1000, "seconds": 1e-9}, threshold, cycles=cycles)
    assert result.passed == passes
    assert [finding.kind for finding in result.findings] == ["regression"] * (not passes)


def test_wall_times_allow_for_their_spread():
    slower = [1.5, 1.5, 1.5]
    assert not judged({"seconds": 1.0, "samples": [1.0, 1.0, 1.0]}, samples=slower).passed
    assert judged({"seconds": 1.0, "samples": [0.6, 1.0, 1.6]}, samples=slower).passed
    assert judged({"seconds": 1.0, "samples": [1.0, 1.0]}, samples=[1.0, 9.0, 9.0]).passed


def record(**changes):
    api.write_report(api.bench(layers=["C7"]), json="old.json")
    report = json.loads(Path("old.json").read_text())
    report["results"][0] |= changes
    Path("old.json").write_text(json.dumps(report))


def test_the_command_shows_the_change_and_names_what_it_could_not_compare():
    record(seconds=1000.0)
    outcome = cli("bench", "--layer", "C7", "--layer", "C10", "--baseline", "old.json")
    assert (outcome.code, outcome.kinds) == (0, ["not-compared"])
    assert "-100.00% wall time" in outcome.output


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"name": "other"}, "no layer in common"),
        ({"layer": {"height": 3}}, "no layer in common"),
        ({"ops": 8}, "no layer in common"),
        ({"passed": False}, "no layer in common"),
        ({"config": str(CONFIGS["4x8"])}, "is from fsim (simulated) with config 4x8"),
        ({"identity": "tsim"}, "is from tsim"),
        ({"simulated": False}, "is from fsim with"),
        ({"seconds": "fast"}, "results[0].seconds"),
    ],
)
def test_unlike_results_are_not_compared(changes, complaint):
    record(**changes)
    report = api.bench(layers=["C7"], baseline="old.json")
    assert (report.exit_code, report.results) == (2, [])
    assert complaint in report.findings[0].message


def test_a_slower_tiling_is_a_regression_in_cycles():
    layer = ("bench", "--board", "tsim", "--layer", "C10")
    Path("old.json").write_text(json.dumps(cli(*layer).report))
    assert cli(*layer, "--baseline", "old.json").code == 0
    slower = cli(*layer, "--baseline", "old.json", "--tiling", "out=1")
    assert (slower.code, slower.kinds) == (1, ["regression"])
