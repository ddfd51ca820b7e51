"""Where Windows looks for a DLL's dependencies when Python 3.8 or later loads it."""

import os
import sys
from collections.abc import Sequence

from harness.symbols.system import HOST, File, System

_WHEEL_DEPTH = 8


class DllSearch:
    def __init__(self, root: File, bits: int, added: Sequence[File], system: System) -> None:
        self._listings: dict[File, dict[str, str]] = {}
        self.system_folder = self._system_folder(system, bits)
        on_windows = system is HOST and sys.platform == "win32"
        python = [File(HOST, sys.base_prefix)] if on_windows else []
        self.wheel_folders = self._wheel_folders(root)
        folders = [root.parent, *python, *added, *self.wheel_folders, self.system_folder]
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
        windows: File | None
        if system is not HOST:
            windows = self._child(File(system, "/"), "Windows")
        elif sys.platform == "win32":
            windows = File(HOST, os.environ.get("SYSTEMROOT", "C:/Windows"))
        else:
            windows = None
        if windows is None:
            return None
        narrow = self._child(windows, "SysWOW64") if bits == 32 else None
        return narrow or self._child(windows, "System32")

    def _wheel_folders(self, root: File) -> list[File]:
        """NAME.libs beside package NAME, which a repaired wheel adds when it is imported."""
        found = []
        folder = root.resolved().parent
        for _ in range(_WHEEL_DEPTH):
            if self._child(folder, "__init__.py"):
                found += [self._child(folder.parent, f"{folder.name}.libs")]
                found += [self._child(folder, ".libs")]
            folder = folder.parent
        return [folder for folder in found if folder]
