"""Layer tables: the built-in suites, and CSV files as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.core.errors import InputError
from harness.core.files import check_format, read_text
from harness.workloads.layers import PAIR_LIMITS, Layer, Pair, allowed

FORMAT = 1
MAX_LAYERS = 1000
COLUMNS = (
    "name",
    "batch",
    "height",
    "width",
    "in_channels",
    "out_channels",
    "kernel",
    "stride",
    "pad",
    "groups",
)
_OPTIONAL = ("batch", "groups")
_HEADER_FIX = f"use the header {','.join(COLUMNS)} (batch and groups are optional)"
_DELIMITERS = ",;\t|"
_SUITES = Path(__file__).with_name("suites")
_FORMAT_LINE = re.compile(r"^[#\" ]*format *= *(\d{1,9})\W*$", re.IGNORECASE | re.MULTILINE)
# Spreadsheets write 56 as 56.0 or 56,00. Three zeros could be a thousands separator.
_NUMBER = r"([+-]?[0-9]{1,18})(?:[.,]00?)?"
_NUMBERS = re.compile(rf"{_NUMBER}(?:\s*[x\u00d7]\s*{_NUMBER})?", re.IGNORECASE)

Row = tuple[int, list[str]]


def suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SUITES.glob("*.csv"))}


def workload_path(name_or_path: str | Path) -> Path:
    """The file behind a suite's name or a path. A suite wins over a file of the same name."""
    known = suites()
    if isinstance(name_or_path, str) and name_or_path.lower() in known:
        return known[name_or_path.lower()]
    return Path(name_or_path)


def load_workload(name_or_path: str | Path) -> list[Layer]:
    """The layers of a built-in suite or of a CSV file, in order."""
    path = workload_path(name_or_path)
    try:
        text = read_text(path, "layer table")
    except InputError as error:
        cause = error.findings[0]
        fix = f"{cause.fix}; the built-in suites are {' and '.join(suites())}"
        raise InputError(cause.message, fix, kind="bad-workload") from None
    try:
        return _parse(text)
    except InputError as error:
        cause = error.findings[0]
        line = f", line {cause.details['line']}" if cause.details else ""
        raise InputError(
            f"layer table {path}{line}: {cause.message}", cause.fix, kind="bad-workload"
        ) from None


def _parse(text: str) -> list[Layer]:
    if version := _FORMAT_LINE.search(text):
        check_format(int(version[1]), FORMAT)
    lines = text.split("\n")
    start, delimiter = _find_header(lines)
    rows = _rows(lines, start, delimiter)
    header = _columns(*next(rows))
    layers: list[Layer] = []
    first_lines: dict[str, int] = {}
    for line, cells in rows:
        if len(layers) == MAX_LAYERS:
            raise InputError(f"more than {MAX_LAYERS} layers", "split the table", line=line)
        try:
            layer = _layer(header, cells)
        except InputError as error:
            raise InputError(error.findings[0].message, error.findings[0].fix, line=line) from None
        first = first_lines.setdefault(unicodedata.normalize("NFKC", layer.name).casefold(), line)
        if first != line:
            raise InputError(
                f"name {layer.name!r} is already used on line {first}",
                "give each layer its own name, differing in more than letter case",
                line=line,
            )
        layers.append(layer)
    if not layers:
        raise InputError(
            "there are no layers, so nothing would be verified", "add a row under the header"
        )
    return layers


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The index and delimiter of the line that names most columns. Above it is a title."""
    best, found = 1, None
    for index, line in enumerate(lines):
        if line.lstrip().startswith("#"):
            continue
        for delimiter in _DELIMITERS:
            named = len({_column_name(cell) for cell in line.split(delimiter)} & set(COLUMNS))
            if named > best:
                best, found = named, (index, delimiter)
        if best >= len(COLUMNS) - len(_OPTIONAL):
            break
    if found is None:
        empty = not any(line.strip() for line in lines)
        raise InputError("the file is empty" if empty else "there is no header", _HEADER_FIX)
    return found


def _rows(lines: list[str], start: int, delimiter: str) -> Iterator[Row]:
    """Line numbers and trimmed cells, without blank rows and comments."""
    text = "\n".join("" if line.lstrip().startswith("#") else line for line in lines[start:])
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for written in reader:
            cells = [cell.strip() for cell in written]
            if any(cells):
                yield start + reader.line_num, cells
    except csv.Error as error:
        raise InputError(
            f"not valid CSV: {error}", "check the quotation marks", line=start + reader.line_num
        ) from None
    if text.count('"') % 2:
        raise InputError("a quotation mark is never closed", "close it, or remove it")


def _column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().strip('"').strip().lower())


def _columns(line: int, cells: list[str]) -> list[str]:
    header = [_column_name(cell) for cell in cells]
    for column in COLUMNS:
        if header.count(column) > 1:
            raise InputError(f"column {column} is given twice", "keep one", line=line)
    if missing := [name for name in COLUMNS if name not in (*header, *_OPTIONAL)]:
        raise InputError(f"the header lacks {', '.join(missing)}", _HEADER_FIX, line=line)
    return header


def _layer(header: list[str], cells: list[str]) -> Layer:
    if absent := [column for column in header[len(cells) :] if column in COLUMNS]:
        raise InputError(f"the row ends before {absent[0]}", "give it a cell for every column")
    fields: dict[str, Any] = {}
    for index, cell in enumerate(cells):
        column = header[index] if index < len(header) else ""
        if column == "name":
            fields[column] = unicodedata.normalize("NFC", cell).replace("\u00a0", " ")
        elif column in COLUMNS:
            if cell or column not in _OPTIONAL:
                fields[column] = _number(column, cell)
        elif cell and not column:
            raise InputError(
                f"cell {index + 1} holds {cell!r:.80} and has no column",
                "remove it, or name its column in the header",
            )
        elif _NUMBERS.fullmatch(cell) and not column.startswith("note"):
            # It may be a dilation or a misspelt `groups`: ignoring it would test another layer.
            raise InputError(
                f"column {column!r:.80} is unknown and holds a number",
                f'{_HEADER_FIX}, or start its heading with "note" to have it ignored',
            )
    return Layer(**fields)


def _number(column: str, cell: str) -> int | Pair:
    match = _NUMBERS.fullmatch(cell)
    if not match or (match[2] and column not in PAIR_LIMITS):
        raise InputError(f"{column} is {f'{cell!r:.80}' if cell else 'empty'}", allowed(column))
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])
