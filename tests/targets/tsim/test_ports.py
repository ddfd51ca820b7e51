from dataclasses import replace
from types import SimpleNamespace

import pytest

from harness.core.errors import InputError
from harness.rtl.design import Port
from harness.rtl.ports import wire
from harness.rtl.probes import find_probes
from tests.targets.tsim.puppet import Action, copy_puppet, open_puppet

FROM_MASTER = (
    "aw_valid aw_addr aw_len w_valid w_data w_last b_ready ar_valid ar_addr ar_len r_ready"
)
FROM_SLAVE = "aw_ready w_ready b_valid ar_ready r_valid r_data"


def bus(pattern, master):
    ports = []
    for signals, is_output in ((FROM_MASTER, master), (FROM_SLAVE, not master)):
        for channel, field in (signal.split("_") for signal in signals.split()):
            bits = "" if field in ("valid", "ready") else "bits_"
            name = pattern.format(channel, field, bits=bits, end="o" if is_output else "i")
            width = 32 if field in ("addr", "data") else 1
            ports.append(Port(name, "output" if is_output else "input", width))
    return ports


def design(host="s_axi_{}{}", memory="m_axi_{}{}", clock="clk", reset="rst"):
    single = [Port(clock, "input", 1), Port(reset, "input", 1)]
    return [*single, *bus(host, master=False), *bus(memory, master=True)]


@pytest.mark.parametrize(
    ("host", "memory", "address"),
    [
        ("io_host_{}_{bits}{}", "io_mem_{}_{bits}{}", "io_mem_ar_bits_addr"),
        ("s00_axi_{}{}", "m_axi_gmem_{}{}", "m_axi_gmem_araddr"),
        ("cfg_{}_{}_{end}", "{}_{}_{end}", "ar_addr_o"),
        ("axi_a_{}{}", "axi_b_{}{}", "axi_b_araddr"),
    ],
)
def test_naming_styles(host, memory, address):
    connections = wire("top", design(host, memory)).connections
    assert connections[address] == "mem_ar_addr[0]"


@pytest.mark.parametrize("clock", ["clock", "clk", "ACLK", "ap_clk", "clk_i", "s00_axi_aclk"])
def test_clocks(clock):
    assert wire("top", design(clock=clock)).connections[clock] == "clk"


@pytest.mark.parametrize("name", ["reset", "rst", "rst_i", "areset", "ap_rst", "sys_reset_in"])
def test_resets_that_are_active_high(name):
    assert wire("top", design(reset=name)).connections[name] == "reset"


@pytest.mark.parametrize(
    "name", ["rst_n", "rstn", "rst_ni", "ARESETN", "ap_rst_n", "nreset", "n_rst"]
)
def test_resets_that_are_active_low(name):
    assert wire("top", design(reset=name)).connections[name] == "!reset"


def test_each_master_gets_pins_of_its_own():
    wiring = wire("top", [*design(), *bus("m1_axi_{}{}", master=True)])
    assert wiring.masters == {"m_axi": 32, "m1_axi": 32}
    assert wiring.connections["m1_axi_araddr"] == "mem_ar_addr[1]"


def test_four_slaves_take_the_hls_offsets_by_name():
    others = [
        p for core in ("store", "fetch", "compute") for p in bus(core + "_{}{}", master=False)
    ]
    ports = [*design(host="load_{}{}"), *others]
    assert wire("top", ports, "hls").slaves == [0x1000, 0x3000, 0x0000, 0x2000]
    with pytest.raises(InputError, match=r"4 AXI-Lite slaves \(load, store, .*--registers hls"):
        wire("top", ports)


def test_one_slave_must_reach_all_the_hls_registers():
    assert wire("top", design(), "hls").slaves == [0]
    narrow = [replace(p, bits=12) if p.name == "s_axi_araddr" else p for p in design()]
    with pytest.raises(InputError, match="12-bit addresses cannot reach the hls registers"):
        wire("top", narrow, "hls")


@pytest.mark.parametrize("suffix", ["", "_o", "_OUT"])
def test_debug_outputs_are_found_in_any_case(suffix):
    names = ("BUSY", "WAITING", "LOAD_STARTED", "COMPUTE_STARTED", "STORE_STARTED")
    ports = [Port(f"io_DEBUG_{name}{suffix}", "output", 1) for name in names]
    probes, found = find_probes(SimpleNamespace(ports=ports, has=lambda _: False), "dut")
    assert found
    assert f"io_DEBUG_BUSY{suffix}" in probes["debug_busy"]


def test_names_that_verilator_spells_differently(tmp_path):
    source = copy_puppet(tmp_path / "rtl")
    text = source.read_text().replace("module puppet", "module my__puppet")
    source.write_text(text.replace("m_axi_", "m__axi_").replace("unrelated_input", "\\spare[0] "))
    with open_puppet(source) as puppet:
        assert puppet.run(Action.READ).cycles


def test_an_optional_port_that_is_an_unpacked_array_is_left_open():
    ports = [*design(), Port("m_axi_aruser", "output", 0)]
    assert wire("top", ports).connections["m_axi_aruser"] == ""


def with_widths(**widths):
    """The master's signals, such as `arlen`, at these widths."""
    widths = {"arlen": 8, "awlen": 8, **widths}
    replaced = {"s_axi_arlen", "s_axi_awlen", *(f"m_axi_{name}" for name in widths)}
    ports = [port for port in design() if port.name not in replaced]
    for name, bits in widths.items():
        ports.append(Port(f"m_axi_{name}", "input" if name[0] in "rb" else "output", bits))
    return wire("top", ports).wrong_widths


@pytest.mark.parametrize(
    "widths",
    [
        {},
        {"arlen": 4, "awlen": 4, "arlock": 2, "awid": 6, "wid": 6, "bid": 6},
        {"arlock": 1, "arsize": 4, "aruser": 5, "awuser": 1},
        {"arid": 3, "rid": 3, "awid": 1},
    ],
    ids=["axi4", "axi3", "spare-bits", "ids-by-direction"],
)
def test_widths_that_axi_allows_pass(widths):
    assert with_widths(**widths) == []


@pytest.mark.parametrize(
    ("widths", "problem"),
    [
        ({"arlen": 6}, "m_axi_arlen has a width of 6, and AXI gives it 8"),
        ({"awcache": 1}, "m_axi_awcache has a width of 1, and AXI gives it 4"),
        ({"bresp": 1}, "m_axi_bresp has a width of 1, and AXI gives it 2"),
        ({"arid": 8, "rid": 4}, "m_axi_arid has a width of 8, but m_axi_rid of 4"),
        ({"araddr": 40}, "m_axi_awaddr has a width of 32, but m_axi_araddr of 40"),
    ],
)
def test_a_width_that_axi_does_not_allow_is_named(widths, problem):
    assert with_widths(**widths) == [problem]
