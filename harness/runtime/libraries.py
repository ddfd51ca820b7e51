"""Our C libraries: fsim, the board's driver, and what compiled kernels call."""

from pathlib import Path

from harness.core.progress import SILENT, Progress
from harness.core.resources import resource
from harness.isa.config import Config
from harness.runtime.build import HOST, RUNTIME, build_library

_DRIVER = "driver.c"
_BOARD_SOURCES = [
    RUNTIME / name for name in ("board_driver.c", "sequence.c", "board_memory.c", "fault.c")
]
_KERNELS = "libvta_kernels.so"


def fsim_core_sources() -> list[Path]:
    """The simulator without its driver: all that a user of `fsim.h` links."""
    return sorted(path for path in resource("sim/fsim").glob("*.c") if path.name != _DRIVER)


def build_fsim(config: Config, *, machine: str = HOST, progress: Progress = SILENT) -> Path:
    """The cached library for `config`. The dialect is an option, chosen once it is loaded."""
    glue = [resource("sim/fsim") / _DRIVER, RUNTIME / "fault.c", RUNTIME / "sim_memory.c"]
    return build_library(
        "libvta_fsim.so", [*fsim_core_sources(), *glue], config, machine=machine, progress=progress
    )


def build_board_driver(config: Config, machine: str, progress: Progress = SILENT) -> Path:
    """One library for both register layouts. The agent attaches it to pynq before opening it."""
    return build_library(
        "libvta_board.so", _BOARD_SOURCES, config, machine=machine, progress=progress
    )


def build_kernel_support(config: Config, machine: str, progress: Progress = SILENT) -> Path:
    """It links no driver: the agent hands it one, so that it works over any runtime library."""
    sources = sorted(RUNTIME.glob("kernels/*.c"))
    flags = [f"-Wl,-soname,{_KERNELS}", "-ldl"]
    return build_library(_KERNELS, sources, config, machine=machine, flags=flags, progress=progress)
