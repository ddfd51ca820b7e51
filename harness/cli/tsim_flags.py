"""The flags behind `TsimOptions`."""

import argparse


def add_tsim_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("tsim").add_argument
    add("--rtl", nargs="+", action="extend", metavar="FILE", help="your own RTL: files or folders")
    add("--top", metavar="NAME", help="its top module")
    add("--include", action="append", metavar="DIR", help="a folder of included files")
    add("--define", action="append", metavar="NAME[=VALUE]", help="a Verilog macro")
    add("--waves", metavar="FILE", help="write a trace, as .fst or .vcd")
    add("--waves-window", metavar="FIRST:LAST", help="trace only these cycles of each run")
    add("--sim-log", metavar="FILE", help="keep what the design prints")
    numbers = {
        "--stall-seed": "stall and reorder the bus at random",
        "--init-seed": "seed of the power-up state (default: 0)",
        "--mem-latency": "cycles until memory answers a burst (default: 20)",
        "--mem-data-bits": "width of the memory bus (default: the design's)",
        "--mem-outstanding": "bursts in flight each way (default: 8)",
        "--max-burst": "most beats allowed in a burst (default: 256)",
        "--hang-cycles": "idle cycles that count as a hang (default: 10000)",
    }
    for flag, meaning in numbers.items():
        add(flag, type=int, metavar="N", help=meaning)
