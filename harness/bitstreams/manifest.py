"""The published bitstreams, as `bitstreams/manifest.toml` lists them."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

from harness.core.cache import cache_root
from harness.core.resources import resource
from harness.isa.config import Config
from harness.isa.encoding import ISA_VERSIONS

MIRROR_VARIABLE = "VTA_HARNESS_BITSTREAM_MIRROR"


@dataclass(frozen=True, kw_only=True)
class Published:
    file: str
    """Its path under the source, a mirror and the cache alike."""
    sha256: str
    bytes: int
    die: str
    shape: str
    isa: str
    layout: str
    source: str

    @property
    def url(self) -> str:
        return f"{(os.environ.get(MIRROR_VARIABLE) or self.source).rstrip('/')}/{self.file}"

    @property
    def cache_path(self) -> Path:
        return cache_root() / "bitstreams" / self.file

    @property
    def supported(self) -> bool:
        return self.isa in ISA_VERSIONS

    @property
    def design(self) -> str:
        return f"{self.shape}, ISA {self.isa}"

    def fits(self, config: Config) -> bool:
        return (self.shape, self.isa) == (config.name, config.isa)


def published_bitstreams() -> list[Published]:
    manifest = tomllib.loads(resource("bitstreams/manifest.toml").read_text(encoding="utf-8"))
    return [Published(source=manifest["source"], **entry) for entry in manifest["bitstream"]]


def published_as(sha256: str) -> Published | None:
    return next((each for each in published_bitstreams() if each.sha256 == sha256), None)
