"""Someone on whose behalf a board is taken."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Client:
    name: str
    """What others are told of who has the board."""
    while_waiting: Callable[[], None]
    """Called again and again while no board is free. It raises to give up."""
