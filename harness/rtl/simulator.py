"""The cached simulator of a design, which is rebuilt exactly when one of its inputs changes."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.core.cache import cache_root, cached, fingerprint
from harness.core.errors import InfrastructureError, InputError
from harness.core.files import write_atomically
from harness.core.progress import SILENT, Progress
from harness.isa.config import Config
from harness.isa.headers import verilog_header
from harness.rtl import build
from harness.rtl.compiler import Compiler
from harness.rtl.elaborate import Rtl, elaborate
from harness.rtl.ports import wire
from harness.rtl.probes import find_probes
from harness.rtl.verilator import Verilator

WIDTH_PARAMETER = "MEM_DATA_BITS"


@dataclass(frozen=True)
class Design:
    """What elaboration found. It stays true for as long as `files` are unchanged."""

    top: str
    data_bits: int
    shows_queues: bool
    instance: str
    files: list[str]
    memory_files: list[str]


@dataclass(frozen=True)
class Simulator:
    """`directory` is where it must run to find its $readmem files, which are among `inputs`."""

    program: Path
    directory: Path
    design: Design
    inputs: list[Path]


def get_simulator(
    verilator: Verilator,
    rtl: Rtl,
    config: Config,
    *,
    data_bits: int | None = None,
    waves: str | None = None,
    progress: Progress = SILENT,
) -> Simulator:
    compiler = Compiler.find(verilator)
    design, state = _known_design(verilator, rtl, config, data_bits, progress)
    directory = _working_folder(rtl, design.memory_files)
    memories = [path for name in design.memory_files if (path := directory / name).is_file()]

    def build_into(folder: Path) -> None:
        progress.status(f"building the simulator of {design.top} for {config}")
        build.build_simulator(
            folder,
            compiler,
            rtl,
            config,
            instance=design.instance,
            data_bits=design.data_bits,
            waves=waves,
        )
        if _state(rtl, design.files) != state:
            raise InfrastructureError("the RTL changed while it was being built", "run again")

    tools = [compiler.identity, str(build.cocotb_folder()), build.RECIPE]
    settings = [*rtl.arguments(Path()), verilog_header(config), design.instance, str(waves)]
    key = fingerprint([*tools, *settings, state, *build.bench_files(), *memories])
    program = cached("tsim", key, build_into) / build.PROGRAM
    return Simulator(program, directory, design, [*map(Path, design.files), *memories])


def _known_design(
    verilator: Verilator, rtl: Rtl, config: Config, data_bits: int | None, progress: Progress
) -> tuple[Design, str]:
    """The design and the state of its files. Only elaboration can list those, so we keep a note."""
    recipe = [verilator.identity, repr(rtl), verilog_header(config), str(data_bits)]
    note = cache_root() / "tsim-designs" / f"{fingerprint([*recipe, *_inspector_files()])}.json"
    try:
        state, fields = json.loads(note.read_text())
        if _state(rtl, fields["files"]) == state:
            return Design(**fields), state
    except (OSError, ValueError):
        pass
    progress.status("reading the RTL")
    design = _inspect(verilator, rtl, config, data_bits)
    state = _state(rtl, design.files)
    write_atomically(note, json.dumps([state, dataclasses.asdict(design)]))
    return design, state


def _inspect(verilator: Verilator, rtl: Rtl, config: Config, data_bits: int | None) -> Design:
    parameters: dict[str, int] = {}
    netlist = elaborate(verilator, rtl, config, parameters)
    wiring = wire(netlist.top, netlist.ports)
    if data_bits and data_bits != wiring.data_bits and netlist.has(WIDTH_PARAMETER):
        parameters[WIDTH_PARAMETER] = data_bits
        netlist = elaborate(verilator, rtl, config, parameters)
        wiring = wire(netlist.top, netlist.ports)
    if data_bits and data_bits != wiring.data_bits:
        raise InputError(
            f"the bus width is set to {data_bits} bits, but that of {netlist.top} is "
            f"{wiring.data_bits}",
            f"leave the setting out, or size the bus by a top-level parameter {WIDTH_PARAMETER}",
            kind="rtl-ports",
        )
    probes, shows_queues = find_probes(netlist, build.INSTANCE)
    wiring.ties.update(probes)
    return Design(
        netlist.top,
        wiring.data_bits,
        shows_queues,
        build.instantiate(netlist.top, parameters, wiring),
        [str(path) for path in netlist.files],
        netlist.memory_files,
    )


def _state(rtl: Rtl, files: Sequence[str]) -> str:
    """A hash of the files, and of any namesake that a search of the folders could find first."""
    paths = [Path(name) for name in files]
    found = [path for path in paths if path not in rtl.sources]
    folders = dict.fromkeys([*rtl.folders, *(path.parent for path in paths)])
    relative = {path.relative_to(f) for path in found for f in folders if path.is_relative_to(f)}
    namesakes = [folder / name for name in sorted(relative) for folder in folders]
    present = [path for path in dict.fromkeys([*paths, *namesakes]) if path.is_file()]
    return fingerprint([*map(str, present), *present])


def _working_folder(rtl: Rtl, memory_files: Sequence[str]) -> Path:
    """The user's own, unless a folder of the design has more of the $readmem files."""
    return max(
        [Path.cwd(), *rtl.folders],
        key=lambda folder: sum((folder / name).is_file() for name in memory_files),
    )


def _inspector_files() -> list[Path]:
    names = ("build", "elaborate", "ports", "probes", "simulator")
    return [Path(__file__).with_name(f"{name}.py") for name in names]
