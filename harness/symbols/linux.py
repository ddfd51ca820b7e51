"""Say whether an ELF library or program will load, and explain each reason why not."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.core.errors import Finding
from harness.symbols import explain, wording
from harness.symbols.loader import Loaded, Process
from harness.symbols.source import Source, parsing
from harness.symbols.system import HOST, File, System
from harness.symbols.tables import Tables

C_LIBRARY = ("libc.so.6",)
# What every CPython has loaded before it opens a library.
PYTHON_LIBRARIES = (*C_LIBRARY, "libm.so.6", "libpthread.so.0", "libdl.so.2")


@dataclass(frozen=True)
class Resolution:
    findings: list[Finding]
    providers: dict[str, Loaded]  # Of the required symbols that were found.
    loaded: list[Loaded]
    root: Loaded | None = None  # None if the architecture already rules it out.


def resolve(
    file: File,
    system: System,
    tables: Tables,
    *,
    preload: Sequence[File] = (),
    search: Sequence[File] = (),
    require: Sequence[str] = (),
    resident: Sequence[str] = C_LIBRARY,
    for_server: bool = False,
) -> Resolution:
    """Open each of `preload` globally and then `file`, all with immediate binding.

    `resident` names the libraries that the process has before that.
    """
    for each in (*preload, file):
        if truncation := tables.library(each).truncation:
            with parsing(Source(each), "ELF file"):
                raise EOFError(truncation)
    if misfits := list(_misfits([*preload, file], system, tables)):
        *earlier, root = (Loaded(each, tables.library(each)) for each in (*preload, file))
        return Resolution([*misfits, *explain.driver_absent(root, earlier, require)], {}, [])
    program = _own_python() if for_server and system is HOST else None
    process = Process(system, tables, search, copied_alone=for_server, program=program)
    findings: list[Finding] = []
    scope: list[Loaded] = []
    for index, each in enumerate([*preload, file]):
        root = process.load(each)
        fresh = [loaded for loaded in root.closure() if loaded not in scope]
        scope += fresh
        required = require if index == len(preload) else ()
        findings += _judge(process, root, fresh, scope, required, resident)
    if for_server and root.library.is_program:
        findings.append(explain.not_a_library(root))
    lookup = [*root.closure(), *scope]
    providers = {name: found for name in require if (found := _provider(lookup, name))}
    return Resolution(findings, providers, scope, root)


def _own_python() -> File | None:
    """conda's Python has an RPATH, so the server finds conda's libraries before the system's."""
    python = File(HOST, sys.executable)
    return python if python.is_file() and python.read(0, 4) == b"\x7fELF" else None


def _misfits(files: Sequence[File], system: System, tables: Tables) -> Iterator[Finding]:
    for file in files:
        built = tables.library(file).architecture
        if system.architecture and not built.fits(system.architecture):
            yield wording.misfit(file, built, system.architecture, system.name)


def _provider(scope: Sequence[Loaded], name: str, version: str = "") -> Loaded | None:
    return next((loaded for loaded in scope if loaded.library.defines(name, version)), None)


def _judge(
    process: Process,
    root: Loaded,
    fresh: Sequence[Loaded],
    scope: Sequence[Loaded],
    require: Sequence[str],
    resident: Sequence[str],
) -> Iterator[Finding]:
    gaps = [gap for gap in process.not_found if gap.needed_by in fresh]
    yield from explain.libraries_not_found(gaps, process)
    if root.library.is_program:
        yield from explain.interpreter_not_found(root, process.system)
    for loaded in fresh:
        if loaded.library.truncation:
            yield explain.truncated_dependency(loaded)
        too_new = _versions_not_found(loaded)
        yield from (explain.too_old(loaded, *pair, process.system) for pair in too_new.items())
        explained = {version for versions in too_new.values() for version in versions}
        missing = [
            wanted
            for wanted in loaded.library.imports
            if not wanted.weak
            and wanted.version not in explained
            and not _provider(scope, wanted.name, wanted.version)
        ]
        if missing and not root.library.is_program:
            opened = (process.load_by_name(name, root.library.architecture) for name in resident)
            present = [found for found in opened if found]
            missing = [m for m in missing if not _provider(present, m.name, m.version)]
        absent = [name for name in require if loaded is root and not _provider(scope, name)]
        if missing or absent:
            yield from explain.missing_symbols(loaded, missing, absent, scope, process)
    if root.library.text_relocations:
        yield explain.text_relocations(root)


def _versions_not_found(loaded: Loaded) -> dict[Loaded, list[str]]:
    found = {}
    for name, versions in loaded.library.needed_versions.items():
        dependency = loaded.dependencies.get(name)
        # The loader only warns about a library that has no versions at all.
        offered = dependency.library.versions if dependency else []
        if dependency and offered and (lacking := [v for v in versions if v not in offered]):
            found[dependency] = lacking
    return found
