"""One thin module for each command.

Each has `add_flags(parser)`, and `run(args, terminal)`, which returns a report.
It may set `Display` to a subclass of `Terminal`.
"""
