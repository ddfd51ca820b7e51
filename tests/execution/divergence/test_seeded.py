"""For each seeded bug that gives a mismatch, the search agrees with the RTL's own log of writes."""

import tomllib

import pytest

from harness import api
from tests.execution.divergence.programs import tour
from tests.execution.divergence.rtl import divergence_in, edited_rtl, tsim, writes_in, wrong_writes
from tests.support import ROOT

pytestmark = pytest.mark.slow
MUTANTS = tomllib.loads((ROOT / "benchmarks/mutants.toml").read_text())["mutant"]
# These can spoil the readback, or depend on what follows an instruction.
MAY_GO_UNNAMED = {
    "forwarding-from-a-bubble",
    "pipeline-not-drained",
    "store-ignores-responses",
    "early-done",
    "token-pushed-at-start",
}


def run(name, rtl, log):
    device = tsim(rtl, sim_log=log)
    report = (
        api.replay([tour()], device) if name == "tour" else api.bench(device=device, layers=[name])
    )
    return report, writes_in(log)


@pytest.fixture(scope="module", params=["tour", "C7"])
def healthy(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("healthy")
    report, writes = run(request.param, edited_rtl(folder, logged=True), folder / "log")
    assert report.ok
    return request.param, writes


@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant["name"])
def test_the_instruction_named_is_the_first_to_write_otherwise(mutant, healthy, tmp_path):
    name, right = healthy
    rtl = edited_rtl(tmp_path, (mutant["file"], mutant["find"], mutant["replace"]), logged=True)
    report, writes = run(name, rtl, "log")
    if report.ok or report.findings[0].kind != "mismatch":
        assert report.exit_code in (0, 1)
        pytest.skip("this bug gives no mismatch in this program")
    details, wrong = divergence_in(report).details, wrong_writes(writes, right)
    if details["instruction"] is None:
        assert mutant["name"] in MAY_GO_UNNAMED
        return
    # Where the design makes every write, it is the last that memory never took.
    truth = wrong[min(wrong)] if wrong else [w for w in writes if w.buffer == "memory"][-1]
    if "too-early" in details.get("patterns", ()):
        # It comes later in the program, yet the log has it writing before its victim goes wrong.
        began = next(w.cycle for w in writes if w.instruction == details["instruction"])
        assert details["instruction"] > truth.instruction and began < truth.cycle
        return
    assert details["instruction"] == truth.instruction
    if "token" not in mutant["name"]:  # The window assumes that the design keeps to its tokens.
        first, last = map(int, details["waves_window"].split(":"))
        assert first <= truth.cycle <= last
