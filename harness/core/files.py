"""Read files as people save them, and write them whole or not at all."""

import codecs
import hashlib
import os
import stat
from pathlib import Path

from harness.core.errors import InfrastructureError, InputError

MAX_TEXT_BYTES = 1 << 20


def read_bytes(path: Path, what: str, limit: int) -> bytes:
    """The content of a user's file. `what` names its role in errors, such as "layer table"."""
    try:
        if stat.S_ISDIR(path.stat().st_mode):
            raise InputError(f"{what} {path} is a folder", f"name the {what} file itself")
        with open(path, "rb", opener=_open_without_waiting) as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(
            f"cannot read {what} {path}: {error.strerror}", "check the path and its permissions"
        ) from None
    if len(content) > limit:
        raise InputError(
            f"{what} {path} is larger than the limit of {limit >> 20} MiB",
            f"check that it is the right file, or use a smaller {what}",
        )
    return content


def _open_without_waiting(path: str, flags: int) -> int:
    """A pipe that nobody writes to then reads as empty, where a plain open would never return."""
    if not hasattr(os, "O_NONBLOCK"):
        return os.open(path, flags)
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return descriptor


def read_text(path: Path, what: str, limit: int = MAX_TEXT_BYTES) -> str:
    """A user's text file with newlines as LF, from UTF-8, UTF-16 or Windows-1252."""
    content = read_bytes(path, what, limit)
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if wide else ["utf-8-sig", "cp1252"]:
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{what} {path} is not a text file", "save it as UTF-8 text")


def check_format(found: object, newest: int, source: str = "", kind: str = "") -> None:
    """Refuse a version that we cannot read. `source` names the file, unless the caller will."""
    if found not in range(1, newest + 1):
        cause = f"format is {found!r:.40}, and the newest that is known is {newest}"
        raise InputError(
            f"{source}: {cause}" if source else cause, "upgrade vta-harness", kind=kind
        )


def is_stream(path: Path) -> bool:
    """A device or a pipe, which a rename would destroy, or whatever stdout is redirected to."""
    special = path.exists() and not path.is_file() and not path.is_dir()
    return special or path.as_posix().startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` in one step, making its folder if need be."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    try:
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(data)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{os.urandom(6).hex()}.partial")
        try:
            partial.write_bytes(data)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except (IsADirectoryError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}", "name a file in a folder that you can write"
        ) from None
    except OSError as error:
        raise InfrastructureError(
            f"cannot write {path}: {error.strerror}",
            "check the folder's permissions and free space",
            kind="disk",
        ) from None


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
