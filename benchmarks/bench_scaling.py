"""Time a warm `make bench`, find its peak memory, and see how its cost grows with a layer's size.

    python benchmarks/bench_scaling.py

Memory is the sum of the peaks of make, the command and the server, so it needs Linux's /proc.
A layer's cost is the CPU time of `bench` on it, less that on a layer of one value. Sizes take
turns, and each keeps its best round, since other work on the machine only ever adds time.
"""

import argparse
import contextlib
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

# As the command does, before NumPy loads: on a busy machine BLAS threads spin for each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from harness.commands.bench import bench
from harness.workloads.layers import Layer

ROOT = Path(__file__).resolve().parents[1]
MAKE_BENCH = ["make", "--silent", "-C", str(ROOT), "bench"]
MAX_SECONDS = 3
MAX_MEGABYTES = 300
MAX_GROWTH = 13
SETUP_SECONDS = 1800

TINY = Layer("tiny", height=1, width=1, in_channels=1, out_channels=1, kernel=1)
BASE = Layer("base", height=112, width=112, in_channels=64, out_channels=64, kernel=3, pad=1)
LARGER = [
    replace(BASE, name="batch", batch=10),
    replace(BASE, name="height", height=1120),
    replace(BASE, name="in_channels", in_channels=640),
    replace(BASE, name="out_channels", out_channels=640),
]


class Times(NamedTuple):
    wall: float
    cpu: float


def make_bench() -> None:
    subprocess.run(MAKE_BENCH, check=True, stdout=subprocess.DEVNULL, timeout=SETUP_SECONDS)


def bench_layer(layer: Layer) -> None:
    if not (report := bench([layer])).ok:
        sys.exit("\n".join(["bench failed:", *map(str, report.findings)]))


def cpu_clock() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work: Callable[[], None]) -> Times:
    wall, cpu = time.perf_counter(), cpu_clock()
    work()
    return Times(time.perf_counter() - wall, cpu_clock() - cpu)


def record_peaks(pid: str, kibibytes: dict[str, int]) -> None:
    with contextlib.suppress(OSError):  # It has just ended.
        if peak := re.search(r"VmHWM:\s*(\d+)", Path("/proc", pid, "status").read_text()):
            kibibytes[pid] = int(peak[1])
        for children in Path("/proc", pid, "task").glob("*/children"):
            for child in children.read_text().split():
                record_peaks(child, kibibytes)


def peak_megabytes() -> float:
    kibibytes: dict[str, int] = {}
    deadline = time.monotonic() + SETUP_SECONDS
    with subprocess.Popen(MAKE_BENCH, stdout=subprocess.DEVNULL) as make:
        while make.poll() is None and time.monotonic() < deadline:
            record_peaks(str(make.pid), kibibytes)
            time.sleep(0.005)
        make.terminate()
    if make.returncode:
        sys.exit("make bench failed")
    return sum(kibibytes.values()) * 1024 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns that each size takes")
    rounds = range(max(parser.parse_args().rounds, 1))

    make_bench()
    warm, cpu = min(timed(make_bench) for _ in rounds)
    megabytes = peak_megabytes()
    print(f"warm make bench: {warm:.2f} s (limit {MAX_SECONDS}), using {cpu:.2f} s of CPU")
    print(f"peak memory: {megabytes:.0f} MB (limit {MAX_MEGABYTES})")

    layers = [TINY, BASE, *LARGER]
    times = [[timed(partial(bench_layer, layer)).cpu for layer in layers] for _ in rounds]
    fixed, base, *larger = map(min, zip(*times, strict=True))
    growths = [(each - fixed) / (base - fixed) for each in larger]
    print(f"a layer of {BASE.ops / 1e6:,.0f} Mops costs {base - fixed:.3f} s of CPU")
    for layer, growth in zip(LARGER, growths, strict=True):
        print(f"ten times the {layer.name}: {growth:.1f} times the cost (limit {MAX_GROWTH})")
    return (
        0 if warm < MAX_SECONDS and megabytes < MAX_MEGABYTES and max(growths) < MAX_GROWTH else 1
    )


if __name__ == "__main__":
    sys.exit(main())
