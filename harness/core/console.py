"""Whether a person is at a stream, and whether it can show colour."""

import ctypes
import os
import sys
from typing import TextIO

_ENABLE_VIRTUAL_TERMINAL_PROCESSING = 4


def is_terminal(stream: TextIO | None) -> bool:
    """On Windows, `isatty` is true of NUL too."""
    return stream is not None and stream.isatty() and _set_console_mode(stream, 0)


def enable_escapes(stream: TextIO) -> bool:
    """Whether it obeys escape codes. A Windows console must be asked to, and an old one cannot."""
    capable = stream.isatty() and os.environ.get("TERM") != "dumb"
    return capable and _set_console_mode(stream, _ENABLE_VIRTUAL_TERMINAL_PROCESSING)


def _set_console_mode(stream: TextIO, added: int) -> bool:
    if sys.platform == "win32":
        import msvcrt

        kernel = ctypes.windll.kernel32
        handle, mode = ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno())), ctypes.c_ulong()
        is_console = kernel.GetConsoleMode(handle, ctypes.byref(mode))
        return bool(is_console and kernel.SetConsoleMode(handle, mode.value | added))
    return True
