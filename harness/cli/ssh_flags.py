"""The flags behind `SshOptions`."""

import argparse

from harness.isa.registers import REGISTER_LAYOUTS


def add_ssh_flags(parser: argparse.ArgumentParser) -> None:
    add = add_login_flags(parser).add_argument
    add("--bitstream", metavar="FILE", help="program this, not the published one")
    add("--registers", choices=REGISTER_LAYOUTS, help="the register layout of that bitstream")
    add("--wait", type=float, metavar="SECONDS", help="how long to wait for a busy board")


def add_login_flags(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """The flags of a command that only looks at a board."""
    group = parser.add_argument_group("SSH boards")
    add = group.add_argument
    add("--host", metavar="[USER@]HOST[:PORT]", help="the board's address")
    add("--identity", metavar="FILE", help="a private key to log in with")
    add("--trust-new-host", action="store_true", help="accept a host key never seen before")
    return group
