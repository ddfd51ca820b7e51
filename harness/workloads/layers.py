"""One conv2d layer, which computes `clip((conv >> SHIFT) + bias, CLIP_LOW, CLIP_HIGH)`."""

import re
import unicodedata
from dataclasses import dataclass
from math import prod
from numbers import Integral
from typing import Any

from harness.core.errors import InputError

SHIFT = 8
CLIP_LOW = 0
CLIP_HIGH = 127

Pair = tuple[int, int]

COUNT_LIMITS = {
    "batch": (1, 4096),
    "height": (1, 16384),
    "width": (1, 16384),
    "in_channels": (1, 65536),
    "out_channels": (1, 65536),
    "groups": (1, 65536),
}
PAIR_LIMITS = {"kernel": (1, 1024), "stride": (1, 1024), "pad": (0, 1024)}
MAX_NAME_LENGTH = 64
MAX_TENSOR_VALUES = 1 << 27
MAX_PRODUCTS_PER_OUTPUT = 1 << 16
MAX_OPS = 1 << 38

# A name becomes a file name on any host, and the LAYER of `--tiling LAYER:...`.
_NAME = re.compile(r"\w([\w.+\-() ]*[\w+\-)])?")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


@dataclass(frozen=True, init=False)
class Layer:
    """`kernel`, `stride` and `pad` take one number or (rows, columns), and hold the pair.

    >>> Layer("C2", height=56, width=56, in_channels=64, out_channels=64, kernel=3, pad=1).ops
    231211008
    """

    name: str
    batch: int
    height: int
    width: int
    in_channels: int
    out_channels: int
    kernel: Pair
    stride: Pair
    pad: Pair
    groups: int

    def __init__(
        self,
        name: str,
        *,
        batch: int = 1,
        height: int,
        width: int,
        in_channels: int,
        out_channels: int,
        kernel: int | Pair,
        stride: int | Pair = 1,
        pad: int | Pair = 0,
        groups: int = 1,
    ) -> None:
        counts = (batch, height, width, in_channels, out_channels, groups)
        object.__setattr__(self, "name", _checked_name(name))
        for field, count in zip(COUNT_LIMITS, counts, strict=True):
            object.__setattr__(self, field, _checked(field, count, *COUNT_LIMITS[field]))
        for field, pair in zip(PAIR_LIMITS, (kernel, stride, pad), strict=True):
            object.__setattr__(self, field, _checked_pair(field, pair))
        self._check_shape()
        self._check_size()

    @property
    def padded_size(self) -> Pair:
        return self.height + 2 * self.pad[0], self.width + 2 * self.pad[1]

    @property
    def input_shape(self) -> tuple[int, int, int, int]:
        return self.batch, self.in_channels, self.height, self.width

    @property
    def weight_shape(self) -> tuple[int, int, int, int]:
        return self.out_channels, self.in_channels // self.groups, *self.kernel

    @property
    def output_shape(self) -> tuple[int, int, int, int]:
        rows, columns = (
            (size - kernel) // stride + 1
            for size, kernel, stride in zip(self.padded_size, self.kernel, self.stride, strict=True)
        )
        return self.batch, self.out_channels, rows, columns

    @property
    def products_per_output(self) -> int:
        return prod(self.weight_shape[1:])

    @property
    def ops(self) -> int:
        """Multiplications plus additions, before channels and batch are padded to the block."""
        return 2 * prod(self.output_shape) * self.products_per_output

    @property
    def shape(self) -> str:
        """Everything but the name, as the cells of a layer table's row."""
        sizes = (self.batch, self.height, self.width, self.in_channels, self.out_channels)
        pairs = map(_pair_text, (self.kernel, self.stride, self.pad))
        return ",".join(map(str, (*sizes, *pairs, self.groups)))

    def _check_shape(self) -> None:
        if self.in_channels % self.groups or self.out_channels % self.groups:
            raise InputError(
                f"groups is {self.groups}, with {self.in_channels} in_channels and "
                f"{self.out_channels} out_channels",
                "use a number of groups that divides both",
            )
        if min(self.output_shape) < 1:
            rows, columns = self.padded_size
            raise InputError(
                f"kernel is {_pair_text(self.kernel)}, larger than the padded input",
                f"use a kernel of at most {rows}x{columns}, or a larger pad, height or width",
            )

    def _check_size(self) -> None:
        sizes = [
            (
                "the padded input has {:,} values",
                self.batch * self.in_channels * prod(self.padded_size),
                MAX_TENSOR_VALUES,
                "batch, in_channels, height, width or pad",
            ),
            (
                "the weights have {:,} values",
                prod(self.weight_shape),
                MAX_TENSOR_VALUES,
                "in_channels, out_channels or kernel",
            ),
            (
                "the output has {:,} values",
                prod(self.output_shape),
                MAX_TENSOR_VALUES,
                "batch, out_channels, height or width",
            ),
            (
                "each output sums {:,} products",
                self.products_per_output,
                MAX_PRODUCTS_PER_OUTPUT,
                "in_channels or kernel",
            ),
            ("the layer has {:,} operations", self.ops, MAX_OPS, "batch, height or width"),
        ]
        for what, size, limit, fields in sizes:
            if size > limit:
                raise InputError(
                    f"{what.format(size)}, and the limit is {limit:,}", f"lower {fields}"
                )


