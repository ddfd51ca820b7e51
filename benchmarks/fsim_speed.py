"""Time fsim beside another runtime library, both through `vta-harness replay`.

    python benchmarks/fsim_speed.py libvta_fsim.so --preload libtvm_runtime.so resnet18-*.npz

The two take turns, round after round. Each replay gives a program's median time over its repeats,
and the table keeps each side's best round, since other work on the machine only ever adds time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

REQUIRED_RATIO = 8
Seconds = dict[str, float]


def replay(arguments: list[str]) -> Seconds:
    with tempfile.TemporaryDirectory() as folder:
        result_file = Path(folder, "result.json")
        command = [sys.executable, "-m", "harness", "replay", *arguments, f"--json={result_file}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=3600, check=False)
        if done.returncode:
            sys.exit(f"replay failed, so there is nothing to time:\n{done.stdout}{done.stderr}")
        results = json.loads(result_file.read_text())["results"]
    return {result["name"]: result["seconds"] for result in results}


def best_of(rounds: list[Seconds]) -> Seconds:
    best = {name: min(each[name] for each in rounds) for name in rounds[0]}
    return {**best, "total": sum(best.values())}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("library", help="the runtime library to compare with")
    parser.add_argument("programs", nargs="+", metavar="PROGRAM", help="a program file (.npz)")
    parser.add_argument("--preload", action="append", default=[], help="what the library needs")
    parser.add_argument("--repeat", type=int, default=5, help="runs of each program in a round")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each side takes")
    args = parser.parse_intermixed_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    common = [*args.programs, f"--repeat={args.repeat}"]
    other = [f"--runtime={args.library}", *(f"--preload={path}" for path in args.preload)]
    rounds = [(replay([*common, *other]), replay(common)) for _ in range(args.rounds)]
    theirs, ours = (best_of(list(side)) for side in zip(*rounds, strict=True))

    print(f"{'program':<16}{'other ms':>10}{'fsim ms':>10}{'ratio':>8}")
    for name, seconds in ours.items():
        ratio = theirs[name] / seconds
        print(f"{name:<16}{theirs[name] * 1e3:>10.2f}{seconds * 1e3:>10.2f}{ratio:>8.1f}")
    if (load := os.getloadavg()[0]) > (os.cpu_count() or 1):
        print(f"the load is {load:.1f}: long runs get interrupted, so these ratios are too high")
    fast_enough = theirs["total"] >= REQUIRED_RATIO * ours["total"]
    print(f"fsim is {'at least' if fast_enough else 'LESS THAN'} {REQUIRED_RATIO} times as fast")
    return 0 if fast_enough else 1


if __name__ == "__main__":
    sys.exit(main())
