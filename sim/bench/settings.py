"""What the target tells the bench, as JSON in the environment."""

import json
import os
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class BenchSettings:
    config: str
    log: str
    data_bits: int
    latency: int
    outstanding: int
    max_burst: int
    hang_cycles: int
    stall_seed: int | None
    shows_queues: bool

    @classmethod
    def from_environment(cls) -> Self:
        return cls(**json.loads(os.environ["VTA_BENCH_SETTINGS"]))
