"""`--timeline`, for the commands that measure programs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from harness.execution.measure import OnTimeline
from harness.report.trace import Trace


@contextlib.contextmanager
def tracing(path: str | Path | None) -> Iterator[OnTimeline | None]:
    if path is None:
        yield None
        return
    trace = Trace(Path(path))
    try:
        yield trace.add
    finally:
        trace.save()
