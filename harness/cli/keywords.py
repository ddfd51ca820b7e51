"""Pass flags on to the keywords of the same names."""

import argparse
import inspect
from collections.abc import Callable
from typing import Any


def keywords_for(function: Callable[..., object], args: argparse.Namespace) -> dict[str, Any]:
    """A flag that was not given leaves its keyword at the default."""
    given = {name: getattr(args, name, None) for name in inspect.signature(function).parameters}
    return {name: value for name, value in given.items() if value is not None}
