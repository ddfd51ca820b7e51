"""Find out which ISA, shape and dialect the HLS design's cores were built with."""

import json
from dataclasses import replace
from pathlib import Path

from harness.core.cache import cached, fingerprint
from harness.core.errors import DeviceError, Finding, HarnessError, RefusedError
from harness.isa.config import Config
from harness.isa.dialects import Dialect
from harness.targets import padding_probe
from harness.targets.request import Request
from harness.targets.ssh import probe
from harness.targets.tsim.options import TsimOptions
from harness.targets.tsim.settings import Settings
from harness.targets.tsim.sources import files_of
from harness.targets.tsim.target import open_target

_ANSWER = "design.json"
_NAME = "the RTL"
_SECONDS = 120


def identified(request: Request, program_config: Config | None) -> Request:
    """The request with the design's own config and dialect, unless the user has stated them."""
    assert request.rtl
    start = request.config if request.config_stated else Config()
    our_code = map(Path, (__file__, probe.__file__, padding_probe.__file__))
    settings = [repr(request.rtl.defines), start.to_json()]
    key = fingerprint([*files_of(request.rtl), *settings, *our_code])

    def find(folder: Path) -> None:
        config = _find_config(request, start)
        answer = [config.to_json(), _find_dialect(request, config)]
        (folder / _ANSWER).write_text(json.dumps(answer))

    try:
        found, dialect = json.loads((cached("tsim-probes", key, find) / _ANSWER).read_text())
    except (DeviceError, RefusedError) as error:
        # A design with a fault is what the user has come to test, so it must still run.
        _warn(request, f"config, so {request.config}", error, "--config")
        return _with_dialect(request, Dialect.HLS)
    config = Config.from_json(found, _NAME)
    if request.config_stated and config != request.config:
        raise RefusedError(
            f"{_NAME} was stated to be {request.config}, but it behaves as {config}",
            "leave out --config, or give the vta_config.json that it was built from",
            kind="wrong-isa" if config.isa != request.config.isa else "wrong-shape",
        )
    if program_config not in (None, config):
        raise RefusedError(
            f"a program is for {program_config}, and {_NAME} was built for {config}",
            "give --rtl a build of the program's config, or use programs of the RTL's",
            kind="config-mismatch",
        )
    if dialect is None and not request.options.dialect:
        cause = DeviceError("its LOAD of ACC behaves as neither HLS dialect's")
        _warn(request, f"dialect, so {Dialect.HLS}", cause, "--dialect")
    request = replace(request, config=config, config_stated=True)
    return _with_dialect(request, Dialect(dialect or Dialect.HLS))


def _warn(request: Request, guess: str, cause: HarnessError, flag: str) -> None:
    message = f"cannot tell the design's {guess} is assumed: {cause.findings[0].message}"
    fix = f"if that is wrong, give {flag}; otherwise `vta-harness conform` finds the fault"
    request.progress.finding(Finding("unknown-design", message, fix, "warning"))


def _with_dialect(request: Request, found: Dialect) -> Request:
    """A profile must name some dialect, so only the flag overrules what was found."""
    return request if request.options.dialect else replace(request, dialect=found)


def _find_config(request: Request, start: Config) -> Config:
    with open_target(_plain(request, start)) as target:
        request.progress.status("finding out the design's ISA and shape")
        try:
            probe.probe(target.connect, start, _NAME)
        except RefusedError as refusal:
            if not (fits := refusal.findings[0].details.get("fits")):
                raise
            return Config.from_json(json.dumps(fits), _NAME)
    return start


def _find_dialect(request: Request, config: Config) -> Dialect | None:
    with open_target(_plain(request, config)) as target, target.connect() as device:
        try:
            return padding_probe.probe_padding(device, config)
        except DeviceError:
            return None


def _plain(request: Request, config: Config) -> Request:
    """The design on the default bench, with our own library and no waves."""
    assert request.bench
    return replace(
        request,
        config=config,
        timeout=_SECONDS,
        runtime=None,
        preload=(),
        options=replace(request.options, tsim=TsimOptions()),
        bench=Settings(address_offset=request.bench.address_offset),
    )
