"""Time a warm `bench` on the virtual board, from the command's start to its first layer's result.

    python benchmarks/board_start.py

That includes starting the board, logging in, the symbol gate, programming, and the layer itself.
The same on fsim stands beside it. Each keeps its best round, since other work only adds time.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MAX_SECONDS = 3
BOARDS = ("virtual-pynq-z1", "fsim")
FIRST_LAYER = "C2"
SETUP_SECONDS = 1800


def first_result(board: str) -> tuple[float, list[str]]:
    """The seconds until the first layer has passed, and what was uploaded."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "result.json")
        flags = ["--board", board, "--layer", FIRST_LAYER, "--json", str(report)]
        command = [sys.executable, "-m", "harness", "bench", *flags]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            lines = [(line, time.perf_counter() - started) for line in process.stdout or ()]
            if process.wait(SETUP_SECONDS):
                sys.exit("".join(line for line, _ in lines))
        device = json.loads(report.read_text())["devices"][0]
    return next(at for line, at in lines if line.startswith("pass")), device.get("uploaded", [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    for board in BOARDS:
        first_result(board)
    runs = [{board: first_result(board) for board in BOARDS} for _ in range(rounds)]
    best = {board: min(run[board][0] for run in runs) for board in BOARDS}
    uploaded = [name for run in runs for name in run[BOARDS[0]][1]]
    for board, seconds in best.items():
        print(f"{board:16} first layer done after {seconds:.2f} s")
    print(f"uploaded by warm runs: {', '.join(uploaded) or 'nothing'}")
    if uploaded or best[BOARDS[0]] > MAX_SECONDS:
        sys.exit(f"the target is no upload, and {MAX_SECONDS} s")


if __name__ == "__main__":
    main()
