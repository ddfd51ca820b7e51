"""The public API, which later releases keep working. Every other module is internal."""

from harness.bringup.run import bringup
from harness.builder.builder import ProgramBuilder, Repeat
from harness.builder.device import open_device
from harness.errors import ExitCode, Finding, HarnessError
from harness.isa.config import Config
from harness.isa.instructions import Memory
from harness.isa.operations import AluOperation
from harness.isa.program import Program
from harness.isa.program_file import load_program, save_program
from harness.progress import Progress
from harness.report.files import write_report
from harness.results import Report, Result
from harness.runs.bench import bench
from harness.runs.check import check
from harness.runs.conform import conform
from harness.runs.replay import replay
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
    "SshOptions",
    "TsimOptions",
    "VirtualBoard",
    "bench",
    "bringup",
    "check",
    "conform",
    "load_program",
    "open_device",
    "replay",
    "save_program",
    "symbols",
    "tune",
    "write_report",
]
