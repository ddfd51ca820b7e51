"""What the tensors of a float model hold, over the inputs that it is calibrated on."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from harness.networks.graph import HostOnlyError
from harness.networks.network import Array
from harness.workloads.layers import CLIP_HIGH

_LARGEST = 1e30  # Past it lie the values that stand for infinity in masks.


class Calibration:
    def __init__(self) -> None:
        self._peaks: dict[str, list[float]] = defaultdict(list)
        self._means: dict[tuple[str, int], list[Array]] = defaultdict(list)

    def add(self, tensors: Mapping[str, Any]) -> None:
        for name, tensor in tensors.items():
            if isinstance(tensor, np.ndarray) and tensor.dtype.kind == "f" and tensor.size:
                self._peaks[name].append(float(np.abs(tensor).max()))
                for axis in {1, tensor.ndim - 1} if tensor.ndim > 1 else ():
                    others = tuple(at for at in range(tensor.ndim) if at != axis)
                    self._means[name, axis].append(tensor.mean(axis=others, dtype=float))

    def scale(self, name: str) -> float:
        """The value of one step of int8, at which the largest magnitude just fits."""
        peak = float(np.max(self._peaks[name], initial=0))
        if not peak < _LARGEST:
            raise HostOnlyError("it meets infinite values, which int8 cannot hold")
        return (peak or 1) / CLIP_HIGH

    def mean(self, name: str, axis: int, channels: int) -> Array:
        """Of each channel along `axis`; zeros where the calibration had no such channels."""
        means = [each for each in self._means[name, axis] if len(each) == channels]
        mean: Array = np.mean(means, axis=0) if means else np.zeros(channels)
        return mean
