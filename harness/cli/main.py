"""The `vta-harness` command. It imports little, so that it takes charge of Ctrl-C at once."""

import atexit
import gc
import sys
from collections.abc import Sequence

from harness.core.interrupts import Interrupts


def main(argv: Sequence[str] | None = None) -> int:
    # Imports and planning make many objects and hardly any cycles, and at exit none matters.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    with Interrupts() as interrupts:
        from harness.cli.dispatch import dispatch

        return dispatch(list(sys.argv[1:] if argv is None else argv), interrupts)
