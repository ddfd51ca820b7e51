"""Which RTL to simulate: the flags', the profile's, or the reference design."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from harness.core.errors import InputError
from harness.core.files import read_bytes
from harness.core.resources import resource
from harness.core.tomlfile import Table
from harness.rtl.design import Rtl
from harness.targets.tsim.options import TsimOptions

REFERENCE_TOP = "vta_shell"
_MAX_SOURCE_BYTES = 512 << 20
_HDL_SUFFIXES = {".sv", ".v", ".svh", ".vh"}
_QUOTED = re.compile(rb'"([^"\n\0]{1,200})"')
_DEFINE = re.compile(r"([A-Za-z_][\w$]*)(?:=(.*))?", re.ASCII)
_PACKAGE = re.compile(rb"^\s*package\s+\w+\s*;", re.MULTILINE)
_MODULE = re.compile(rb"^\s*(module|interface)\s", re.MULTILINE)


def reference_rtl() -> Rtl:
    return Rtl(_in_order(_files_in(resource("sim/rtl"))), REFERENCE_TOP, is_reference=True)


def choose_rtl(options: TsimOptions, table: Table) -> Rtl:
    """`table` is the profile's [rtl]. --rtl and --top replace its keys; the others add to them."""
    listed = [path for pattern in table.texts("sources") for path in _matches(table, pattern)]
    top = table.text("top", None)
    includes = [*map(_absolute, options.include), *map(table.beside, table.texts("includes"))]
    defines = dict(map(_parse_define, [*table.texts("defines"), *options.define]))
    table.refuse_unknown()
    for folder in includes:
        if not folder.is_dir():
            raise InputError(f"the include folder {folder} does not exist", "check the path")
    if named := [*map(_absolute, options.rtl)] or listed:
        sources = _in_order(file for path in named for file in _files_in(_absolute(path)))
    else:
        sources, top = list(reference_rtl().sources), top or REFERENCE_TOP
    return Rtl(sources, options.top or top, [*map(_absolute, includes)], defines, not named)


def files_of(rtl: Rtl) -> list[Path]:
    """All that Verilator may read: it finds modules by file name, and other files by a string."""
    own = [] if rtl.is_reference else rtl.sources
    folders = replace(rtl, sources=own).folders
    waiting = [*own, *(p for f in folders for p in f.iterdir() if p.suffix in _HDL_SUFFIXES)]
    found: dict[str, Path] = {}
    while waiting:
        if os.path.abspath(path := waiting.pop()) not in found and os.path.isfile(path):
            found[os.path.abspath(path)] = path
            names = map(os.fsdecode, _QUOTED.findall(read_bytes(path, "RTL", _MAX_SOURCE_BYTES)))
            relative = {name for name in names if not os.path.isabs(name)}
            waiting += [f / n for n in relative for f in (path.parent, Path.cwd(), *folders)]
    return list(found.values())


def moved_rtl(rtl: Rtl, move: Callable[[Path], Path]) -> Rtl:
    """The design on another machine, which has its own copy of the reference RTL."""
    sources = reference_rtl().sources if rtl.is_reference else [*map(move, rtl.sources)]
    return replace(rtl, sources=sources, includes=[*map(move, rtl.includes)])


def _absolute(path: str | Path) -> Path:
    absolute = Path(path).absolute()
    return absolute.resolve() if os.pardir in absolute.parts else absolute


def _matches(table: Table, pattern: str) -> list[Path]:
    if (exact := table.beside(pattern)).exists():
        return [exact]
    names = glob.glob(os.path.expanduser(pattern), root_dir=table.path.parent, recursive=True)
    if not names:
        raise table.error(
            "sources", f"has {pattern!r}, which matches no file", "paths start from the profile"
        )
    return [table.beside(name) for name in sorted(names)]


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if files := sorted(file for file in path.glob("[!.]*") if file.suffix in (".sv", ".v")):
        return files
    raise InputError(f"the folder {path} has no .sv or .v file", "name the RTL's files")


def _in_order(paths: Iterable[Path]) -> Sequence[Path]:
    """As given, but with packages ahead of the first module, since `*.sv` sorts by name."""
    early: list[Path] = []
    late: list[Path] = []
    for path in dict.fromkeys(paths):
        text = read_bytes(path, "RTL", _MAX_SOURCE_BYTES)
        if b"\0" in text[:4096]:
            raise InputError(
                f"RTL {path} is not UTF-8 text", "give Verilog sources, saved as UTF-8"
            )
        is_package = b"endpackage" in text and _PACKAGE.search(text)
        (early if is_package or not (late or _MODULE.search(text)) else late).append(path)
    return early + late


def _parse_define(text: str) -> tuple[str, str]:
    if not (found := _DEFINE.fullmatch(text)):
        raise InputError(f"the define {text!r} is malformed", "write NAME or NAME=VALUE")
    return found[1], "1" if found[2] is None else found[2]
