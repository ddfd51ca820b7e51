"""The functional simulator, or a user's own library in its place."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from harness.runtime.fsim import build_fsim
from harness.targets.base import Request
from harness.targets.local import LocalTarget


@contextlib.contextmanager
def open_target(request: Request) -> Iterator[LocalTarget]:
    request.profile.table.refuse_unknown()
    if request.options.runtime is not None:
        library = Path(request.options.runtime)
    else:
        library = build_fsim(request.config, progress=request.progress)
    yield LocalTarget(request, library, {"dialect": request.dialect.value})