def matrix_product(name: str, rows: int, inner: int, columns: int) -> Layer:
    """A `rows` by `inner` matrix times an `inner` by `columns` one, as a 1x1 convolution."""
    longest = COUNT_LIMITS["width"][1]
    height = next((n for n in range(1, longest) if rows % n == 0 and rows <= n * longest), 1)
    return Layer(
        name,
        height=height,
        width=rows // height,
        in_channels=inner,
        out_channels=columns,
        kernel=1,
    )


def as_name(text: str) -> str:
    """Another tool's name for a layer, with `_` for each character that ours cannot hold."""
    kept = (c if re.fullmatch(r"[\w.+\-() ]", c) or _is_mark(c) else "_" for c in text)
    return "".join(kept)


def allowed(field: str) -> str:
    """What a numeric field may hold, as the fix of an error."""
    low, high = (COUNT_LIMITS | PAIR_LIMITS)[field]
    pair = ", or two of them for rows and columns, such as 3x1" if field in PAIR_LIMITS else ""
    return f"use a whole number from {low} to {high}{pair}"


def _checked(field: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{field} is {value!r}", allowed(field))
    return int(value)


def _checked_pair(field: str, value: Any) -> Pair:
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    rows, columns = value if is_pair else (value, value)
    return _checked(field, rows, *PAIR_LIMITS[field]), _checked(field, columns, *PAIR_LIMITS[field])


def _checked_name(name: Any) -> str:
    if not isinstance(name, str) or len(name) > MAX_NAME_LENGTH or not _is_name(name):
        holds_path = isinstance(name, str) and re.search(r"[/\\]|^\.\.?$", name)
        raise InputError(
            f"name is {name!r:.80}" + (", which holds a path" if holds_path else ""),
            f"use 1 to {MAX_NAME_LENGTH} letters and digits, with _ . + - ( ) or spaces between",
        )
    if _WINDOWS_DEVICE.fullmatch(name):
        raise InputError(f"name is {name!r}, which Windows keeps for a device", "use another name")
    return name


def _is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text[:1] + "".join(c for c in text[1:] if not _is_mark(c))))


def _is_mark(character: str) -> bool:
    """Many scripts write vowels as marks on a letter, and some spell words with joiners."""
    return unicodedata.category(character).startswith("M") or character in "\u200c\u200d"


def _pair_text(pair: Pair) -> str:
    return str(pair[0]) if pair[0] == pair[1] else f"{pair[0]}x{pair[1]}"
