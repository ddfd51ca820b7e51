"""A job, what it tells while it runs, and the engines that run it."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from harness.core.errors import Finding
from harness.core.results import Report, Result
from harness.targets.options import DeviceOptions

Event = str | list[str] | Result | Finding
"""A status, the names of the results to come, a result, or a finding."""
Tell = Callable[[Event], None]


@dataclass(frozen=True)
class Job:
    """One call of `function(device=, progress=, **arguments)`. All of it must pickle."""

    function: Callable[..., Report]
    device: DeviceOptions
    arguments: Mapping[str, Any]


class Engine(Protocol):
    def run(self, job: Job, tell: Tell, stop: threading.Event) -> Report:
        """Blocks until the job ends, or soon after `stop`. A result may be told more than once."""
