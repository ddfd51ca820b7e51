"""What the result file records of a device. Each field is the JSON key of the same name."""

from dataclasses import dataclass, field
from typing import Any, TypedDict


class DeviceFacts(TypedDict, total=False):
    """What a device is. `--resume` reuses a result only while these are unchanged."""

    identity: str
    simulated: bool
    dialect: str
    clock_mhz: float | None
    config: dict[str, str | int]
    operations: list[str]
    check_skipped: bool
    library_sha256: str | None
    machine: str
    bitstream_sha256: str
    registers: str
    rtl_top: str
    rtl_hash: str
    rtl_defines: dict[str, str]
    verilator: str
    bench: dict[str, int | None]


class PlaceFacts(TypedDict, total=False):
    """Where it and its files were, and what was found on connecting."""

    board: str
    address: str
    mac: str | None
    uploaded: list[str]
    library: str
    preload: dict[str, str | None]
    bitstream: str
    rtl_sha256: dict[str, str]
    verilator_origin: str
    providers: dict[str, str]
    server_python: str
    system: dict[str, Any]
    probed: bool


@dataclass
class Provenance:
    device: DeviceFacts = field(default_factory=DeviceFacts)
    place: PlaceFacts = field(default_factory=PlaceFacts)
