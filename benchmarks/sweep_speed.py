"""Time a sweep of four configs on tsim with one local worker, and with two.

    python benchmarks/sweep_speed.py

It needs two idle cores. The first run also builds the four simulators, which is not timed.
The two sides take turns, and each keeps its best round, since other work only adds time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness.isa.config import Config

MIN_SPEED_UP = 1.7
CONFIGS = {
    "1x32": Config(log_block=5),
    "1x16": Config(),
    "small-buffers": Config(log_inp_buff_size=14, log_wgt_buff_size=16, log_acc_buff_size=15),
    "isa-0.0.1": Config(isa="0.0.1"),
}
LAYERS = ("C2", "C3", "C5", "C6", "C8", "C11")
SETUP_SECONDS = 1800


def sweep(folder: Path, jobs: int, layers: list[str]) -> tuple[float, list[int], str]:
    """Its wall time, each result's cycles, and its table."""
    flags = ["--board", "tsim", "--jobs", str(jobs), "--json", "result.json"]
    flags += [word for name in CONFIGS for word in ("--config", f"{name}.json")]
    flags += [word for layer in layers for word in ("--layer", layer)]
    command = [sys.executable, "-m", "harness", "bench", *flags]
    started = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, text=True, timeout=SETUP_SECONDS
    )
    seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(done.stdout)
    results = json.loads((folder / "result.json").read_text())["results"]
    return seconds, [result["cycles"] for result in results], done.stdout.partition("\n\n")[2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--layers", nargs="+", default=list(LAYERS))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for label, config in CONFIGS.items():
            (folder / f"{label}.json").write_text(config.to_json())
        sweep(folder, 2, ["C10"])
        load = os.getloadavg()[0]
        rounds = [[sweep(folder, jobs, args.layers) for jobs in (1, 2)] for _ in range(args.rounds)]
    _, cycles, table = rounds[0][0]
    if any(run[1] != cycles for both in rounds for run in both):
        sys.exit("the cycles differ from one sweep to the next")
    one, two = (min(run[0] for run in side) for side in zip(*rounds, strict=True))
    print(table)
    print(f"one worker {one:.1f} s, two workers {two:.1f} s: {one / two:.2f} times as fast")
    print(f"{os.cpu_count()} cores, with a load of {load:.1f} beforehand")
    if one / two < MIN_SPEED_UP:
        sys.exit(f"the target is {MIN_SPEED_UP}")


if __name__ == "__main__":
    main()
