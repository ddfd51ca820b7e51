"""The public API, which later releases keep working. Every other module is internal."""

from harness.bitstreams.commands import identify as identify_bitstreams
from harness.bitstreams.commands import list_bitstreams
from harness.bitstreams.commands import prefetch as prefetch_bitstreams
from harness.bringup.run import bringup
from harness.builder.builder import ProgramBuilder, Repeat
from harness.builder.device import open_device
from harness.errors import ExitCode, Finding, HarnessError
from harness.isa.config import Config
from harness.isa.headers import verilog_header
from harness.isa.instructions import Memory
from harness.isa.operations import AluOperation
from harness.isa.program import Program
from harness.isa.program_file import load_program, save_program
from harness.lab.boards import boards
from harness.lab.matrix import matrix
from harness.progress import Progress
from harness.report.files import write_report
from harness.results import Report, Result
from harness.runs.bench import bench
from harness.runs.check import check
from harness.runs.conform import conform
from harness.runs.replay import replay
from harness.runs.serve import ServeOptions, serve, serving
from harness.runs.symbols import symbols
from harness.runs.tune import tune
from harness.targets.options import DeviceOptions
from harness.targets.ssh.options import SshOptions
from harness.targets.tsim.options import TsimOptions
from harness.targets.virtual.board import VirtualBoard
from harness.workloads.layers import Layer

__all__ = [
    "AluOperation",
    "Config",
    "DeviceOptions",
    "ExitCode",
    "Finding",
    "HarnessError",
    "Layer",
    "Memory",
    "Program",
    "ProgramBuilder",
    "Progress",
    "Repeat",
    "Report",
    "Result",
    "ServeOptions",
    "SshOptions",
    "TsimOptions",
    "VirtualBoard",
    "bench",
    "boards",
    "bringup",
    "check",
    "conform",
    "identify_bitstreams",
    "list_bitstreams",
    "load_program",
    "matrix",
    "open_device",
    "prefetch_bitstreams",
    "replay",
    "save_program",
    "serve",
    "serving",
    "symbols",
    "tune",
    "verilog_header",
    "write_report",
]
