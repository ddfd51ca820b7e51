"""Measure a model: a warm run's time and memory on fsim, and how near to float it stays.

    python benchmarks/network.py resnet18.onnx --calibrate A.png B.png --held-out C.png D.png

The memory is the peak of the largest process. The cosines are of centred outputs, and come from
onnxruntime's integer results, which `bench` holds the device to byte for byte.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness.networks.loading import load_network
from harness.networks.network import cosine

MAX_SECONDS = 10
MAX_MEGABYTES = 1000
LEAST_COSINE = 0.98
SETUP_SECONDS = 1800


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def warm_run_is_cheap(model: Path, calibration: list[Path]) -> bool:
    command = [sys.executable, "-m", "harness", "bench", "--workload", str(model)]
    command += ["--calibrate", *map(str, calibration)]
    for _ in range(2):  # The first may have to build fsim.
        wall, cpu = time.perf_counter(), children_cpu()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=SETUP_SECONDS)
        wall, cpu = time.perf_counter() - wall, children_cpu() - cpu
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    print(f"a warm run on fsim: {cpu:.1f} s of CPU, {wall:.1f} s in all, {megabytes:.0f} MB")
    return cpu < MAX_SECONDS and megabytes < MAX_MEGABYTES


def stays_near_float(model: Path, calibration: list[Path], held_out: list[Path]) -> bool:
    cosines, agreed = [], 0
    for photograph in held_out:
        network = load_network(model, photograph, calibration)
        ours, theirs = network.output, network.reference_output
        cosines.append(cosine(ours, theirs, centred=True))
        agreed += int(ours.argmax() == theirs.argmax())
        print(f"{photograph.name}: {cosines[-1]:.4f}", flush=True)
    mean = statistics.mean(cosines)
    print(f"cosine with float: mean {mean:.4f}, least {min(cosines):.4f}")
    print(f"the same top class on {agreed} of {len(cosines)}")
    return min(cosines) >= LEAST_COSINE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--calibrate", type=Path, nargs="+", required=True, metavar="FILE")
    parser.add_argument("--held-out", type=Path, nargs="+", required=True, metavar="FILE")
    args = parser.parse_args()
    cheap = warm_run_is_cheap(args.model, args.calibrate)
    near = stays_near_float(args.model, args.calibrate, args.held_out)
    return 0 if cheap and near else 1


if __name__ == "__main__":
    sys.exit(main())
