"""The `vta-harness` command. It imports little, so that it takes charge of Ctrl-C at once."""

import sys
from collections.abc import Sequence

from harness.core.interrupts import Interrupts


def main(argv: Sequence[str] | None = None) -> int:
    with Interrupts() as interrupts:
        from harness.cli.dispatch import dispatch

        return dispatch(list(sys.argv[1:] if argv is None else argv), interrupts)
