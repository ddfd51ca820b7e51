"""The agent on each pynq release, through the package's own device class."""

import shutil

import pytest

from harness.errors import InfrastructureError
from tests.onboard.releases import RELEASES, each_release
from tests.onboard.rig import Rig

MIB = 1 << 20


@pytest.mark.parametrize("version", each_release())
def test_programs_run_and_all_memory_comes_back(rig, version):
    rig.start_pl_server()
    agent = rig.connect()
    facts = agent.facts
    assert version.startswith(facts["pynq"])
    assert facts["python"].startswith(rig.release.python + ".")
    assert facts["device"] == rig.release.device
    assert facts["fclk_mhz"] == pytest.approx(100, abs=0.01)
    assert (facts["fpga_state"], facts["warnings"]) == ("operating", [])
    assert [agent.run(seed) for seed in range(20)] == [[]] * 20

    for size in (60 * MIB, 100 * MIB, 20 * MIB, 120 * MIB):  # Together, over twice the pool.
        agent.device.free(agent.device.allocate(size))
    with pytest.raises(InfrastructureError, match=r"cannot give 200\.00 MiB.* of 128\.00 MiB"):
        agent.device.allocate(200 * MIB)
    assert agent.run() == []

    assert "Traceback" not in agent.link.end()
    assert agent.process.returncode == 0
    assert rig.board.state().downloads == 1
    rig.assert_left_clean()


@pytest.mark.parametrize("version", each_release())
def test_zynq_mp_gets_its_port_widths_and_the_chisel_layout_runs(version):
    with Rig(RELEASES[version], layout="chisel", die="zu3eg") as rig:
        agent = rig.connect()
        assert [agent.run(seed) for seed in range(5)] == [[]] * 5
        agent.link.end()
        rig.assert_left_clean()


@pytest.mark.parametrize("version", each_release("3.0.1", "3.1.1", "3.1.2"))
def test_a_bitstream_that_someone_programmed_and_deleted_is_no_obstacle(rig, tmp_path):
    theirs = shutil.copy(rig.board.bitstream, tmp_path / "theirs.bit")
    rig.start(bitstream=str(theirs)).ready().link.end()
    theirs.unlink()
    assert rig.connect().run() == []


@pytest.mark.parametrize("version", each_release("2.7.0", "3.0.1", "3.1.2", "4.0.0"))
def test_a_missing_xrt_variable_is_named(rig):
    del rig.environment["XILINX_XRT"]
    with pytest.raises(InfrastructureError, match="XILINX_XRT is not set"):
        rig.start().ready()
