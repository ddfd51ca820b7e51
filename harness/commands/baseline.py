"""The regression gate: hold this run's figures to those of an earlier result file."""

import json
import math
import os
import shlex
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.core.errors import Finding, InputError
from harness.core.results import Result
from harness.report.json_file import read_results
from harness.targets.base import Target
from harness.targets.options import as_flags
from harness.targets.request import Request
from harness.workloads.layers import Layer

CYCLE_THRESHOLD_PERCENT = 0
WALL_THRESHOLD_PERCENT = 20
SPREAD_SAMPLES = 7
"""A wall time is judged only once this many runs have shown its spread."""
_TIMER_SECONDS = 50e-6
_REFERENCE_BUS_BITS = 64
_UNITS = {"cycles": "cycles", "estimated_cycles": "estimated cycles"}

Row = dict[str, Any]


@dataclass(frozen=True)
class Baseline:
    path: Path
    rows: dict[str, Row]
    threshold: float | None
    judges_wall_time: bool = True
    """False on our own simulators, whose speed is that of the host."""
    record: str = ""
    """The advice on how to record one for this run."""

    def runs_needed(self, name: str) -> int:
        timed = self.judges_wall_time and name in self.rows and not self.rows[name].get("cycles")
        return SPREAD_SAMPLES if timed else 1

    def judge(self, result: Result) -> None:
        """Add the change to `result`, and fail it if that is past the threshold."""
        old = self.rows.get(result.name)
        if old is None:
            result.note = "not in the baseline"
            self._not_compared(result, "has no pass of that layer on this device")
        elif not result.passed:
            return
        elif old.get("cycles") and result.cycles:
            self._in_cycles(result, "cycles", old["cycles"], result.cycles)
        elif old.get("cycles") or not old.get("seconds"):
            raise _refusal(
                self.path, f"counts cycles for {result.name}, and this device does not", self.record
            )
        elif self.judges_wall_time:
            self._in_seconds(result, old)
        else:
            self._by_estimate(result, old)

    def _in_cycles(self, result: Result, unit: str, before: int, now: int) -> None:
        allowed = (CYCLE_THRESHOLD_PERCENT if self.threshold is None else self.threshold) / 100
        change = _change(unit, before, now, allowed, now > before * (1 + allowed))
        self._conclude(result, change, _UNITS[unit], f"{now:,} {_UNITS[unit]} against {before:,}")

    def _in_seconds(self, result: Result, old: Row) -> None:
        before, samples = old["seconds"], result.details["samples"]
        allowed = (WALL_THRESHOLD_PERCENT if self.threshold is None else self.threshold) / 100
        earlier = old.get("samples") or []
        allowed += _spread(samples) + _spread(earlier if len(earlier) > 1 else samples)
        allowed += _TIMER_SECONDS / before
        # Other load on the machine only adds time, so compare the fastest run.
        now = min(samples)
        change = _change("seconds", before, now, allowed, now > before * (1 + allowed))
        figures = f"the fastest of {len(samples)} runs took {now * 1e3:,.3f} ms, against a median "
        figures += f"of {before * 1e3:,.3f} ms"
        self._conclude(result, change, f"wall time (fastest run: {now * 1e3:,.2f} ms)", figures)

    def _by_estimate(self, result: Result, old: Row) -> None:
        before, now = old.get("estimated_cycles"), result.details.get("estimated_cycles")
        design = result.details.get("estimated_for")
        if before and now and old.get("estimated_for") == design:
            self._in_cycles(result, "estimated_cycles", before, now)
            return
        change = _change("seconds", old["seconds"], result.seconds or 0, None, regressed=False)
        result.details["baseline"] = change
        result.note = f"{change['change']:+.2%} wall time (not judged)"
        lack = f"has no estimate for {design}" if design else "has no figure but wall time"
        self._not_compared(result, f"{lack}, and a simulator's wall time is that of the host")

    def _conclude(self, result: Result, change: Row, what: str, figures: str) -> None:
        result.details["baseline"] = change
        result.note = f"{change['change']:+.2%} {what}"
        if change["regressed"]:
            result.passed = False
            finding = Finding(
                "regression",
                f"{result.name} is right but slower: {figures} in {self.path} "
                f"({change['change']:+.2%}; {change['allowed']:.1%} is allowed)",
                "find what slowed it; if that is meant, record a new baseline or raise --threshold",
                details={"name": result.name, **change},
            )
            result.findings.append(finding)

    def _not_compared(self, result: Result, cause: str) -> None:
        message = f"{result.name} was not compared: {self.path} {cause}"
        result.findings.append(Finding("not-compared", message, self.record, "warning"))


