"""What every simulator asks of this machine."""

import sys

from harness.core.errors import InfrastructureError


def require_linux(simulator: str) -> None:
    """Call it before anything is built."""
    if sys.platform != "linux":
        raise InfrastructureError(
            f"{simulator} is a simulator, and the simulators need Linux or WSL",
            "run it there, or name a board: --board pynq-z1 --host ADDRESS",
            kind="missing-tool",
        )
