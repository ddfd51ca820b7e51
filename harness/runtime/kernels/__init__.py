"""Build the library that compiled kernels call: the VTA command queue and TVM's backend."""

from pathlib import Path

from harness.core.progress import SILENT, Progress
from harness.isa.config import Config
from harness.runtime.build import build_library

_NAME = "libvta_kernels.so"


def build_kernel_support(config: Config, machine: str, progress: Progress = SILENT) -> Path:
    """It links no driver: the agent hands it one, so that it works over any runtime library."""
    sources = sorted(Path(__file__).parent.glob("*.c"))
    flags = [f"-Wl,-soname,{_NAME}", "-ldl"]
    return build_library(_NAME, sources, config, machine=machine, flags=flags, progress=progress)