class BaselineFile:
    """Read before the device is opened, so that a bad file costs no time there."""

    def __init__(self, path: Path, layers: Sequence[Layer], threshold: float | None) -> None:
        if threshold is not None and not 0 <= threshold < math.inf:
            raise InputError(f"--threshold is {threshold}", "give a percentage from 0")
        by_name = {layer.name: layer for layer in layers}
        self.path, self.threshold = path, threshold
        self.rows = [
            row
            for row in read_results(path, "baseline")
            if row["passed"] and (row.get("cycles") or row.get("seconds"))
            if row["name"] in by_name and _is_of(row, by_name[row["name"]])
        ]
        if not self.rows:
            cause = "has no layer in common with this run, by name and shape"
            raise _refusal(path, cause, "record one with the same --workload and --layer")

    def check(self, request: Request) -> None:
        """Refuse what the request alone shows to be wrong, before anything is built."""
        self._candidates(request, _foreseen_bus_bits(request))

    def for_target(self, target: Target) -> Baseline:
        request = target.request
        ours = target.identity, str(request.config), request.simulated
        candidates = self._candidates(request, target.bus_bits)
        if not (rows := [row for row in candidates if _device_of(row) == ours]):
            raise self._other_device(candidates, _device_name(*ours), request)
        return Baseline(
            self.path,
            {row["name"]: row for row in self._of_board(rows, request)},
            self.threshold,
            judges_wall_time=request.shared or request.runtime is not None,
            record=_how_to_record(request),
        )

    def _candidates(self, request: Request, bus_bits: int | None) -> list[Row]:
        """The rows of this profile, config and bus width. An identity starts with the profile."""
        name, config = request.profile.name, str(request.config)
        rows = [
            row
            for row in self.rows
            if f"{_device_of(row)[0]} ".startswith(f"{name} ") and row.get("config") == config
        ]
        if not rows:
            ours = _device_name(name, config, request.simulated)
            raise self._other_device(self.rows, ours, request)
        if fitting := [r for r in rows if not bus_bits or r.get("bus_bits") in (None, bus_bits)]:
            return fitting
        theirs = rows[0]["bus_bits"]
        fix = f"give --mem-data-bits {theirs}, or " if request.bench else ""
        raise _refusal(
            self.path,
            f"is from a {theirs}-bit memory bus, and this run's is {bus_bits} bits wide",
            fix + _how_to_record(request),
        )

    def _of_board(self, rows: list[Row], request: Request) -> list[Row]:
        """Two boards of one kind need not be equally fast."""
        if not request.shared:
            return rows
        if own := [row for row in rows if str(row.get("board")).lower() == request.name.lower()]:
            return own
        boards = sorted({str(row.get("board")) for row in rows})
        # A board that is not in the lab file goes by its profile's name, and may be this one.
        unnamed = request.profile.name in (request.name, *boards)
        if len(boards) == 1 and (request.pool or unnamed):
            return rows
        raise _refusal(
            self.path,
            f"has results of {' and '.join(boards)}, and none of the board {request.name}",
            f"name one of those with --board, or {_how_to_record(request)}",
        )

    def _other_device(self, rows: list[Row], ours: str, request: Request) -> InputError:
        theirs = " and ".join(sorted({_device_name(*_device_of(row)) for row in rows}))
        return _refusal(
            self.path,
            f"is from {theirs}, and this run is on {ours}",
            f"give the device flags that it was recorded with, or {_how_to_record(request)}",
        )


def _foreseen_bus_bits(request: Request) -> int | None:
    """None where only the opened device can tell."""
    if request.bench is None or request.rtl is None:
        return None
    if request.bench.mem_data_bits or request.rtl.is_reference:
        return request.bench.mem_data_bits or _REFERENCE_BUS_BITS
    if os.name != "posix":  # Opening the device says why it cannot run here.
        return None
    # Slow to import. The build then finds this reading of the design in the cache.
    from harness.rtl.simulator import cached_design
    from harness.rtl.verilator import find_verilator

    verilator = find_verilator(request.progress)
    design, _ = cached_design(verilator, request.rtl, request.config, None, request.progress)
    return design.data_bits


def _how_to_record(request: Request) -> str:
    command = shlex.join(["vta-harness", "bench", *as_flags(request.options), "--json", "FILE"])
    return f"record one for this device, with the same layers: {command}"


def _device_of(row: Row) -> tuple[object, ...]:
    return row.get("identity", row.get("board")), row.get("config"), row.get("simulated")


def _device_name(*device: object) -> str:
    identity, config, simulated = device
    return f"{identity}{' (simulated)' if simulated else ''} with config {config or 'unknown'}"


def _is_of(row: Row, layer: Layer) -> bool:
    shape = json.loads(json.dumps(vars(layer)))
    return bool(row.get("ops") == layer.ops and row.get("layer", shape) == shape)


def _spread(samples: Sequence[float]) -> float:
    """The interquartile range as a share of the median."""
    if len(samples) < 2:
        return 0
    low, median, high = statistics.quantiles(samples, method="inclusive")
    return (high - low) / median if median else 0


def _change(unit: str, before: float, now: float, allowed: float | None, regressed: bool) -> Row:
    figures = {"before": before, "now": now, "change": now / before - 1, "allowed": allowed}
    return {"unit": unit, **figures, "regressed": regressed}


def _refusal(path: Path, cause: str, fix: str) -> InputError:
    return InputError(f"baseline {path} {cause}", fix, kind="bad-baseline")
