"""RTL under cocotb and Verilator, behind the same server as every other device."""

import contextlib
import dataclasses
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from harness.core.cache import fingerprint
from harness.core.errors import Finding
from harness.core.files import sha256_of, write_atomically
from harness.isa.survey import Column
from harness.rtl.design import Rtl
from harness.rtl.simulator import Simulator, get_simulator
from harness.rtl.verilator import Verilator, find_verilator
from harness.runtime.build import RUNTIME, build_library
from harness.targets.local import LocalTarget
from harness.targets.provenance import Provenance
from harness.targets.request import Request
from harness.targets.simulators import require_linux
from harness.targets.tsim.launch import PIN_LOG, library_options
from harness.targets.tsim.settings import Settings, Waves
from harness.targets.tsim.sources import REFERENCE_TOP

_DRIVER_SOURCES = [
    RUNTIME / name for name in ("tsim_driver.c", "sequence.c", "sim_memory.c", "fault.c")
]
_DEFAULT_CLOCK_MHZ = 100
_USUAL_DATA_BITS = 64
_EXIT_SECONDS = 15
_TIMING = ("mem_latency", "mem_data_bits", "mem_outstanding", "stall_seed")


class TsimTarget(LocalTarget):
    start_seconds = 120  # Opening the device starts cocotb.
    pin_log: Path

    def take_debug_pins(self) -> list[tuple[Column, Column]]:
        """As sim/bench/pin_log.cpp wrote them. The last runs may be the runner's own."""
        with self.pin_log.open("a+b") as file:
            file.seek(0)
            words = np.fromfile(file, np.int64)
            file.truncate(0)
        records = words[: len(words) // 3 * 3].reshape(-1, 3)
        runs = np.split(records, np.flatnonzero(np.diff(records[:, 0])) + 1)
        return [(run[:, 1], run[:, 2]) for run in runs[-3:] if len(run)]

    @property
    def identity(self) -> str:
        """Leaves out the RTL's hash, so that an edited design can be held to its old figures."""
        top, bench = self.provenance.device["rtl_top"], self.provenance.device["bench"]
        usual = dataclasses.asdict(Settings(mem_data_bits=_USUAL_DATA_BITS))
        changes = [f"{name}={bench[name]}" for name in _TIMING if bench[name] != usual[name]]
        return " ".join([super().identity, *([top] if top != REFERENCE_TOP else []), *changes])


@contextlib.contextmanager
def open_target(request: Request) -> Iterator[LocalTarget]:
    require_linux(request.name)
    options, rtl, settings = request.options.tsim, request.rtl, request.bench
    assert rtl and settings
    waves = Waves.choose(options)
    for output in filter(None, (options.waves, options.sim_log)):
        _clear(Path(output))
    verilator = find_verilator(request.progress)
    simulator = get_simulator(
        verilator,
        rtl,
        request.config,
        data_bits=settings.mem_data_bits,
        waves=waves.format if waves else None,
        progress=request.progress,
    )
    with tempfile.TemporaryDirectory(prefix="vta-tsim-") as scratch:
        log = Path(scratch, "simulator.log")
        launch = library_options(
            simulator,
            request.config,
            settings,
            layout=rtl.layout,
            clock_mhz=request.profile.clock_mhz or _DEFAULT_CLOCK_MHZ,
            waves=waves,
            log=log,
            scratch=Path(scratch),
        )
        if request.coverage_folder:
            launch["env.VTA_BENCH_COVERAGE"] = str(request.coverage_folder)
        target = TsimTarget(request, _library(request), launch, open_target)
        target.pin_log = Path(scratch, PIN_LOG)
        target.bus_bits = simulator.design.data_bits
        _record(target.provenance, verilator, rtl, simulator, settings)
        try:
            yield target
        finally:
            _await_simulator(log)
            if options.sim_log and log.exists():
                write_atomically(Path(options.sim_log), log.read_bytes())
        if waves and waves.path.exists():
            target.warn(Finding("waves", f"the waves are in {waves.path}", severity="note"))


def _clear(output: Path) -> None:
    """Meet a bad path before the build, and leave no old file to be taken for this run's."""
    write_atomically(output, b"")
    if output.is_file() and not output.is_symlink():
        output.unlink()


def _library(request: Request) -> Path:
    if request.runtime is not None:
        return Path(request.runtime)
    return build_library(
        "libvta_tsim.so", _DRIVER_SOURCES, request.config, progress=request.progress
    )


def _record(
    provenance: Provenance, verilator: Verilator, rtl: Rtl, simulator: Simulator, settings: Settings
) -> None:
    files = {str(path): sha256_of(path) for path in simulator.inputs}
    bench = dataclasses.replace(settings, mem_data_bits=simulator.design.data_bits)
    provenance.device |= {
        "rtl_top": simulator.design.top,
        "rtl_hash": fingerprint(sorted(files.values())),
        "registers": rtl.layout,
        "rtl_defines": dict(rtl.defines),
        "verilator": verilator.version,
        "bench": dataclasses.asdict(bench),
    }
    provenance.place |= {"rtl_sha256": files, "verilator_origin": verilator.origin}


def _await_simulator(log: Path) -> None:
    """It holds a lock on its log until it has finished the waves and gone."""
    import fcntl

    deadline = time.monotonic() + _EXIT_SECONDS
    with contextlib.suppress(FileNotFoundError), log.open() as file:
        while time.monotonic() < deadline:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            time.sleep(0.005)
