"""The HTML report: one page that needs no other file, and runs no script."""

import json
from collections.abc import Sequence
from html import escape
from pathlib import Path

from harness.core.errors import Finding
from harness.core.results import Report, Result
from harness.core.version import VERSION
from harness.report import charts
from harness.report.comparison import comparison, legend
from harness.report.table import caveat, columns_for, device_heading
from harness.report.terminal import summary, verdict

_MAX_PASSES_SHOWN = 300
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def to_html(report: Report) -> str:
    title = escape(f"{'PASSED' if report.ok else 'FAILED'}: vta-harness {report.command}")
    devices: dict[str, list[Result]] = {}
    for result in report.results:
        devices.setdefault(device_heading(result) if result.board else "", []).append(result)
    provenance = json.dumps({"vta-harness": VERSION, **report.run}, indent=2, default=str)
    return "\n".join(
        [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            f"<title>{title}</title>",
            f"<style>{Path(__file__).with_suffix('.css').read_text()}</style></head><body>",
            f'<header class="{"ok" if report.ok else ""}"><h1>{title}</h1>',
            f"<p>{escape(summary(report))}</p></header>",
            *map(_finding, report.findings),
            *_comparison(report),
            *(_device(heading, results) for heading, results in devices.items()),
            "<details><summary>What reproduces this run</summary>",
            f"<pre>{escape(provenance)}</pre></details></body></html>\n",
        ]
    )


def _finding(finding: Finding) -> str:
    parts = [f"<pre><b>{finding.severity}</b>: {escape(finding.message)}</pre>"]
    if "map" in finding.details:
        size = finding.details["map"]["outputs_per_cell"]
        caption = f"The wrong outputs, in memory order: each cell stands for {size}."
        parts += [charts.mismatch_map(finding.details), f'<p class="caption">{caption}</p>']
    if finding.fix:
        parts.append(f"<pre><b>fix</b>: {escape(finding.fix)}</pre>")
    return f'<div class="finding {finding.severity}">{"".join(parts)}</div>'


def _comparison(report: Report) -> list[str]:
    def line(tag: str, cells: Sequence[str]) -> str:
        first, *others = map(escape, cells)
        rest = "".join(f"<{tag}>{cell}</{tag}>" for cell in others)
        return f'<tr><{tag} class="left">{first}</{tag}>{rest}</tr>'

    if not (table := comparison(report)):
        return []
    rows = line("th", table[0]) + "".join(line("td", cells) for cells in table[1:])
    caption = f'<p class="caption">{escape("; ".join(legend(report)))}</p>'
    body = f'<section class="device"><div><table>{rows}</table></div></section>'
    return ["<h2>Comparison</h2>", caption, body]


def _device(heading: str, results: Sequence[Result]) -> str:
    notes = [caveat(results[0])] if results[0].seconds is not None else []
    if len(results) > _MAX_PASSES_SHOWN:
        notes.append(f"{sum(result.passed for result in results)} passes are not listed")
        results = [result for result in results if not result.passed]
    points = [point for point in map(charts.Point.of, results) if point]
    return (
        f'<h2>{escape(heading)}</h2><p class="caption">{escape("; ".join(filter(None, notes)))}</p>'
        f'<section class="device"><div>{_table(results, bool(points))}</div>'
        f"{_roofline(points) if points else ''}</section>"
    )


def _table(results: Sequence[Result], with_bars: bool) -> str:
    columns = columns_for(results)
    compared = any("baseline" in result.details for result in results)
    titles = ['<th></th><th class="left">name</th>', *(f"<th>{c.title}</th>" for c in columns)]
    titles += ['<th class="left">of the peak</th>'] * with_bars + [
        "<th>baseline</th><th>change</th>"
    ] * compared
    rows = []
    for result in results:
        cells = [f'<td class="left {verdict(result)}">{verdict(result)}</td>']
        cells.append(f'<td class="left">{escape(result.name)}</td>')
        cells += [f"<td>{column.show(column.value(result))}</td>" for column in columns]
        cells += [f'<td class="left">{charts.bar(charts.Point.of(result))}</td>'] * with_bars
        note = f'<td class="left note">{escape(result.note)}</td>'
        cells.append(_baseline(result) if compared else note)
        rows.append(f"<tr>{''.join(cells)}</tr>")
    return f"<table><tr>{''.join(titles)}</tr>{''.join(rows)}</table>" if rows else ""


def _baseline(result: Result) -> str:
    if (old := result.details.get("baseline")) is None:
        return "<td>-</td><td>-</td>"
    before = f"{old['before']:,}" if old["unit"] == "cycles" else f"{old['before'] * 1e3:,.2f} ms"
    return f"<td>{before}</td><td>{old['change']:+.2%}</td>"


def _roofline(points: Sequence[charts.Point]) -> str:
    caption = (
        f"Roofline for a peak of {points[0].peak:g} operations a cycle "
        f"and a {points[0].bus_bytes * 8:g}-bit memory port."
    )
    if not all(point.reached for point in points):
        caption += " Hollow marks are ceilings, not measurements: this device counts no cycles."
    return f"<figure>{charts.roofline(points)}<figcaption>{caption}</figcaption></figure>"
