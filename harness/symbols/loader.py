"""Find a library's dependencies in the order that glibc's loader does. Nothing is judged here."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from harness.errors import InputError
from harness.symbols.architecture import Architecture
from harness.symbols.records import Library
from harness.symbols.source import Source, identify
from harness.symbols.system import File, System
from harness.symbols.tables import Tables

_ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}")
_LIB = re.compile(r"\$LIB\b|\$\{LIB\}")


@dataclass(eq=False)
class Loaded:
    file: File
    library: Library
    parent: "Loaded | None" = None
    dependencies: "dict[str, Loaded]" = field(default_factory=dict)

    @property
    def chain(self) -> list[str]:
        """From the file that was asked for down to this one."""
        return [*(self.parent.chain if self.parent else []), self.file.name]

    def closure(self) -> "list[Loaded]":
        """Itself and all that it needs, breadth first: the order of symbol lookup."""
        found = [self]
        for loaded in found:
            found += [d for d in dict.fromkeys(loaded.dependencies.values()) if d not in found]
        return found


@dataclass
class NotFound:
    name: str
    needed_by: Loaded
    looked_in: list[File] = field(default_factory=list)
    passed_over: list[tuple[File, Architecture]] = field(default_factory=list)
    unreadable: str = ""  # The loader gives up at a file of the right name that it cannot read.


class Process:
    """The libraries of one imagined process on `system`.

    With `copied_alone`, files from elsewhere arrive without their neighbours, so their $ORIGIN
    holds nothing.
    """

    def __init__(
        self,
        system: System,
        tables: Tables,
        search: Sequence[File] = (),
        *,
        copied_alone: bool = False,
    ) -> None:
        self.system = system
        self.tables = tables
        self.not_found: list[NotFound] = []
        self._search = [*search, *(File(system, path) for path in system.library_path())]
        self._copied_alone = copied_alone
        self._by_name: dict[str, Loaded] = {}
        self._by_file: dict[File, Loaded] = {}

    @cached_property
    def default_folders(self) -> list[File]:
        return [File(self.system, path) for path in self.system.library_folders()]

    def load(self, file: File) -> Loaded:
        """As dlopen of a path."""
        root = self._admit(file, None)
        self._load_dependencies(root)
        return root

    def load_by_name(self, name: str, architecture: Architecture) -> Loaded | None:
        """As dlopen of a bare name, from a program built for `architecture`."""
        program = Loaded(File(self.system, "program"), Library(architecture))
        found = self._by_name.get(name) or self._find(name, program)
        if isinstance(found, NotFound):
            return None
        self._load_dependencies(found)
        return found

    def _load_dependencies(self, root: Loaded) -> None:
        queue = [root]
        for loaded in queue:
            failed = {gap.name for gap in self.not_found if gap.needed_by is loaded}
            for name in dict.fromkeys(loaded.library.needed):
                if name in loaded.dependencies or name in failed:
                    continue
                found = self._by_name.get(name) or self._find(name, loaded)
                if isinstance(found, NotFound):
                    self.not_found.append(found)
                    continue
                loaded.dependencies[name] = self._by_name[name] = found
                if found not in queue:
                    queue.append(found)

    def _admit(self, file: File, parent: Loaded | None) -> Loaded:
        library = self.tables.library(file)
        loaded = self._by_file.setdefault(file.resolved(), Loaded(file, library, parent))
        if library.soname:
            self._by_name.setdefault(library.soname, loaded)
        return loaded

    def _find(self, name: str, needed_by: Loaded) -> Loaded | NotFound:
        gap = NotFound(name, needed_by)
        for candidate in self._candidates(name, needed_by):
            gap.looked_in.append(candidate.parent)
            if not candidate.is_file():
                continue
            try:
                if identify(Source(candidate)) != "elf":
                    raise InputError(f"{candidate} is not an ELF library")
                architecture = self.tables.library(candidate).architecture
            except InputError as error:
                gap.unreadable = error.findings[0].message
                break
            if architecture.fits(needed_by.library.architecture):
                return self._admit(candidate, needed_by)
            gap.passed_over.append((candidate, architecture))
        return gap

    def _candidates(self, name: str, needed_by: Loaded) -> Iterator[File]:
        if "/" in name:
            yield from self._expand([name], needed_by)
            return
        folders: list[File] = []
        ancestor = None if needed_by.library.runpath else needed_by
        while ancestor:  # RPATH is inherited; RUNPATH is not, and it cancels its file's RPATH.
            if not ancestor.library.runpath:
                folders += self._expand(ancestor.library.rpath, ancestor)
            ancestor = ancestor.parent
        folders += [*self._search, *self._expand(needed_by.library.runpath, needed_by)]
        yield from (folder / name for folder in dict.fromkeys(folders))
        yield from (folder / name for folder in self.default_folders if folder not in folders)

    def _expand(self, paths: Sequence[str], owner: Loaded) -> Iterator[File]:
        home = owner.file.resolved() if owner.library.is_program else owner.file
        for path in paths:
            path = _LIB.sub(f"lib/{owner.library.architecture.triplet}", path) or "."
            if not _ORIGIN.search(path):
                yield File(self.system, path)
            elif home.system is self.system or not self._copied_alone:
                yield File(home.system, home.parent.path.join(_ORIGIN.split(path)))
