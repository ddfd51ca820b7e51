"""Tilings that override the planner's choice: measured ones from a log, and pinned ones."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from harness.core.errors import InputError, errors_about
from harness.core.files import check_format, read_text, write_atomically
from harness.core.locks import locked
from harness.isa.config import Config
from harness.workloads.layers import Layer
from harness.workloads.tiling import Tiling

FORMAT = 1
MAX_LOG_BYTES = 16 << 20
_EVERY_LAYER = ""
_LOG_FIX = "name a file that `vta-harness tune` wrote, or a new one for it to write"

Key = tuple[str, str, str]


@dataclass(frozen=True)
class Record:
    """A winner. `layer` is for the reader: a layer is known by its shape, whatever its name."""

    layer: str
    shape: str
    config: str
    device: str
    tiling: str
    unit: str
    cost: float
    default_cost: float

    @property
    def key(self) -> Key:
        return self.shape, self.config, self.device


def read_log(path: Path, *, missing_ok: bool = False) -> dict[Key, Record]:
    """With `missing_ok`, a file that is absent or empty is a new log."""
    if missing_ok and (not os.path.exists(path) or (path.is_file() and not path.stat().st_size)):
        return {}
    text = read_text(path, "tuning log", MAX_LOG_BYTES)
    with errors_about(f"tuning log {path}", "bad-tuning"):
        return {record.key: record for record in _parse(text)}


def update_log(path: Path, winners: Iterable[Record]) -> None:
    """Add to the log, or start it. Runs that share a log keep each other's records."""
    with locked(path):
        records = read_log(path, missing_ok=True)
        records.update((winner.key, winner) for winner in winners)
        log = {"format": FORMAT, "records": [asdict(record) for record in records.values()]}
        write_atomically(path, json.dumps(log, indent=2) + "\n")


@dataclass(frozen=True)
class Tilings:
    """A layer's own pin comes first, then a pin for every layer, then the log."""

    records: Mapping[Key, Record] = field(default_factory=dict)
    pins: Mapping[str, Tiling] = field(default_factory=dict)

    @classmethod
    def load(cls, tuning_file: Path | None, pinned: Sequence[str]) -> "Tilings":
        """Each of `pinned` is `[LAYER:]AXIS=SIZE,...`."""
        pins: dict[str, Tiling] = {}
        for text in pinned:
            layer, _, tiling = text.rpartition(":")
            name = layer.strip().casefold()
            if name in pins:
                raise InputError(
                    f"two tilings are pinned for {layer or 'every layer'}",
                    "keep one, with all of its axes separated by commas",
                    kind="bad-tiling",
                )
            pins[name] = Tiling.parse(tiling)
        return cls(read_log(Path(tuning_file)) if tuning_file else {}, pins)

    def check_names(self, layers: Sequence[Layer]) -> None:
        """Refuse a pin that names none of `layers`, which would silently do nothing."""
        known = {_EVERY_LAYER, *(layer.name.casefold() for layer in layers)}
        if unknown := [name for name in self.pins if name not in known]:
            raise InputError(
                f"a tiling is pinned for {unknown[0]!r}, and no such layer is being run",
                f"name one of {', '.join(layer.name for layer in layers)}",
                kind="bad-tiling",
            )

    def choose(self, layer: Layer, config: Config, device: str) -> Tiling | None:
        """None leaves the choice to the planner."""
        if pin := self.pins.get(layer.name.casefold()) or self.pins.get(_EVERY_LAYER):
            return pin
        record = self.records.get((layer.shape, str(config), device))
        return Tiling.parse(record.tiling) if record else None


def _parse(text: str) -> list[Record]:
    try:
        log = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}", _LOG_FIX) from None
    if isinstance(log, dict):
        check_format(log.get("format", 1), FORMAT)
    if not isinstance(log, dict) or not isinstance(log.get("records"), list):
        raise InputError('there is no list of "records"', _LOG_FIX)
    return [_record(number, fields) for number, fields in enumerate(log["records"], 1)]


def _record(number: int, fields: Any) -> Record:
    for name, kind in Record.__annotations__.items():
        value = fields.get(name) if isinstance(fields, dict) else None
        if not isinstance(value, str if kind is str else int | float):
            raise InputError(
                f"record {number}: {name} is {'missing' if value is None else f'{value!r:.40}'}",
                f"give {name} as {'text' if kind is str else 'a number'}, or delete the record",
            )
    with errors_about(f"record {number}"):
        Tiling.parse(fields["tiling"])
    return Record(**{name: fields[name] for name in Record.__annotations__})
