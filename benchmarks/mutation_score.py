"""Seed bugs into copies of the reference RTL, and count how many `conform` and `bench` catch."""

import argparse
import shutil
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

from harness import api
from harness.core.resources import resource

MUTANTS = Path(__file__).with_name("mutants.toml")
SMALL_ENOUGH = 10
FLOOR = 24


@dataclass(frozen=True)
class Catch:
    test: str
    kind: str
    instructions: int
    replays: bool


def load_mutants() -> dict[str, dict[str, str]]:
    return {mutant["name"]: mutant for mutant in tomllib.loads(MUTANTS.read_text())["mutant"]}


def seed_bug(mutant: dict[str, str], folder: Path) -> api.DeviceOptions:
    rtl = shutil.copytree(resource("sim/rtl"), folder / "rtl")
    source = rtl / mutant["file"]
    source.write_text(source.read_text().replace(mutant["find"], mutant["replace"]))
    return api.DeviceOptions(board="tsim", tsim=api.TsimOptions(rtl=[rtl], top="vta_shell"))


def conform_catch(device: api.DeviceOptions, folder: Path) -> Catch | None:
    report = api.conform(device, max_failures=1, save_programs=folder)
    if not _caught(report):
        return None
    finding = next(each for each in report.findings if each.severity == "error")
    details = finding.details
    return Catch(details["name"], finding.kind, details["instruction_count"], details["replays"])


def bench_catches(device: api.DeviceOptions, folder: Path) -> bool:
    layers = (f"C{number}" for number in (4, 7, 10, 3, 6, 9, 2, 5, 8, 11))  # Quickest first.
    return any(_caught(api.bench(device=device, layers=[n], save_programs=folder)) for n in layers)


def _caught(report: api.Report) -> bool:
    """A mutant that does not build, or a simulator that dies, is no catch."""
    if report.exit_code not in (api.ExitCode.OK, api.ExitCode.WRONG):
        sys.exit("\n".join(map(str, report.findings)))
    return not report.ok


def main() -> int:
    mutants = load_mutants()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MUTANT", help="only these")
    parser.add_argument("--no-bench", action="store_true", help="score conform alone")
    args = parser.parse_args()
    if unknown := set(args.names) - mutants.keys():
        parser.error(f"{MUTANTS.name} has no {', '.join(unknown)}")
    names, caught, small, benched = args.names or list(mutants), 0, 0, 0
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            device = seed_bug(mutants[name], Path(scratch))
            catch = conform_catch(device, Path(scratch))
            by_bench = not args.no_bench and bench_catches(device, Path(scratch))
        caught += catch is not None
        small += bool(catch and catch.replays and catch.instructions <= SMALL_ENOUGH)
        benched += by_bench
        bench = "-" if args.no_bench else "caught" if by_bench else "missed"
        print(f"{name:<34} bench: {bench:<7} conform: {catch or 'missed'}", flush=True)
    print(f"conform caught {caught} of {len(names)} (simulated)")
    print(f"{small} were shrunk to at most {SMALL_ENOUGH} instructions that fail on their own")
    if not args.no_bench:
        print(f"bench alone caught {benched}")
    return 0 if small >= min(FLOOR, len(names)) else 1


if __name__ == "__main__":
    sys.exit(main())
