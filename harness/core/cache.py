"""The per-user build cache: entries are named by a hash of their inputs and appear whole."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from harness.core.errors import InfrastructureError
from harness.core.locks import locked

BUILD_WAIT_SECONDS = 1800
_COMPLETE = ".complete"


def cache_root() -> Path:
    if chosen := os.environ.get("VTA_HARNESS_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("vta-harness", appauthor=False)


def fingerprint(inputs: Iterable[str | bytes | Path]) -> str:
    """A short hash of texts, bytes and files. A file counts by its name and content."""
    digest = hashlib.sha256()
    for item in inputs:
        if isinstance(item, Path):
            item = item.name.encode() + b"\0" + item.read_bytes()
        digest.update(hashlib.sha256(item.encode() if isinstance(item, str) else item).digest())
    return digest.hexdigest()[:20]


def cached(kind: str, key: str, build: Callable[[Path], None], *, in_place: bool = False) -> Path:
    """The folder that `build` fills, built at most once however many processes ask.

    `in_place` is for things that cannot be moved once made, such as Python environments.
    """
    entry = cache_root() / kind / key
    try:
        if not (entry / _COMPLETE).exists():
            _build_once(entry, entry if in_place else entry.with_name(f"{key}.partial"), build)
    except OSError as error:
        raise InfrastructureError(
            f"cannot build {kind} in the cache {entry.parent}: {error}",
            "free some space there, or set VTA_HARNESS_CACHE to a folder that you can write",
            kind="disk",
        ) from None
    return entry


def _build_once(entry: Path, work: Path, build: Callable[[Path], None]) -> None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    with locked(entry, BUILD_WAIT_SECONDS):
        if (entry / _COMPLETE).exists():
            return
        for leftover in {entry, work}:
            shutil.rmtree(leftover, ignore_errors=True)
        work.mkdir()
        try:
            build(work)
            (work / _COMPLETE).touch()
            if work != entry:
                work.rename(entry)
        except BaseException:
            shutil.rmtree(work, ignore_errors=True)
            raise
