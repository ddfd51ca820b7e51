"""A device for users' own tests: build a program, run it, and have every byte verified."""

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.core.errors import DeviceError, Finding
from harness.core.progress import SILENT, Progress
from harness.core.results import Report
from harness.diagnosis import explain_mismatch
from harness.execution.failures import file_name, save_failure
from harness.execution.opening import open_runner
from harness.execution.runner import Outcome, Runner
from harness.isa.program import Bytes, Program
from harness.lab.resolve import resolve
from harness.programs.builder import ProgramBuilder, Stored
from harness.scheduling.executor import refuse_cores
from harness.settings.options import DeviceOptions
from harness.settings.spec import FAILURES


@dataclass(frozen=True)
class Run:
    """The outcome of a verified run. `run[stored]` is what the device wrote for that store."""

    output: Bytes
    seconds: float
    cycles: int | None
    counters: dict[str, int] | None
    _builder: ProgramBuilder | None = field(default=None, repr=False, compare=False)

    def __getitem__(self, stored: Stored) -> NDArray[np.signedinteger[Any]]:
        if self._builder is not None:
            stored.check_owner(self._builder)
        return stored.read(self.output)


class VerifiedDevice:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._spec = runner, runner.target.spec
        self.name = self._spec.name
        self.config = self._spec.config
        self.dialect = self._spec.dialect.value
        self.simulated = self._spec.simulated
        self.program_name = "program"
        """The name under which a failing program is saved."""

    def builder(self) -> ProgramBuilder:
        """Return an empty program for this device's config, dialect and ALU operations."""
        return ProgramBuilder(self.config, dialect=self.dialect, operations=self._spec.operations)

    def run(self, program: ProgramBuilder | Program) -> Run:
        """Run a program and verify all of memory. If it is wrong, save it and raise DeviceError."""
        __tracebackhide__ = True
        builder = program if isinstance(program, ProgramBuilder) else None
        if isinstance(program, ProgramBuilder):
            program = program.build(self.program_name)
        outcome = self._runner.run(program)
        if outcome.findings or outcome.output is None or outcome.figures is None:
            raise self._failure(program, outcome)
        for finding in outcome.warnings:
            warnings.warn(str(finding), stacklevel=2)
        return Run(outcome.output, **vars(outcome.figures), _builder=builder)

    def _failure(self, program: Program, outcome: Outcome) -> DeviceError:
        _, saved = save_failure(program, FAILURES / file_name(self.program_name), self._spec)
        findings = [*outcome.findings, *outcome.warnings]
        findings += explain_mismatch(self._runner, program, outcome)
        return DeviceError.from_findings([*findings, Finding("saved", saved, severity="note")])


@contextlib.contextmanager
def open_device(
    device: DeviceOptions | None = None, progress: Progress = SILENT
) -> Iterator[VerifiedDevice]:
    """Build the library, check its symbols and connect to the device, as every command does."""
    spec = resolve(device or DeviceOptions(), progress)
    refuse_cores(spec, "an open device")
    with open_runner(spec, Report("device")) as runner:
        runner.connect()  # An unusable device must fail here, and not in a test.
        yield VerifiedDevice(runner)
