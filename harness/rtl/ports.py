"""Recognise a design's clock, reset and two buses by their names, and wire them to the bench."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from harness.core.errors import InputError
from harness.rtl.design import Port

BUS_WIDTHS = (32, 64, 128, 256, 512, 1024)

_SUFFIX = r"(?:_[io]|_in|_out)?"
_CLOCK = re.compile(rf"(?:.*_)?(?:a?clk|clock){_SUFFIX}", re.IGNORECASE)
_RESET = re.compile(
    rf"(?:.*?_)??(?P<before>n_?)?[as]?(?:rst|reset)(?P<after>_?n|_ni|_b|_l)?{_SUFFIX}",
    re.IGNORECASE,
)
_AXI = re.compile(
    r"(?P<prefix>(?:.*?_)??)(?P<channel>aw|ar|w|r|b)(?P<style>_bits_|_|)"
    rf"(?P<field>valid|ready|addr|data|strb|last|resp|id|len|size|burst|lock|cache|prot|qos){_SUFFIX}",
    re.IGNORECASE,
)
_CHANNELS = ("aw", "w", "b", "ar", "r")
_HANDSHAKES = [f"{channel}_{field}" for channel in _CHANNELS for field in ("valid", "ready")]
_REQUIRED = [*_HANDSHAKES, "aw_addr", "w_data", "ar_addr", "r_data"]
_ATTRIBUTES = {"lock": "0", "cache": "0", "prot": "0", "qos": "0"}
_ADDRESS_DEFAULTS = {"id": "0", "size": "3'($clog2(DATA_BITS / 8))", "burst": "1", **_ATTRIBUTES}


@dataclass(frozen=True)
class _Role:
    """`optional` gives the value that stands in for an absent output, and None for an input."""

    pins: str
    title: str
    is_master: bool
    required: Sequence[str]
    optional: dict[str, str | None]

    def direction(self, signal: str) -> str:
        channel, field = signal.split("_")
        from_master = (channel in ("aw", "w", "ar")) != (field == "ready")
        return "output" if from_master == self.is_master else "input"


_HOST = _Role(
    "host",
    "AXI-Lite slave",
    is_master=False,
    required=_REQUIRED,
    optional={"w_strb": None, "w_last": None, "b_resp": "0", "r_resp": "0"},
)
_MEMORY = _Role(
    "mem",
    "AXI master",
    is_master=True,
    required=[*_REQUIRED, "aw_len", "ar_len", "w_last"],
    optional={
        **{
            f"{ch}_{name}": value
            for ch in ("aw", "ar")
            for name, value in _ADDRESS_DEFAULTS.items()
        },
        "w_strb": "'1",
        "r_last": None,
        "r_id": None,
        "b_id": None,
    },
)


@dataclass(frozen=True)
class _Bus:
    prefix: str
    ports: dict[str, Port]

    @property
    def is_master(self) -> bool:
        agreeing = sum(port.direction == _MEMORY.direction(s) for s, port in self.ports.items())
        return 2 * agreeing > len(self.ports)

    def spell(self, signal: str) -> str:
        """What this design would call a port that it lacks."""
        channel, field = signal.split("_")
        alike = [s for s in self.ports if (s in _HANDSHAKES) == (signal in _HANDSHAKES)]
        example = _AXI.fullmatch(self.ports[(alike or list(self.ports))[0]].name)
        assert example
        name = f"{channel}{example['style']}{field}"
        return example["prefix"] + (name.upper() if example["field"].isupper() else name)


@dataclass(frozen=True)
class Wiring:
    """`connections` maps the design's ports to the bench's pins; `ties` sets pins that it lacks."""

    data_bits: int
    connections: dict[str, str]
    ties: dict[str, str]


def wire(top: str, ports: Sequence[Port]) -> Wiring:
    """Inputs that the bench does not know are tied to 0, and such outputs are left open."""
    connections = {
        port.name: "'0" if port.direction == "input" and port.bits else "" for port in ports
    }
    ties: dict[str, str] = {}
    problems = _wire_clock_and_reset(ports, connections)
    buses = _find_buses(ports)
    for role in (_HOST, _MEMORY):
        problems += _wire_bus(role, buses, connections, ties)
    widths = {pin: port.bits for port in ports if (pin := connections[port.name])}
    problems = problems or _check_widths(widths)
    if problems:
        raise InputError(
            "\n  ".join([f"the ports of {top} do not fit the bench:", *problems]),
            "check --top, or wrap the design in a module with the ports that docs/tsim.md lists",
            kind="rtl-ports",
        )
    return Wiring(widths["mem_r_data"], connections, ties)


def _wire_clock_and_reset(ports: Sequence[Port], connections: dict[str, str]) -> list[str]:
    for port in ports:
        if port.direction != "input" or port.bits != 1:
            continue
        if _CLOCK.fullmatch(port.name):
            connections[port.name] = "clk"
        elif reset := _RESET.fullmatch(port.name):
            connections[port.name] = "!reset" if reset["before"] or reset["after"] else "reset"
    wired = {pin.lstrip("!") for pin in connections.values()}
    examples = {
        "clk": "missing a clock, such as clock, clk, aclk or ap_clk",
        "reset": "missing a reset, such as reset, rst, rst_n or aresetn",
    }
    return [problem for pin, problem in examples.items() if pin not in wired]


def _find_buses(ports: Sequence[Port]) -> list[_Bus]:
    buses: dict[str, _Bus] = {}
    for port in ports:
        if found := _AXI.fullmatch(port.name):
            bus = buses.setdefault(found["prefix"].lower(), _Bus(found["prefix"], {}))
            bus.ports[f"{found['channel']}_{found['field']}".lower()] = port
    # One or two such names are a coincidence, as in `debug_r_valid`.
    return [bus for bus in buses.values() if len(bus.ports) > 2]


def _wire_bus(
    role: _Role, buses: Sequence[_Bus], connections: dict[str, str], ties: dict[str, str]
) -> list[str]:
    candidates = [bus for bus in buses if bus.is_master == role.is_master]
    if not candidates:
        chisel, xilinx = ("io_mem", "m_axi") if role.is_master else ("io_host", "s_axi")
        names = ", ".join(role.required)
        return [
            f"missing an {role.title} ({names}), named like {chisel}_ar_valid and "
            f"{chisel}_ar_bits_addr, or {xilinx}_arvalid and {xilinx}_araddr"
        ]
    if len(candidates) > 1:
        names = ", ".join(f"{bus.prefix}*" for bus in candidates)
        return [f"the bench drives one {role.title}, and there are {len(candidates)}: {names}"]
    bus = candidates[0]
    required = [*role.required, *(["r_id"] if role.is_master and "ar_id" in bus.ports else [])]
    problems = []
    if missing := [bus.spell(signal) for signal in required if signal not in bus.ports]:
        problems.append(f"the {role.title} is missing {', '.join(missing)}")
    for signal in (*role.required, *role.optional):
        if port := bus.ports.get(signal):
            connections[port.name] = f"{role.pins}_{signal}"
            if port.direction != role.direction(signal):
                problems.append(f"{port.name} must be an {role.direction(signal)}")
        elif value := role.optional.get(signal):
            ties[f"{role.pins}_{signal}"] = value
    return problems


def _check_widths(bits: dict[str, int]) -> list[str]:
    problems = []
    read, write = bits["mem_r_data"], bits["mem_w_data"]
    if read != write or read not in BUS_WIDTHS:
        problems.append(
            f"the AXI master reads {read} bits and writes {write}; both must be the same one of "
            + ", ".join(map(str, BUS_WIDTHS))
        )
    elif bits.get("mem_w_strb", write // 8) != write // 8:
        problems.append(f"the AXI master has {bits['mem_w_strb']} strobes for {write} data bits")
    if (address := min(bits["mem_ar_addr"], bits["mem_aw_addr"])) < 32:
        problems.append(f"the AXI master's addresses have {address} bits, and need at least 32")
    if (data := {bits["host_w_data"], bits["host_r_data"]}) != {32}:
        problems.append(f"the AXI-Lite slave's data has {max(data - {32})} bits, and needs 32")
    return problems
