"""A user's runtime library that goes wrong on request."""

import time
from pathlib import Path

from harness.isa.config import Config
from harness.runtime.build import build_library
from harness.runtime.fsim import build_fsim


def foreign_library(monkeypatch, fault="none", first_run=2, config=None):
    """Run 1 is the known-answer program."""
    monkeypatch.setenv("FOREIGN_REAL", str(build_fsim(config or Config())))
    monkeypatch.setenv("FOREIGN_FAULT", fault)
    monkeypatch.setenv("FOREIGN_FROM", str(first_run))
    source = Path(__file__).with_name("foreign_driver.c")
    return build_library("libforeign.so", [source], Config(), flags=["-Wl,-Bsymbolic", "-ldl"])


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def server_is_gone():
    def runs(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False

    return not any(map(runs, Path("server.pid").read_text().split()))
