"""A flag that some commands repeat, on a command that takes one."""

import argparse
from typing import Any


class Once(argparse.Action):
    """Refuses a second value, where argparse would silently drop the first."""

    def __call__(self, parser: Any, args: argparse.Namespace, value: Any, flag: Any = None) -> None:
        if getattr(args, self.dest) is not self.default:
            message = "is given twice; only bench, replay and conform take several"
            raise argparse.ArgumentError(self, message)
        setattr(args, self.dest, value)
