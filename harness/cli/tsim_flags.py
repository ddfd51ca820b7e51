"""The flags behind `TsimOptions`."""

import argparse


def add_tsim_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("tsim")
    group.add_argument("--rtl", nargs="+", action="extend", metavar="FILE", help="your own RTL")
    group.add_argument("--top", metavar="NAME", help="its top module")
    group.add_argument("--waves", metavar="FILE", help="write a trace")
    group.add_argument("--stall-seed", type=int, metavar="N", help="stall the bus at random")
