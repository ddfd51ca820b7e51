"""Read a user's TOML file so that every complaint names the file, the key and what is allowed."""

import math
import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self, TypeVar

from harness.core.errors import InputError
from harness.core.files import MAX_DIGITS, check_format, read_text

_T = TypeVar("_T")
_REQUIRED: Any = object()
MAX_KEY_PARTS = 64
# tomllib's memory grows with the square of a key's length.
_LONG_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')[ \t]*+){{{MAX_KEY_PARTS}}}"""
)


class Table:
    """Take each key with the method for its type, then call `refuse_unknown`."""

    def __init__(self, fields: dict[str, Any], path: Path, what: str, prefix: str = "") -> None:
        self.path = path
        self._fields, self._what, self._prefix = fields, what, prefix
        self._known: set[str] = set()

    @classmethod
    def load(cls, path: Path, what: str, version: int, *, built_in: bool = False) -> Self:
        """`version` is the newest `format` that the caller reads; a file without one is 1."""
        text = path.read_text("utf-8") if built_in else read_text(path, what)
        table = cls(_parse(text, f"{what} {path}"), path, what)
        check_format(table.integer("format", 1, lowest=1), version, f"{what} {path}")
        return table

    def error(self, key: str, cause: str, fix: str) -> InputError:
        return InputError(f"{self._what} {self.path}: {self._prefix}{key} {cause}", fix)

    def keys(self) -> list[str]:
        return list(self._fields)

    def text(self, key: str, default: _T = _REQUIRED) -> str | _T:
        return self._take(key, default, "text in quotes", lambda value: isinstance(value, str))

    def choice(self, key: str, allowed: Collection[str], default: _T = _REQUIRED) -> str | _T:
        wanted = f"one of {', '.join(allowed)}"
        return self._take(key, default, wanted, lambda v: isinstance(v, str) and v in allowed)

    def integer(
        self, key: str, default: _T = _REQUIRED, *, lowest: int = 0, highest: int = (1 << 63) - 1
    ) -> int | _T:
        wanted = f"a whole number from {lowest}" + (f" to {highest}" if highest < 1 << 62 else "")
        return self._take(key, default, wanted, lambda v: type(v) is int and lowest <= v <= highest)

    def positive(self, key: str, default: _T = _REQUIRED) -> float | _T:
        return self._take(
            key, default, "a number above 0", lambda v: type(v) in (int, float) and 0 < v < math.inf
        )

    def texts(self, key: str) -> list[str]:
        return self._take(
            key,
            list[str](),
            "a list of texts in quotes",
            lambda value: isinstance(value, list) and all(isinstance(v, str) for v in value),
        )

    def file(self, key: str) -> Path | None:
        name = self.text(key, None)
        return None if name is None else self.beside(name)

    def beside(self, name: str) -> Path:
        """A path as written in this file: a relative one starts from the file's folder."""
        return self.path.parent / Path(name).expanduser()

    def table(self, key: str) -> "Table":
        empty = dict[str, Any]()
        fields = self._take(key, empty, "a table", lambda value: isinstance(value, dict))
        return Table(fields, self.path, self._what, f"{self._prefix}{key}.")

    def refuse_unknown(self) -> None:
        for key in self._fields.keys() - self._known:
            raise self.error(key, "is not a known key", f"use {', '.join(sorted(self._known))}")

    def _take(self, key: str, default: _T, wanted: str, accepts: Any) -> _T:
        self._known.add(key)
        if key not in self._fields:
            if default is _REQUIRED:
                raise self.error(key, "is missing", f"give {wanted}")
            return default
        value: _T = self._fields[key]
        if not accepts(value):
            raise self.error(key, f"is {value!r}", f"give {wanted}")
        return value


def _parse(text: str, source: str) -> dict[str, Any]:
    if key := _LONG_KEY.search(text):
        line = text.count("\n", 0, key.start()) + 1
        raise InputError(
            f"{source}: line {line} has a key of more than {MAX_KEY_PARTS} parts", "shorten it"
        )
    try:
        fields = tomllib.loads(text)
        _check_numbers(fields)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{source} is not valid TOML: {error}", "correct it") from None
    except ValueError:  # Python itself refuses the longest.
        raise InputError(
            f"{source} has a number of more than {MAX_DIGITS} digits", "correct it"
        ) from None
    return fields


def _check_numbers(value: object) -> None:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            _check_numbers(each)
    elif isinstance(value, int) and abs(value) >= 10**MAX_DIGITS:
        raise ValueError
