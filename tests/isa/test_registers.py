"""The driver, the virtual board and the RTL share one map, so it is held to upstream's here."""

from harness.isa.registers import REGISTER_LAYOUTS


def test_the_hls_map_is_that_of_upstreams_pynq_driver():
    """From config/pkg_config.py and src/pynq/pynq_driver.h of apache/tvm-vta."""
    base, hls = 0x43C00000, REGISTER_LAYOUTS["hls"]
    cores = {"control": 0x43C00000, "load": 0x43C01000, "compute": 0x43C02000, "store": 0x43C03000}
    inside = {
        "control": {"count": 0x10, "address": 0x18},
        "load": {"inp_base": 0x10, "wgt_base": 0x18},
        "compute": {"done": 0x18, "uop_base": 0x20, "acc_base": 0x28},
        "store": {"out_base": 0x10},
    }
    expected = cores | {
        name: cores[core] + at for core, offsets in inside.items() for name, at in offsets.items()
    }
    assert {name: base + at for name, at in hls.offsets.items()} == expected
    assert hls.control_bits["start"] | hls.control_bits["auto_restart"] == 0x81


def test_the_chisel_map_is_that_of_upstreams_vcr():
    """Control, one event counter, one value, six pointers and one more counter, a word each."""
    pointers = ["address", "uop_base", "inp_base", "wgt_base", "acc_base", "out_base"]
    names = ["control", "cycles", "count", *pointers, "acc_writes"]
    assert REGISTER_LAYOUTS["chisel"].offsets == {name: 4 * n for n, name in enumerate(names)}
