"""The regression gate: hold this run's figures to those of an earlier result file."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.core.errors import Finding, InputError
from harness.core.results import Result
from harness.report.json_file import read_results
from harness.targets.base import Target
from harness.workloads.layers import Layer

CYCLE_THRESHOLD_PERCENT = 0
WALL_THRESHOLD_PERCENT = 20
SPREAD_SAMPLES = 7
"""A wall time is judged only once this many runs have shown its spread."""
_TIMER_SECONDS = 50e-6
_RECORD = "record one with the same --board and --config: vta-harness bench --json FILE"


@dataclass(frozen=True)
class Baseline:
    path: Path
    rows: dict[str, dict[str, Any]]
    threshold: float | None

    def runs_needed(self, name: str) -> int:
        return SPREAD_SAMPLES if name in self.rows and not self.rows[name].get("cycles") else 1

    def judge(self, result: Result) -> None:
        """Add the change to `result`, and fail it if that is past the threshold."""
        old = self.rows.get(result.name)
        if old is None:
            result.note = "not in the baseline"
            cause = f"{result.name} was not compared: {self.path} has no pass of that layer"
            result.findings.append(Finding("not-compared", cause, _RECORD, "warning"))
        elif result.passed:
            exact = bool(old.get("cycles") and result.cycles)
            change = self._in_cycles(old, result) if exact else self._in_seconds(old, result)
            result.details["baseline"] = change
            result.note = f"{change['change']:+.2%} {'cycles' if exact else 'wall time'}"
            if change["regressed"]:
                result.passed = False
                result.findings.append(self._regression(result.name, change))

    def _in_cycles(self, old: dict[str, Any], result: Result) -> dict[str, Any]:
        allowed = (CYCLE_THRESHOLD_PERCENT if self.threshold is None else self.threshold) / 100
        now = result.cycles or 0
        return _change("cycles", old["cycles"], now, allowed, now > old["cycles"] * (1 + allowed))

    def _in_seconds(self, old: dict[str, Any], result: Result) -> dict[str, Any]:
        before, samples = old.get("seconds"), result.details["samples"]
        if not before or old.get("cycles"):
            raise _refusal(self.path, f"counts cycles for {result.name}, and this device does not")
        allowed = (WALL_THRESHOLD_PERCENT if self.threshold is None else self.threshold) / 100
        earlier = old.get("samples") or []
        allowed += _spread(samples) + _spread(earlier if len(earlier) > 1 else samples)
        # Other load on the machine only adds time, so compare the fastest run.
        regressed = min(samples) > before * (1 + allowed) + _TIMER_SECONDS
        return _change("seconds", before, result.seconds or 0, allowed, regressed)

    def _regression(self, name: str, change: dict[str, Any]) -> Finding:
        style = "," if change["unit"] == "cycles" else ".6f"
        return Finding(
            "regression",
            f"{name} is right but slower: {change['now']:{style}} {change['unit']} against "
            f"{change['before']:{style}} in {self.path} ({change['change']:+.2%}; "
            f"{change['allowed']:.1%} is allowed)",
            "find what slowed it; if that is meant, record a new baseline or raise --threshold",
            details={"name": name, **change},
        )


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
            raise _refusal(path, "has no layer in common with this run, by name and shape")

    def for_target(self, target: Target) -> Baseline:
        def device_of(row: dict[str, Any]) -> tuple[object, ...]:
            return row.get("identity", row.get("board")), row.get("config"), row.get("simulated")

        ours = target.identity, str(target.request.config), target.request.simulated
        if rows := {row["name"]: row for row in self.rows if device_of(row) == ours}:
            return Baseline(self.path, rows, self.threshold)
        theirs = " and ".join(sorted({_device_name(*device_of(row)) for row in self.rows}))
        raise _refusal(self.path, f"is from {theirs}, and this run is on {_device_name(*ours)}")


def _device_name(*device: object) -> str:
    identity, config, simulated = device
    return f"{identity}{' (simulated)' if simulated else ''} with config {config or 'unknown'}"


def _is_of(row: dict[str, Any], layer: Layer) -> bool:
    shape = json.loads(json.dumps(vars(layer)))
    return bool(row.get("ops") == layer.ops and row.get("layer", shape) == shape)


def _spread(samples: Sequence[float]) -> float:
    """The interquartile range as a share of the median."""
    if len(samples) < 2:
        return 0
    low, median, high = statistics.quantiles(samples, method="inclusive")
    return (high - low) / median if median else 0


def _change(
    unit: str, before: float, now: float, allowed: float, regressed: bool
) -> dict[str, Any]:
    figures = {"before": before, "now": now, "change": now / before - 1, "allowed": allowed}
    return {"unit": unit, **figures, "regressed": regressed}


def _refusal(path: Path, cause: str) -> InputError:
    return InputError(f"baseline {path} {cause}", _RECORD, kind="bad-baseline")
