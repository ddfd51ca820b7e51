"""The table of figures that `bench` and `replay` print."""

from collections.abc import Callable
from typing import NamedTuple

from harness.report.terminal import Terminal, verdict
from harness.results import Report, Result


class Column(NamedTuple):
    title: str
    value: Callable[[Result], float | None]
    style: str
    adds_up: bool = False


_WIDTH = 12
_MOPS = Column("Mops", lambda r: None if r.ops is None else r.ops / 1e6, ",.1f", True)
_CYCLES = Column("cycles", lambda r: r.cycles, ",", True)
_UTILISATION = Column("GEMM busy", lambda r: r.details.get("utilisation"), ".1%")
_GOPS = Column("GOPS", lambda r: r.details.get("gops"), ".1f")
_WALL = Column("wall ms", lambda r: None if r.seconds is None else r.seconds * 1e3, ",.2f", True)


class FigureTable(Terminal):
    def __init__(self) -> None:
        super().__init__()
        self._heading = ""
        self._columns: list[Column] = []
        self._rows: list[Result] = []

    def show_result(self, result: Result) -> None:
        columns = [c for c in (_MOPS, _CYCLES, _UTILISATION, _GOPS) if c.value(result) is not None]
        heading = f"{result.board}{' (simulated)' if result.simulated else ''}: {result.config}"
        if heading != self._heading or not set(columns) <= set(self._columns):
            self._show_total()
            self._heading, self._columns = heading, [*columns, _WALL]
            self._show_heading(result)
        self._rows.append(result)
        cells = [_cell(column, column.value(result)) for column in self._columns]
        self.line(self._row(result.name, cells) + f"  {result.note}".rstrip(), verdict(result))

    def finish(self, report: Report) -> None:
        self._show_total()
        super().finish(report)

    def _show_heading(self, result: Result) -> None:
        self.line(self._heading)
        if result.simulated and _GOPS in self._columns:
            clock = result.details["clock_mhz"]
            self.line(f"GOPS is from simulated cycles at {clock:g} MHz; wall ms is the simulator's")
        elif result.simulated:
            self.line("wall ms is the simulator's own time, and says nothing about hardware")
        self.line(self._row("name", [column.title for column in self._columns]), " " * 4)

    def _show_total(self) -> None:
        rows, self._rows = self._rows, []
        if len(rows) > 1 and all(row.passed for row in rows):
            cells = [
                _cell(column, sum(column.value(row) or 0 for row in rows)) if column.adds_up else ""
                for column in self._columns
            ]
            self.line(self._row("total", cells), " " * 4)

    def _row(self, name: str, cells: list[str]) -> str:
        return f"{name:<{self.name_width}}" + "".join(f"{cell:>{_WIDTH}}" for cell in cells)


def _cell(column: Column, value: float | None) -> str:
    return "-" if value is None else format(value, column.style)
