"""Where Windows looks for a DLL's dependencies when Python 3.8 or later loads it."""

import os
import sys
from collections.abc import Sequence
from functools import cached_property

from harness.symbols.system import HOST, File, System

_WHEEL_DEPTH = 8
_MAX_RECORD_BYTES = 16 << 20


class DllSearch:
    def __init__(self, root: File, bits: int, added: Sequence[File], system: System) -> None:
        self._root = root
        self._listings: dict[File, dict[str, str]] = {}
        self.system_folder = self._system_folder(system, bits)
        on_windows = system is HOST and sys.platform == "win32"
        python = [File(HOST, sys.base_prefix)] if on_windows else []
        folders = [root.parent, *python, *added, *self._repair_folders(), self.system_folder]
        self.folders = list(dict.fromkeys(filter(None, folders)))
        entries = os.environ.get("PATH", "").split(os.pathsep) if system is HOST else []
        self.path_folders = [File(HOST, entry.strip('"')) for entry in entries if entry]

    def find(self, name: str, folders: Sequence[File]) -> list[File]:
        """Every file of that name, in any letter case, in the order of `folders`."""
        found = (self._child(folder, name) for folder in folders)
        return [file for file in found if file and file.is_file()]

    def _child(self, folder: File, name: str) -> File | None:
        if folder not in self._listings:
            self._listings[folder] = {each.lower(): each for each in folder.names()}
        actual = self._listings[folder].get(name.lower())
        return folder / actual if actual else None

    def _system_folder(self, system: System, bits: int) -> File | None:
        """None unless Windows itself is at hand: this host, or a mounted image."""
        windows = None
        if system is not HOST:
            windows = self._child(File(system, "/"), "Windows")
        elif sys.platform == "win32":
            windows = File(HOST, os.environ.get("SYSTEMROOT", "C:/Windows"))
        if windows is None:
            return None
        narrow = self._child(windows, "SysWOW64") if bits == 32 else None
        return narrow or self._child(windows, "System32")

    def _ancestors(self) -> list[File]:
        folders = [self._root.resolved().parent]
        while len(folders) < _WHEEL_DEPTH and folders[-1].parent != folders[-1]:
            folders.append(folders[-1].parent)
        return folders

    def _repair_folders(self) -> list[File]:
        """NAME.libs beside package NAME, which a repaired wheel adds when it is imported."""
        found = []
        for folder in self._ancestors():
            if self._child(folder, "__init__.py"):
                found += [self._child(folder.parent, f"{folder.name}.libs")]
                found += [self._child(folder, ".libs")]
        return [folder for folder in found if folder]

    @cached_property
    def package_folders(self) -> list[File]:
        """Where the Python package that installed the DLL keeps others. Its code may add them."""
        path = self._root.resolved().path
        for site in self._ancestors():
            own = path[len(site.path) :].replace(os.sep, "/").lstrip("/")
            for record in (site / n / "RECORD" for n in site.names() if n.endswith(".dist-info")):
                content = record.read(0, _MAX_RECORD_BYTES) if record.is_file() else b""
                lines = content.decode(errors="replace").splitlines()
                paths = [line.rsplit(",", 2)[0].strip('"') for line in lines]
                if own in paths:
                    dlls = (each for each in paths if each.lower().endswith((".dll", ".pyd")))
                    return list(dict.fromkeys((site / dll).parent for dll in dlls))
        return []
