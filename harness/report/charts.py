"""Inline SVG for the HTML report. Every name that goes in is escaped."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from harness.core.results import Result

_USUAL_BUS_BITS = 64
_WIDTH, _HEIGHT, _LEFT, _BOTTOM, _MARGIN = 480, 330, 52, 40, 16
_MAP_COLUMNS, _CELL = 64, 10
_MAX_LABELS = 24


@dataclass(frozen=True)
class Point:
    """A result in operations per cycle, which needs no clock."""

    name: str
    intensity: float
    peak: float
    bus_bytes: float
    reached: float | None
    """None where the device gives no hardware time."""

    @classmethod
    def of(cls, result: Result) -> "Point | None":
        details = result.details
        if not result.ops or "bytes_read" not in details:
            return None
        peak, reached = details["peak_ops_per_cycle"], None
        if result.cycles:
            reached = result.ops / result.cycles
        elif "gops" in details and "peak_gops" in details:
            reached = details["gops"] / details["peak_gops"] * peak
        bus_bytes = (details["bus_bits"] or _USUAL_BUS_BITS) / 8
        return cls(result.name, result.ops / details["bytes_read"], peak, bus_bytes, reached)

    @property
    def ceiling(self) -> float:
        return min(self.peak, self.intensity * self.bus_bytes)


def bar(point: Point | None) -> str:
    """The share of the peak: solid if measured, hollow if only a ceiling."""
    if point is None:
        return ""
    share = (point.reached or point.ceiling) / point.peak
    style, prefix = ("reached", "") if point.reached else ("ceiling", "&le; ")
    return (
        '<svg class="bar" viewBox="0 0 100 10" preserveAspectRatio="none" aria-hidden="true">'
        '<rect class="track" width="100" height="10"/>'
        f'<rect class="{style}" width="{min(share, 1) * 100:.1f}" height="10"/></svg>'
        f" {prefix}{share:.0%}"
    )


def roofline(points: Sequence[Point]) -> str:
    peak, bus = points[0].peak, points[0].bus_bytes
    knee, heights = peak / bus, [point.reached or point.ceiling for point in points]
    intensities = [knee, *(point.intensity for point in points)]
    left, right = min(intensities) / 2, max(intensities) * 2
    low = min(*heights, left * bus)
    x = _log_scale(left, right, _LEFT, _WIDTH - _MARGIN)
    y = _log_scale(low / 1.2, peak * 1.25, _HEIGHT - _BOTTOM, _MARGIN)
    parts = []
    for tick in _powers_of_two(left, right):
        parts.append(f'<path class="grid" d="M{x(tick):.1f} {_MARGIN}V{_HEIGHT - _BOTTOM}"/>')
        parts.append(_text(x(tick), _HEIGHT - _BOTTOM + 14, f"{tick:g}", "middle"))
    for tick in _powers_of_two(low / 1.2, peak * 1.25):
        parts.append(f'<path class="grid" d="M{_LEFT} {y(tick):.1f}H{_WIDTH - _MARGIN}"/>')
        parts.append(_text(_LEFT - 5, y(tick) + 4, f"{tick:g}", "end"))
    corners = ((left, left * bus), (knee, peak), (right, peak))
    roof = " ".join(f"{x(across):.1f},{y(up):.1f}" for across, up in corners)
    parts.append(f'<polyline class="roof" points="{roof}"/>')
    labelled: list[tuple[float, float]] = []
    for point, height in zip(points, heights, strict=True):
        across, up = x(point.intensity), y(height)
        parts.append(
            f'<circle class="{"reached" if point.reached else "ceiling"}" cx="{across:.1f}" '
            f'cy="{up:.1f}" r="4"><title>{escape(point.name)}</title></circle>'
        )
        if len(points) <= _MAX_LABELS:
            rows = itertools.chain([up + 16, up - 9], itertools.count(up + 27, 11))
            up = next(row for row in rows if _is_clear(across, row, labelled))
            labelled.append((across, up))
            parts.append(_text(across, up, point.name[:12], "middle"))
    parts.append(_text(_WIDTH / 2, _HEIGHT - 6, "operations per byte read", "middle"))
    upright = _text(-_HEIGHT / 2, 12, "operations per cycle", "middle")
    parts.append(f'<g transform="rotate(-90)">{upright}</g>')
    return _svg("roofline", _WIDTH, _HEIGHT, parts)


def mismatch_map(details: Mapping[str, Any]) -> str:
    """The output in memory order, with each cell as dark as the share of it that is wrong."""
    size, cells = details["map"]["outputs_per_cell"], details["map"]["wrong"]
    parts = []
    for index, wrong in enumerate(cells):
        row, column = divmod(index, _MAP_COLUMNS)
        place = f'x="{column * _CELL}" y="{row * _CELL}" width="{_CELL - 1}" height="{_CELL - 1}"'
        if wrong:
            title = f"<title>{wrong} wrong from output {index * size}</title>"
            opacity = 0.4 + 0.6 * wrong / size
            parts.append(f'<rect class="wrong" {place} opacity="{opacity:.2f}">{title}</rect>')
        else:
            parts.append(f'<rect class="track" {place}/>')
    rows = math.ceil(len(cells) / _MAP_COLUMNS)
    return _svg("map", _MAP_COLUMNS * _CELL, rows * _CELL, parts)


def _is_clear(x: float, y: float, labels: Sequence[tuple[float, float]]) -> bool:
    return all(abs(x - other_x) >= 24 or abs(y - other_y) >= 11 for other_x, other_y in labels)


def _svg(name: str, width: int, height: int, parts: Sequence[str]) -> str:
    opening = f'<svg class="{name}" role="img" aria-label="{name}" viewBox="0 0 {width} {height}">'
    return f"{opening}{''.join(parts)}</svg>"


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _log_scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: start + (end - start) * math.log(value / low) / math.log(high / low)


def _powers_of_two(low: float, high: float) -> list[float]:
    exponents = range(math.ceil(math.log2(low)), math.floor(math.log2(high)) + 1)
    return [2.0**exponent for exponent in exponents[:: len(exponents) // 10 + 1]]
