"""Ports that the bench can drive, but whose widths are not those that AXI gives them."""

from collections.abc import Iterator, Mapping

from harness.rtl.design import Port

_FIELD_BITS = {"size": 3, "burst": 2, "cache": 4, "prot": 3, "qos": 4, "region": 4, "resp": 2}
_AXI3_LEN_BITS, _AXI4_LEN_BITS = 4, 8
_ALIKE = (("aw_addr", "ar_addr"), ("ar_id", "r_id"), ("aw_id", "b_id"))


def wrong_widths(bus: Mapping[str, Port]) -> Iterator[str]:
    """`bus` is keyed by signal, such as `ar_cache`. Spare bits lose nothing, so they pass."""
    ports = {signal: port for signal, port in bus.items() if port.bits}
    wanted = dict(_FIELD_BITS, len=_AXI4_LEN_BITS)
    if "w_data" in ports:
        wanted["strb"] = ports["w_data"].bits // 8
    for signal, port in ports.items():
        field = signal.partition("_")[2]
        if port.bits < wanted.get(field, 0) and (field, port.bits) != ("len", _AXI3_LEN_BITS):
            yield f"{port.name} has a width of {port.bits}, and AXI gives it {wanted[field]}"
    for signals in _ALIKE:
        one, other = map(ports.get, signals)
        if one and other and one.bits != other.bits:
            yield f"{one.name} has a width of {one.bits}, but {other.name} of {other.bits}"
