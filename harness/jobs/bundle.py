"""A job with the content of its files, for a machine that shares no file system with ours."""

import contextlib
import dataclasses
import json
import math
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import tomlkit

from harness.core.cache import cached, fingerprint
from harness.core.errors import Finding, HarnessError
from harness.core.files import read_bytes, read_text, write_atomically
from harness.core.results import Report, Result
from harness.jobs.job import Job
from harness.lab.resolve import resolve
from harness.targets.base import Request
from harness.targets.lab_file import lab_path
from harness.targets.options import DeviceOptions
from harness.targets.tsim.sources import choose_rtl
from harness.workloads.tables import suites

_T = TypeVar("_T")
_MAX_FILE_BYTES = 512 << 20
# Stand in a path for folders that only the worker knows.
_INPUTS, _OUTPUTS = "<inputs>", "<outputs>"
_FILE_ARGUMENTS = ("workload", "programs", "tuning", "baseline")
_HDL_SUFFIXES = {".sv", ".v", ".svh", ".vh"}
_QUOTED = re.compile(rb'"([^"\n\0]{1,200})"')


@dataclass
class JobOutputs:
    report: Report
    files: dict[tuple[int, str], bytes]
    """By the number of its output folder, and its name there."""


@dataclass(frozen=True)
class JobBundle:
    job: Job
    files: Mapping[str, bytes]
    """By absolute path, less the root: the layout is kept, since RTL files name each other."""
    start: str
    outputs: list[Path]

    @classmethod
    def of(cls, job: Job) -> Self:
        assert job.device.job is not None
        packer, arguments = _Packer(), dict(job.arguments)
        for name in set(_FILE_ARGUMENTS) & set(arguments):
            if not (name == "workload" and str(arguments[name]).lower() in suites()):
                arguments[name] = packer.sent(arguments[name])
        outputs = [job.device.failures]
        if arguments.get("save_programs") is not None:
            outputs.append(Path(arguments["save_programs"]))
            arguments["save_programs"] = f"{_OUTPUTS}/1"
        device = packer.device(resolve(job.device))
        device = replace(device, job=replace(job.device.job, failures=Path(_OUTPUTS, "0")))
        return cls(Job(job.function, device, arguments), packer.files, _key(Path.cwd()), outputs)

    @contextlib.contextmanager
    def unpacked(self) -> Iterator["UnpackedJob"]:
        """The same inputs get the same folder, so that a worker builds each design once."""

        def write(root: Path) -> None:
            (root / self.start).mkdir(parents=True, exist_ok=True)
            for name, content in self.files.items():
                write_atomically(root / name, content)

        parts = (
            part for name in sorted(self.files) for part in (os.fsencode(name), self.files[name])
        )
        root = cached("job-inputs", fingerprint([os.fsencode(self.start), *parts]), write)
        with tempfile.TemporaryDirectory(prefix="vta-job-") as scratch:
            yield UnpackedJob(self, root, Path(scratch))

    def bring_home(self, outputs: JobOutputs) -> Report:
        for (folder, name), content in outputs.files.items():
            try:
                write_atomically(self.outputs[folder] / Path(name).name, content)
            except HarnessError as error:
                outputs.report.fail(error)
        return outputs.report


class UnpackedJob:
    """A bundle on a worker."""

    def __init__(self, bundle: JobBundle, root: Path, scratch: Path) -> None:
        self.folder, self._scratch = root / bundle.start, scratch
        self.job = _reworded(bundle.job, {_INPUTS: str(root), _OUTPUTS: str(scratch)})
        self._at_home = {f"{scratch}/{at}": str(path) for at, path in enumerate(bundle.outputs)}
        self._at_home |= {f"{self.folder}/": "", str(root): ""}

    def restore(self, value: _T) -> _T:
        """With each path as it is on the machine that sent the job."""
        return _reworded(value, self._at_home)

    def collect(self, report: Report, max_bytes: float = math.inf) -> JobOutputs:
        """With a limit, only the files of the report's own results."""
        names = [f"{each.name}.npz" for each in report.results]
        saved = [
            path
            for path in self._scratch.glob("*/[!.]*")
            if max_bytes == math.inf or (path.name in names and path.stat().st_size <= max_bytes)
        ]
        files = {(int(path.parent.name), path.name): path.read_bytes() for path in saved}
        return JobOutputs(self.restore(report), files)


