"""A target as `serve` offers it, and as a client's config or bitstream may change it."""

from __future__ import annotations

import contextlib
import copy
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from harness.bitstreams.header import read_header
from harness.bitstreams.manifest import published_bitstreams
from harness.bitstreams.resolve import resolve_bitstream
from harness.core.cache import cache_root
from harness.core.errors import Finding, RefusedError
from harness.core.files import sha256_of
from harness.core.results import Report
from harness.execution.opening import open_runner
from harness.execution.precheck import precheck
from harness.isa.config import Config
from harness.isa.program import Program
from harness.lab.resolve import resolve
from harness.rpc.device import Device
from harness.runtime.kernels import build_kernel_support
from harness.symbols.gate import gate_module
from harness.symbols.system import HOST, File, System
from harness.targets.base import Target
from harness.targets.local import LocalTarget

if TYPE_CHECKING:
    from harness.targets.ssh.target import SshTarget


@dataclass
class _Variants:
    """What has been opened for clients, by config or by bitstream hash. It lasts with `cleanup`."""

    report: Report
    cleanup: contextlib.ExitStack
    opened: dict[Config | str, Served] = field(default_factory=dict)


def offer(target: Target, report: Report, cleanup: contextlib.ExitStack) -> Served:
    if isinstance(target, LocalTarget):
        return ServedSimulator(target, _Variants(report, cleanup))
    from harness.targets.ssh.target import SshTarget

    assert isinstance(target, SshTarget)
    return ServedBoard(target, _Variants(report, cleanup))


class Served(ABC):
    """The gateway's `Backend`."""

    def __init__(self, target: Target, system: System, loaded: list[Path | File]) -> None:
        """`loaded` are the libraries that the server has open before it loads a module."""
        request = target.request
        self.target, self._system, self._loaded = target, system, loaded
        self.config, self.machine = request.config, target.machine
        self.checks = not request.options.skip_check
        self.support = build_kernel_support(request.config, target.machine, request.progress)

    @property
    def reachable(self) -> bool:
        return True

    def connect(self) -> AbstractContextManager[Device]:
        return self.target.connect()

    def gate(self, module: Path) -> None:
        provided_by = [*self._loaded, self.support]
        cache = cache_root() / "symbols"
        gate_module(module, provided_by=provided_by, system=self._system, cache=cache)

    def check(self, program: Program, device: Device) -> tuple[list[Finding], list[Finding]]:
        return precheck(program, self.target, device)

    def with_config(self, config: Config) -> Served:
        if config != self.config:
            raise RefusedError(
                f"the client compiles for {config}, and {self.target.request.name} is "
                f"{self.config}",
                "give serve the client's vta_config.json with --config, or change the client's",
                kind="config-mismatch",
            )
        return self

    @abstractmethod
    def with_bitstream(self, path: Path) -> Served: ...


class ServedSimulator(Served):
    def __init__(self, target: Target, variants: _Variants) -> None:
        files = [*target.request.options.preload, target.provenance["library"]]
        super().__init__(target, HOST, [Path(file).absolute() for file in files])
        self._variants = variants
        variants.opened[self.config] = self

    def with_config(self, config: Config) -> Served:
        """Our simulators take the client's shape, unless the user has fixed one."""
        request, variants = self.target.request, self._variants
        if config not in variants.opened:
            wanted = resolve(request.options, request.progress, default_config=config)
            if wanted.config != config or request.options.runtime is not None:
                return super().with_config(config)
            runner = variants.cleanup.enter_context(open_runner(wanted, variants.report))
            ServedSimulator(runner.target, variants)
        return variants.opened[config]

    def with_bitstream(self, path: Path) -> Served:
        """There is no FPGA to program, but a script must not pass here with a wrong file."""
        sha256 = sha256_of(path)
        layout = next((e.layout for e in published_bitstreams() if e.sha256 == sha256), "")
        resolve_bitstream(
            path,
            die=read_header(path).die,
            config=self.config,
            layout=layout,
            config_stated=True,
            layout_stated=True,
        )
        return self


class ServedBoard(Served):
    def __init__(self, target: SshTarget, variants: _Variants) -> None:
        from harness.targets.ssh.choice import choose_libraries

        self._board, self._libraries = target.board, choose_libraries(target.board)
        loaded = [*self._libraries.preload, self._libraries.runtime]
        super().__init__(target, target.board.system, loaded)
        self._variants = variants
        self._renew_wait = target.renew_wait
        variants.opened[target.bitstream.sha256] = self

    @property
    def reachable(self) -> bool:
        return self._board.session.responds()

    def connect(self) -> AbstractContextManager[Device]:
        self._renew_wait()
        return super().connect()

    def with_bitstream(self, path: Path) -> Served:
        """Exactly as if it had been given with --bitstream."""
        from harness.targets.ssh.choice import choose_bitstream
        from harness.targets.ssh.target import SshTarget

        if (sha256 := sha256_of(path)) not in self._variants.opened:
            board, options = copy.copy(self._board), self._board.request.options
            options = replace(options, ssh=replace(options.ssh, bitstream=path))
            board.request = replace(board.request, options=options)
            bitstream = choose_bitstream(board.request, board.endpoint, board.spec)
            target = SshTarget(board, bitstream, self._libraries)
            target.warn = self.target.warn
            target.provenance = self.target.provenance | target.provenance
            self._variants.report.run["devices"].append(target.provenance)
            ServedBoard(target, self._variants)
        return self._variants.opened[sha256]
