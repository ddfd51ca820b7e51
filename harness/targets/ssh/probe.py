"""Find out which VTA an unknown bitstream holds, without letting it near other memory.

The base registers point at a window of ours, and every `dram_base` is small. So whichever ISA
and shape the design reads the instructions with, it stays inside the window.
"""

import contextlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from harness.agent.wire import CALL_PREFIX
from harness.bitstreams.manifest import published_bitstreams
from harness.core.errors import DeviceError, InputError, RefusedError
from harness.isa.config import Config
from harness.isa.dialects import Dialect
from harness.isa.instructions import (
    Finish,
    Gemm,
    Instruction,
    Load,
    Memory,
    MicroOp,
    Queue,
    Store,
    no_op,
)
from harness.isa.program import POISON, Bytes
from harness.rpc.device import Allocation, Device
from harness.targets.padding_probe import find_padding

# Room for the marker of the widest shape that a config can describe, as ISA 0.0.1 places it.
_WINDOW_BYTES = 1 << 20
_CODE_BYTES = 4096
_MARK_BASE, _MARK_ENTRIES = 32, 16
_GUESS_SECONDS = 2
_SEARCH_SECONDS = 120
_BUFFER_FIELDS = tuple(f"log_{name}_buff_size" for name in ("acc", "wgt", "inp", "uop"))

Connect = Callable[[], AbstractContextManager[Device]]


def probe(
    connect: Connect, stated: Config, bitstream: str, *, padding: bool = False
) -> Dialect | None:
    """Refuse a design that is not `stated`. With `padding`, say which HLS dialect it has.

    The FPGA is reprogrammed afterwards.
    """
    with contextlib.closing(_Window(connect)) as window:
        isa, log_entry = _read_marker(window, bitstream)
        guesses = _guesses(stated, isa, log_entry)
        give_up = time.monotonic() + _SEARCH_SECONDS
        fitting = None
        for seed, guess in enumerate(guesses):
            if _fits(window, guess, seed, patient=not seed):
                fitting = guess
            if fitting or time.monotonic() > give_up:
                break
        if fitting != stated:
            raise _refusal(bitstream, stated, fitting, isa, log_entry)
        return find_padding(window.run, stated) if padding else None


class _Window:
    """Connects on demand, so that a design that a wrong guess has hung is programmed again."""

    def __init__(self, connect: Connect) -> None:
        self._connect = connect
        self._stack = contextlib.ExitStack()
        self._open: tuple[Device, Allocation, int] | None = None

    def run(self, code: bytes, count: int, data: bytes, seconds: float | None = None) -> Bytes:
        """The window after the run. Before it, it holds `data` and then poison."""
        device, memory, start = self._open = self._open or self._enter()
        image = np.full(memory.size, POISON, np.uint8)
        image[start : start + len(data)] = np.frombuffer(data, np.uint8)
        image[-_CODE_BYTES:][: len(code)] = np.frombuffer(code, np.uint8)
        device.write(memory, image.data)
        device.timeout = seconds or device.timeout
        try:
            device.run(memory.address + memory.size - _CODE_BYTES, count)
        except DeviceError:
            self.close()
            raise
        return np.frombuffer(device.read(memory), np.uint8)[start : start + _WINDOW_BYTES]

    def close(self) -> None:
        self._open = None
        self._stack.close()

    def _enter(self) -> tuple[Device, Allocation, int]:
        device = self._stack.enter_context(self._connect())
        memory = device.allocate(2 * _WINDOW_BYTES + _CODE_BYTES)
        # The Chisel design ORs a base into its addresses, so the window is aligned to its size.
        start = -memory.address % _WINDOW_BYTES
        device.client.call(CALL_PREFIX + "option", "data_base", str(memory.address + start))
        # A board can only reset by reprogramming, which the agent then does as it ends.
        self._stack.callback(device.reset)
        return device, memory, start


def _read_marker(window: _Window, bitstream: str) -> tuple[str, int]:
    """One STORE shows both: ISA 0.0.1 reads its address doubled, and its length gives the size."""
    store = Store(dram_base=_MARK_BASE, y_size=1, x_size=_MARK_ENTRIES, x_stride=_MARK_ENTRIES)
    instructions = _ending_with(store, after_compute=False)
    code = Config(isa="0.0.2").encoding.encode(instructions)
    try:
        written = np.flatnonzero(window.run(code, len(instructions), b"") != POISON)
    except DeviceError as error:
        fix = "check --registers and the profile's register_base, and that the design is VTA"
        raise DeviceError.from_findings(
            replace(each, message=f"{bitstream} cannot run one STORE: {each.message}", fix=fix)
            for each in error.findings
        ) from None
    if len(written):
        log_entry = max(round(np.log2((written[-1] - written[0] + 1) / _MARK_ENTRIES)), 0)
        for isa, base in (("0.0.2", _MARK_BASE), ("0.0.1", 2 * _MARK_BASE)):
            if written[0] >> log_entry == base:
                return isa, log_entry
    raise RefusedError(
        f"{bitstream} does not store as any known VTA does: a STORE changed {len(written)} bytes",
        "check --registers, and that the design is VTA with working base registers",
        kind="not-vta",
    )


