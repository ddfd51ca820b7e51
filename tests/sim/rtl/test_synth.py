import shutil

import pytest

from harness.core.errors import DeviceError
from harness.isa.config import Config
from scripts.synth import BUFFERS, block_ram_tiles, check_block_ram, find_yosys, synthesise
from tests.support import ROOT

SMALL = Config("0.0.2", 0, 1, 6, 5, 6, 7)


def test_a_buffer_outside_block_ram_is_named():
    cells = {f"{path}u_ram.entries_q.0.0": "RAMB18E1" for path in BUFFERS.values()}
    check_block_ram(cells)
    cells[f"{BUFFERS['weight buffer']}u_ram.entries_q.0.0"] = "RAM64M"
    with pytest.raises(DeviceError, match="not in block RAM: weight buffer\n"):
        check_block_ram(cells)


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_yosys_puts_every_buffer_in_block_ram():
    cells = synthesise(find_yosys(), SMALL, 32, ROOT / "sim/rtl")
    assert all(block_ram_tiles(cells, path) for path in BUFFERS.values())


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_the_check_sees_buffers_that_yosys_put_in_luts(tmp_path):
    rtl = shutil.copytree(ROOT / "sim/rtl", tmp_path / "rtl")
    ram = rtl / "vta_ram.sv"
    ram.write_text(ram.read_text().replace('"block"', '"distributed"'))
    with pytest.raises(DeviceError, match="not in block RAM: micro-op buffer, input buffer"):
        check_block_ram(synthesise(find_yosys(), SMALL, 32, rtl))
