"""Time a warm `bench` or `conform` beside another checkout's, on fsim and tsim.

    git worktree add ../release COMMIT
    python benchmarks/against_release.py ../release

The two take turns, under this Python, and each keeps its best round.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD_SECONDS = 1800


def wall_seconds(checkout: Path, name: str, board: str) -> float:
    environment = os.environ | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-P", "-m", "harness", name, "--board", board]
    began = time.perf_counter()
    subprocess.run(
        command, env=environment, check=True, stdout=subprocess.DEVNULL, timeout=BUILD_SECONDS
    )
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("other", type=Path, help="a checkout of another commit")
    parser.add_argument("--command", choices=["bench", "conform"], default="bench")
    parser.add_argument("--board", action="append", help="default: fsim and tsim")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if not (args.other / "harness").is_dir():
        parser.error(f"{args.other} is not a checkout of vta-harness")
    for board in args.board or ["fsim", "tsim"]:
        _warm_up, *rounds = (
            [wall_seconds(each, args.command, board) for each in (ROOT, args.other.resolve())]
            for _ in range(1 + max(args.rounds, 1))
        )
        ours, theirs = map(min, zip(*rounds, strict=True))
        print(f"{board}: {ours:.2f} s against {theirs:.2f} s, a ratio of {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
