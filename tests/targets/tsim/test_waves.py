import re
import struct
from pathlib import Path

import pytest

from harness.agent.wire import CALL_PREFIX
from harness.core.errors import InfrastructureError
from tests.targets.tsim.puppet import Action, open_puppet, order

PERIOD_PS = 10_000


def run_cycles(vcd):
    code = re.search(r"\$var wire 64 (\S+) run_cycle", vcd)[1]
    return [int(bits, 2) for bits in re.findall(rf"^b([01]+) {re.escape(code)}$", vcd, re.M)]


def test_a_window_holds_just_its_cycles():
    with open_puppet(waves="run.vcd", waves_window="30:40") as puppet:
        puppet.run(Action.READ, beats=64)
    vcd = Path("run.vcd").read_text()
    assert "m_axi_araddr" in vcd
    assert run_cycles(vcd) == list(range(30, 41))
    times = [int(time) for time in re.findall(r"^#(\d+)$", vcd, re.M)]
    assert times[2] - times[0] == PERIOD_PS


def test_waves_reach_the_cycle_of_a_failure_and_replace_an_old_file():
    Path("run.vcd").write_text("old")
    with open_puppet(waves="run.vcd") as puppet:
        cycle = puppet.fails(Action.FATAL).details["cycle"]
    assert {cycle, cycle + 1} <= set(run_cycles(Path("run.vcd").read_text()))
    assert [path.name for path in Path().glob("*.vcd")] == ["run.vcd"]


def fst_end_time(path):
    """In picoseconds, having checked that the file has all the blocks that a viewer needs."""
    content, blocks = Path(path).read_bytes(), []
    end_time = struct.unpack_from(">Q", content, 17)[0]
    while content:
        kind, length = struct.unpack_from(">BQ", content)
        assert 8 <= length < len(content)
        blocks.append(kind)
        content = content[1 + length :]
    header, geometry, hierarchies = 0, 3, {4, 6, 7}
    assert blocks[0] == header
    assert geometry in blocks
    assert hierarchies & set(blocks)
    return end_time


def test_an_fst_file_is_complete_when_the_target_closes():
    with open_puppet(waves="out/run.fst") as puppet:
        cycles = puppet.run(Action.READ, beats=64).cycles
    assert fst_end_time("out/run.fst") > cycles * PERIOD_PS


@pytest.mark.slow
def test_an_abandoned_run_leaves_a_complete_file():
    with open_puppet(waves="run.fst", waves_window=":100", hang_cycles=10_000_000) as puppet:
        endless = puppet.memory.address, order(Action.BABBLE), 600.0
        with pytest.raises(InfrastructureError, match="did not answer"):
            puppet.device.client.call(CALL_PREFIX + "run", *endless, timeout=0.5)
    assert fst_end_time("run.fst") > 0