def _guesses(stated: Config, isa: str, log_entry: int) -> list[Config]:
    """Likely configs of that ISA and entry size: the stated one, the published, then near ones."""
    models = [stated, *_published_shapes()]
    shapes = [(stated.log_batch, log_entry - stated.log_batch)]
    shapes += [(batch, log_entry - batch) for batch in range(log_entry // 2 + 1)]
    fields = [vars(each) for each in models if each.log_batch + each.log_block == log_entry]
    fields += [
        vars(each) | {"log_batch": batch, "log_block": block}
        for each in models
        for batch, block in shapes
    ]
    fields += [
        fields[0] | {name: fields[0][name] + step}
        for step in (1, -1, 2, -2)
        for name in _BUFFER_FIELDS
    ]
    return list(dict.fromkeys(_possible([each | {"isa": isa} for each in fields])))


def _published_shapes() -> Iterator[Config]:
    for entry in published_bitstreams():
        if named := re.fullmatch(r"(\d+)x(\d+)_i8w8a32_(\d+)_(\d+)_(\d+)_(\d+)", entry.shape):
            batch, block, *buffers = map(int, named.groups())
            yield Config("0.0.2", batch.bit_length() - 1, block.bit_length() - 1, *buffers)


def _possible(candidates: Sequence[dict[str, object]]) -> Iterator[Config]:
    for fields in candidates:
        with contextlib.suppress(InputError):
            yield Config(**fields)  # type: ignore[arg-type]


def _fits(window: _Window, config: Config, seed: int, *, patient: bool) -> bool:
    """A GEMM that steps all three indices: the place of each step depends on a buffer's depth."""
    random = np.random.default_rng(seed)
    weights = random.integers(-128, 128, (2, config.block, config.block), np.int8)
    inputs = random.integers(-128, 128, (2, config.batch, config.block), np.int8)
    bias = random.integers(-1 << 16, 1 << 16, inputs.shape, np.int32)
    answer = (bias + inputs.astype(np.int32) @ weights.swapaxes(1, 2)).astype(np.uint8).ravel()
    # Weights come first: theirs is the one entry size that a wrong guess can misjudge.
    blocks = {
        Memory.WGT: weights.tobytes(),
        Memory.INP: inputs.tobytes(),
        Memory.ACC: bias.astype("<i4").tobytes(),
        Memory.UOP: config.encoding.encode_micro_ops([MicroOp(), MicroOp()]),
    }
    slot = 2 * config.alignment
    loads = [
        Load(memory_type=memory, dram_base=index * slot // config.element_bytes(memory))
        for index, memory in enumerate(blocks)
    ]
    store = Store(dram_base=len(blocks) * slot // config.element_bytes(Memory.OUT))
    for transfer in (*loads, store):
        transfer.y_size, transfer.x_size, transfer.x_stride = 1, 2, 2
    loads[1].push_next = True
    gemm = Gemm(uop_end=1, iter_in=2, dst_factor_in=1, src_factor_in=1, wgt_factor_in=1)
    gemm.pop_prev = gemm.push_next = True
    instructions = [*loads, gemm, *_ending_with(store, after_compute=True)]
    data = b"".join(block.ljust(slot, b"\0") for block in blocks.values())
    code = config.encoding.encode(instructions)
    try:
        after = window.run(code, len(instructions), data, None if patient else _GUESS_SECONDS)
    except DeviceError:
        return False
    return np.array_equal(after[len(data) :][: len(answer)], answer)


def _ending_with(store: Store, *, after_compute: bool) -> list[Instruction]:
    store.pop_prev, store.push_prev = after_compute, True
    await_store = no_op(Queue.COMPUTE)
    await_store.pop_next = True
    return [store, await_store, Finish()]


def _refusal(
    bitstream: str, stated: Config, fitting: Config | None, isa: str, log_entry: int
) -> RefusedError:
    kind = "wrong-isa" if isa != stated.isa else "wrong-shape"
    if fitting is None:
        return RefusedError(
            f"{bitstream} is not {stated}, nor any shape near it: it has ISA {isa}, and "
            f"LOG_BATCH + LOG_BLOCK = {log_entry}, but got every test multiplication wrong",
            "give --config with the vta_config.json that it was built from; if you did, "
            "the design's GEMM is faulty or misses timing",
            kind=kind,
        )
    ours = stated.to_dict()
    changes = [
        f"{key} to {value}" for key, value in fitting.to_dict().items() if value != ours[key]
    ]
    return RefusedError(
        f"{bitstream} was stated to be {stated}, but it behaves as {fitting}",
        f"in the file that --config names, set {', '.join(changes)}",
        kind=kind,
        fits=fitting.to_dict(),
    )
