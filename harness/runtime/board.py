"""Build the driver for a physical or virtual board."""

from pathlib import Path

from harness.core.progress import SILENT, Progress
from harness.isa.config import Config
from harness.runtime.build import RUNTIME, build_library

SOURCES = [RUNTIME / name for name in ("board_driver.c", "board_memory.c", "fault.c")]


def build_board_driver(config: Config, machine: str, progress: Progress = SILENT) -> Path:
    """One library for both register layouts. The agent attaches it to pynq before opening it."""
    return build_library("libvta_board.so", SOURCES, config, machine=machine, progress=progress)
