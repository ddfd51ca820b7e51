"""Watch other processes without depending on timing."""

import contextlib
import os
import time
from pathlib import Path

_PATIENCE_SECONDS = 300


def eventually(probe, what="the condition"):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return found


def descendants(pid=None, named=None):
    """The ids of the processes below `pid`, or below this one; or of those with that name."""
    processes = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            head, _, rest = Path("/proc", entry, "stat").read_text().rpartition(")")
            processes[int(entry)] = head.partition("(")[2], int(rest.split()[1])
    family = [pid or os.getpid()]
    for member in family:
        family += [child for child, (_, parent) in processes.items() if parent == member]
    return [each for each in family[1:] if named in (None, processes[each][0])]


def start_tick(pid):
    """Process ids wrap round, so they do not tell which of two started first."""
    try:
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19])
    except OSError:
        return 0


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
