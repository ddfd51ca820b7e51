"""Read /etc/ld.so.cache: the loader knows the folders of ld.so.conf only through it."""

import contextlib
import struct

from harness.core.errors import InputError
from harness.symbols.system import File, System

_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER_BYTES, _ENTRY_BYTES = 48, 24
_MAX_BYTES = 16 << 20


def read_ld_cache(system: System) -> dict[str, list[str]]:
    """The paths for each library name. Empty if there is no cache that we can read."""
    file = File(system, "/etc/ld.so.cache")
    found = file.stat()
    if not found or not found.is_file:
        return {}
    with contextlib.suppress(InputError, ValueError, struct.error):
        content = file.read(0, min(found.size, _MAX_BYTES))
        return _entries(content[content.index(_MAGIC) :])  # An older table may come first.
    return {}


def _entries(content: bytes) -> dict[str, list[str]]:
    def string(at: int) -> str:
        return content[at : content.index(0, at)].decode(errors="replace")

    (count,) = struct.unpack_from("<I", content, len(_MAGIC))
    table = content[_HEADER_BYTES:][: count * _ENTRY_BYTES]
    paths: dict[str, list[str]] = {}
    for name, path, special_cpu in struct.iter_unpack("<4xII4xQ", table):
        if not special_cpu:
            paths.setdefault(string(name), []).append(string(path))
    return paths
