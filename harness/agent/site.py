"""What the place where the agent runs needs round a connection."""

import contextlib
from typing import Any, Callable, Dict, Iterator, Mapping

from .library import Library


class Site:
    """The host, where a simulator needs nothing. A board overrides these; they run in order."""

    def acquire(self, status: Callable[[str], None]) -> Dict[str, Any]:
        """In the supervisor, before there is a worker. Returns facts for the result file."""
        return {}

    def attach(self, library: Library) -> None:
        """In the worker, between loading the library and opening its device."""

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """In the worker, round each run."""
        yield

    def recover(self) -> None:
        """In the supervisor, after an unclean end, while a worker that still exists is stopped."""

    def release(self) -> None:
        """In the supervisor, last of all."""


def make_site(settings: Mapping[str, Any]) -> Site:
    return Site()
