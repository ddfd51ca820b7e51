"""Build fsim, the functional simulator, as a runtime library."""

from pathlib import Path

from harness.core.progress import SILENT, Progress
from harness.core.resources import resource
from harness.isa.config import Config
from harness.runtime.build import HOST, RUNTIME, build_library

_DRIVER = "driver.c"


def core_sources() -> list[Path]:
    """The simulator without its driver: all that a user of `fsim.h` links."""
    return sorted(path for path in resource("sim/fsim").glob("*.c") if path.name != _DRIVER)


def build_fsim(config: Config, *, machine: str = HOST, progress: Progress = SILENT) -> Path:
    """The cached library for `config`. The dialect is an option, chosen once it is loaded."""
    glue = [resource("sim/fsim") / _DRIVER, RUNTIME / "fault.c", RUNTIME / "sim_memory.c"]
    return build_library(
        "libvta_fsim.so", [*core_sources(), *glue], config, machine=machine, progress=progress
    )
