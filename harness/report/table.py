"""The table of figures that `bench` and `replay` print."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness.core.results import Report, Result
from harness.report.terminal import Terminal, verdict


class Column(NamedTuple):
    title: str
    value: Callable[[Result], float | None]
    style: str
    adds_up: bool = False

    def show(self, value: float | None) -> str:
        return "-" if value is None else format(value, self.style)


_WIDTH = 12
_WALL = Column("wall ms", lambda r: None if r.seconds is None else r.seconds * 1e3, ",.2f", True)
_COLUMNS = (
    Column("Mops", lambda r: None if r.ops is None else r.ops / 1e6, ",.1f", True),
    Column("cycles", lambda r: r.cycles, ",", True),
    Column("GEMM busy", lambda r: r.details.get("utilisation"), ".1%"),
    Column("GOPS", lambda r: r.details.get("gops"), ".1f"),
    _WALL,
)


def columns_for(results: Sequence[Result]) -> list[Column]:
    return [c for c in _COLUMNS if any(c.value(result) is not None for result in results)]


def device_heading(result: Result) -> str:
    return f"{result.board}{' (simulated)' if result.simulated else ''}: {result.config}"


def caveat(result: Result) -> str:
    """What a simulator's figures do and do not mean."""
    if not result.simulated:
        return ""
    if "gops" not in result.details:
        return "wall ms is the simulator's own time, and says nothing about hardware"
    clock = result.details["clock_mhz"]
    return f"GOPS is from simulated cycles at {clock:g} MHz; wall ms is the simulator's own time"


class FigureTable(Terminal):
    def __init__(self) -> None:
        super().__init__()
        self._heading = ""
        self._columns: list[Column] = []
        self._rows: list[Result] = []

    def show_result(self, result: Result) -> None:
        columns, heading = columns_for([result]), device_heading(result)
        if heading != self._heading or not set(columns) <= set(self._columns):
            self._show_total()
            self._heading, self._columns = heading, list(dict.fromkeys([*columns, _WALL]))
            for line in filter(None, (heading, caveat(result))):
                self.line(line)
            self.line(self._row("name", [column.title for column in self._columns]), " " * 4)
        self._rows.append(result)
        cells = [column.show(column.value(result)) for column in self._columns]
        self.line(self._row(result.name, cells) + f"  {result.note}".rstrip(), verdict(result))

    def finish(self, report: Report) -> None:
        self._show_total()
        super().finish(report)

    def _show_total(self) -> None:
        rows, self._rows = self._rows, []
        if len(rows) > 1 and all(row.passed for row in rows):
            cells = [
                column.show(sum(column.value(row) or 0 for row in rows)) if column.adds_up else ""
                for column in self._columns
            ]
            self.line(self._row("total", cells), " " * 4)

    def _row(self, name: str, cells: list[str]) -> str:
        return f"{name:<{self.name_width}}" + "".join(f"{cell:>{_WIDTH}}" for cell in cells)
