"""Every small mechanical edit of the reference RTL's synthesisable code, and a seeded sample."""

import itertools
import random
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

_SWAPS = {
    " == ": " != ",
    " != ": " == ",
    " < ": " <= ",
    " <= ": " < ",
    " >= ": " > ",
    " && ": " || ",
    " || ": " && ",
    " + ": " - ",
    " - ": " + ",
    " & ": " | ",
    " | ": " & ",
    " >>> ": " >> ",
    " << ": " >> ",
    "1'b0": "1'b1",
    "1'b1": "1'b0",
    "'0": "'1",
    "'1": "'0",
    "!": "",
    "~": "",
}
_TOKEN = re.compile("|".join(map(re.escape, _SWAPS)).replace("|!|", "|!(?!=)|"))
_NUMBER = re.compile(r"(?<![\w'$\[:])(\d+'d)?(\d+)(?![\w':\]])")
_NAME = r"[a-z]\w*(?:\.\w+)*"
_COMPARISON = re.compile(
    rf"(?<![\w.'] [-+%] )(?<![\w.'])({_NAME}) ([=!]=) ({_NAME}|'0)(?![\w.(']| [-+])"
)
_TARGET = r"[a-z]\w*(?:\.\w+|\[[^;=\n]*\])*"
_ASSIGNMENT = re.compile(rf"(?m)(?:^ *|\) |else )((assign )?({_TARGET}) *(?:<=|\+=|=) ([^;]*);)")
_RESULT = re.compile(r"(?:return|operate =) ([^;]*);")
_INPUT = re.compile(r"\.(?!clk_i)\w+_i *\(")
_WIDTH = re.compile(r"logic +(?:\[[^\]]*\])?\[(\d+):0\]")
_CONSTANT = re.compile(r"localparam [^;,=]*= ([^;\n]*);")
_LOOP = re.compile(r"for \(([^\n]*?)\) ")
# Comments, simulation-only code, and what feeds only assertions, debug outputs or the linter.
_NOT_HARDWARE = re.compile(r"//[^\n]*|/\*.*?\*/|`ifndef SYNTHESIS.*?`endif|\"[^\"\n]*\"", re.DOTALL)
_NOT_FUNCTION = re.compile(
    r"(?m)^.*(unused_(?!index)\w+ *[=;]|debug|busy|number_[io]\b|_number\b|writer_i|reader_i\b"
    r"|MEM_DATA_BITS inside|fatal|Name|waiting_o *= \{).*$"
)


@dataclass(frozen=True)
class Edit:
    """`text` replaces `span`. `host` is the statement or expression round it, if there is one."""

    file: str
    span: tuple[int, int]
    text: str
    host: tuple[int, int] | None
    host_kind: str
    name: str

    def applied(self, source: str, within: tuple[int, int] | None = None) -> str:
        first, end = within or (0, len(source))
        return source[first : self.span[0]] + self.text + source[self.span[1] : end]


def sample(folder: Path, seed: int, seen: Mapping[int, int]) -> list[Edit]:
    """The edits in a random order, without those that the tests may have been fitted to.

    `seen` gives, in their order, earlier seeds and how many edits each drew. A seed also chooses an
    edit's bit or constant, so an edit is left out whichever it had then.
    """
    drawn = set[int]()
    for earlier, count in itertools.takewhile(lambda each: each[0] != seed, seen.items()):
        drawn.update(list(_shuffled(folder, earlier, drawn))[:count])
    return list(_shuffled(folder, seed, drawn).values())


def _shuffled(folder: Path, seed: int, without: set[int]) -> dict[int, Edit]:
    """By their places in the source, which are the same for every seed."""
    chooser = random.Random(seed)
    edits = [
        edit for path in sorted(folder.glob("*.sv")) for edit in _Source(path, chooser).edits()
    ]
    placed = list(enumerate({edit.name: edit for edit in edits}.values()))
    chooser.shuffle(placed)
    return {place: edit for place, edit in placed if place not in without}


class _Source:
    def __init__(self, path: Path, chooser: random.Random) -> None:
        self._file, self._chooser, self._text = path.name, chooser, path.read_text()
        self._code = self._text
        for pattern in (_NOT_HARDWARE, _NOT_FUNCTION):
            self._code = pattern.sub(lambda found: re.sub(".", " ", found[0]), self._code)
        self._host: tuple[int, int] | None = None
        self._host_kind = ""

    def edits(self) -> Iterator[Edit]:
        code = self._code
        for found in _ASSIGNMENT.finditer(code):
            self._host, self._host_kind = found.span(1), "assign" if found[2] else "statement"
            yield from self._in_expression(*found.span(4))
            yield from self._of_value(*found.span(4), found[3])
            if not found[2]:
                yield self._edit(*found.span(1), ";")
        for found in _RESULT.finditer(code):
            self._host, self._host_kind = found.span(), "statement"
            yield from self._in_expression(*found.span(1))
        for found in re.finditer(r"\bif \(", code):
            self._host, self._host_kind = self._bracketed(found.end()), "expression"
            yield from self._in_expression(*self._host)
            yield from (self._edit(*self._host, value) for value in ("1'b0", "1'b1"))
        for found in _INPUT.finditer(code):
            self._host, self._host_kind = self._bracketed(found.end()), "expression"
            yield from self._in_expression(*self._host)
            if re.fullmatch(_TARGET, value := code[slice(*self._host)]):
                yield from self._of_value(*self._host, value)
        self._host, self._host_kind = None, ""
        for found in [*_CONSTANT.finditer(code), *_LOOP.finditer(code)]:
            yield from self._in_expression(*found.span(1))
        for found in _WIDTH.finditer(code):
            narrower = max(int(found[1]) - self._chooser.randint(1, 4), 0)
            yield self._edit(*found.span(1), str(narrower))

    def _in_expression(self, first: int, end: int) -> Iterator[Edit]:
        """Another operator, another constant, or a comparison that ignores one bit."""
        for found in _TOKEN.finditer(self._code, first, end):
            yield self._edit(*found.span(), _SWAPS[found[0]])
        for found in _NUMBER.finditer(self._code, first, end):
            value = int(found[2])
            yield self._edit(*found.span(2), str(abs(value + self._chooser.choice((-1, 1)))))
        for found in _COMPARISON.finditer(self._code, first, end):
            ignored = f"(({found[1]} ^ {found[3]}) & ~{self._one_bit(found[1])})"
            yield self._edit(*found.span(), f"{ignored} {found[2]} '0")

    def _of_value(self, first: int, end: int, like: str) -> Iterator[Edit]:
        """One bit stuck at 0 or at 1."""
        value = self._code[first:end]
        if "'{" not in value and value not in ("'0", "'1", "1'b0", "1'b1"):
            yield self._edit(first, end, f"({value}) & ~{self._one_bit(like)}")
            yield self._edit(first, end, f"({value}) | {self._one_bit(like)}")

    def _one_bit(self, like: str) -> str:
        return f"($bits({like})'(1) << {self._chooser.randrange(4096)} % $bits({like}))"

    def _bracketed(self, first: int) -> tuple[int, int]:
        depth, end = 1, first
        while depth := depth + {"(": 1, ")": -1}.get(self._code[end], 0):
            end += 1
        return first, end

    def _edit(self, first: int, end: int, text: str) -> Edit:
        line = self._text.count("\n", 0, first) + 1
        column = first - self._text.rfind("\n", 0, first)
        old, new = (" ".join(each.split()) for each in (self._code[first:end], text))
        name = f"{self._file}:{line}:{column}: {old} -> {new}".strip()
        return Edit(self._file, (first, end), text, self._host, self._host_kind, name)
