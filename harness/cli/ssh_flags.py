"""The flags behind `SshOptions`."""

import argparse


def add_ssh_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("SSH boards")
    group.add_argument("--host", metavar="[USER@]HOST[:PORT]", help="the board's address")
    group.add_argument("--bitstream", metavar="FILE", help="program this, not the published one")
