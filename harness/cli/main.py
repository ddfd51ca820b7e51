"""The `vta-harness` command. It imports little, so that it takes charge of Ctrl-C at once."""

import gc
import sys
from collections.abc import Sequence

from harness.core.interrupts import Interrupts


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(50_000)  # Imports and planning make many objects, and hardly any cycles.
    with Interrupts() as interrupts:
        from harness.cli.dispatch import dispatch

        return dispatch(list(sys.argv[1:] if argv is None else argv), interrupts)