class _Packer:
    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}

    def sent(self, value: Any) -> Any:
        """A path, or each in a list, is taken along. Anything else travels as it is."""
        if isinstance(value, list | tuple):
            return tuple(map(self.sent, value))
        if not isinstance(value, str | Path):
            return value
        if not os.path.isdir(value) and _key(value) not in self.files:
            self.files[_key(value)] = read_bytes(Path(value), "input file", _MAX_FILE_BYTES)
        return f"{_INPUTS}/{_key(value)}"

    def device(self, request: Request) -> DeviceOptions:
        """What a profile names becomes a flag, since its paths mean nothing on a worker."""
        options, profile = request.options, request.profile
        if profile.kind == "tsim":
            options = self._with_rtl(options, request)
        entry, lab = (
            request.lab_board,
            _key(request.lab_board.file if request.lab_board else lab_path(options.lab)),
        )
        bitstream = options.ssh.bitstream or (entry and entry.bitstream)
        bitstream = bitstream or profile.table.table("board").file("bitstream")
        layout = options.ssh.registers or (entry.registers if entry else None)
        board = str(entry.profile if entry else options.board)
        board = self._profile(board) if board.lower().endswith(".toml") else board
        self.files[lab] = b""  # So that the worker's own lab file plays no part.
        if entry:
            kind = board.replace(_INPUTS, "/".join([".."] * lab.count("/")) or ".")
            self.files[lab] = f'[boards."{entry.name}"]\nprofile = {json.dumps(kind)}'.encode()
        return replace(
            options,
            board=entry.name if entry else board,
            config=self.sent(options.config or (entry and entry.config) or profile.config),
            runtime=self.sent(options.runtime),
            preload=self.sent(options.preload),
            operations=self.sent(options.operations or profile.operations),
            lab=f"{_INPUTS}/{lab}" if entry or profile.kind == "virtual" else None,
            ssh=replace(options.ssh, bitstream=self.sent(bitstream), registers=layout),
        )

    def _profile(self, path: str | Path) -> str:
        document: Any = tomlkit.parse(read_text(Path(path), "profile"))
        for key in ("config", "operations", "rtl"):
            document.pop(key, None)
        self.files[_key(path)] = tomlkit.dumps(document).encode()
        return str(self.sent(path))

    def _with_rtl(self, options: DeviceOptions, request: Request) -> DeviceOptions:
        table = request.profile.table.table("rtl")
        rtl = choose_rtl(options.tsim, table)
        own = rtl.sources if options.tsim.rtl or table.texts("sources") else []
        folders = list(dict.fromkeys([*rtl.includes, *(path.parent for path in own)]))
        # Verilator finds modules by their file's name, and includes and $readmem by a string.
        waiting = [*own, *(p for f in folders for p in f.iterdir() if p.suffix in _HDL_SUFFIXES)]
        while waiting:
            if _key(path := waiting.pop()) not in self.files and os.path.isfile(path):
                self.sent(path)
                names = set(map(os.fsdecode, _QUOTED.findall(self.files[_key(path)])))
                relative = [name for name in names if not os.path.isabs(name)]
                waiting += [f / n for n in relative for f in (path.parent, Path.cwd(), *folders)]
        for folder in rtl.includes:
            self.files.setdefault(_key(folder / ".keep"), b"")
        tsim = replace(
            options.tsim,
            rtl=self.sent(list(own)),
            top=rtl.top if own else options.tsim.top or table.text("top", None),
            include=self.sent(list(rtl.includes)),
            define=(*table.texts("defines"), *options.tsim.define),
        )
        return replace(options, tsim=tsim)


def _key(path: str | Path) -> str:
    return "/".join(Path(os.path.abspath(path)).parts[1:])


def _reworded(value: _T, changes: Mapping[str, str]) -> _T:
    """`value` with the changes made in every text and path that it holds."""
    changed: Any = value
    if isinstance(value, str | Path):
        text = str(value)
        for old, new in changes.items():
            text = text.replace(old, new)
        changed = type(value)(text) if text != str(value) else value
    elif type(value) in (list, tuple):
        changed = type(changed)(_reworded(each, changes) for each in changed)
    elif isinstance(value, dict):
        changed = {_reworded(k, changes): _reworded(v, changes) for k, v in value.items()}
    elif isinstance(value, Job | Report | Result | Finding) or _holds_options(value):
        names = [field.name for field in dataclasses.fields(changed)]
        changed = replace(changed, **{n: _reworded(getattr(value, n), changes) for n in names})
    return changed  # type: ignore[no-any-return]


def _holds_options(value: object) -> bool:
    return dataclasses.is_dataclass(value) and type(value).__module__.endswith(".options")
