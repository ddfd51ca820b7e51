"""What the readers make of a binary."""

from dataclasses import dataclass, field
from typing import NamedTuple

from harness.symbols.architecture import Architecture


class Import(NamedTuple):
    name: str
    version: str = ""
    weak: bool = False


@dataclass(frozen=True)
class Library:
    """What the loader sees of an ELF shared library or program."""

    architecture: Architecture
    is_program: bool = False
    interpreter: str = ""
    soname: str = ""
    needed: list[str] = field(default_factory=list)
    rpath: list[str] = field(default_factory=list)
    runpath: list[str] = field(default_factory=list)
    imports: list[Import] = field(default_factory=list)
    # "name" answers a reference with no version, "name@V" one to V, and "name@" one to any.
    exports: frozenset[str] = frozenset()
    versions: list[str] = field(default_factory=list)
    needed_versions: dict[str, list[str]] = field(default_factory=dict)
    text_relocations: bool = False
    has_symbol_table: bool = False
    has_debug_info: bool = False
    truncation: str = ""  # How it is cut short, if only its sections are missing.

    def defines(self, name: str, version: str = "") -> bool:
        if not version:
            return name in self.exports
        return f"{name}@{version}" in self.exports or f"{name}@" in self.exports


@dataclass(frozen=True)
class Unit:
    """One input of a link: an ELF or wasm object, or an LLVM module."""

    label: str
    architecture: Architecture | None
    defined: frozenset[str]
    undefined: frozenset[str]  # Weak references are left out: they may stay unresolved.
    private: frozenset[str] = frozenset()
    triple: str = ""
    absolute_relocation: str = ""  # An example of what stops it going into a shared library.
    signatures: dict[str, str] = field(default_factory=dict)
    archived: bool = False  # The linker takes it only if it defines something that is wanted.
