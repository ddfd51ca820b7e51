"""The user's OpenSSH settings, and the route that they give to a board."""

import glob
import re
from pathlib import Path
from typing import Any

import fabric
import paramiko

from harness.core.errors import InputError
from harness.core.files import read_text
from harness.targets.ssh.endpoint import Endpoint

DEFAULT_USER = "xilinx"
_INCLUDE = re.compile(r"\s*include[\s=]+(.*)", re.IGNORECASE)
_BLOCK = re.compile(r"\s*(host|match)[\s=]", re.IGNORECASE)
_WORD = re.compile(r'"[^"]*"|\S+')
_MAX_INCLUDE_DEPTH = 16
_BAD_CONFIG = (paramiko.SSHException, ValueError, KeyError, RecursionError)

Hop = Any
"""A fabric Connection that is not open yet."""


def is_alias(name: str) -> bool:
    """Whether ~/.ssh/config has a `Host` entry of this very name."""
    text = _config_text()
    entries = re.findall(r"^\s*host[\s=]+(.*)", text, re.IGNORECASE | re.MULTILINE)
    return any(name in entry.replace('"', " ").split() for entry in entries)


def route_to(endpoint: Endpoint) -> list[Hop]:
    """The jump hosts in order, then the board."""
    try:
        settings = paramiko.SSHConfig.from_text("" if endpoint.host_key else _config_text())
        # Lazy, so that no fabric.yml or FABRIC_* variable has a say.
        config = fabric.Config(ssh_config=settings, lazy=True)
        hops = [fabric.Connection(endpoint.host, endpoint.user, endpoint.port, config)]
    except _BAD_CONFIG as error:
        raise InputError(
            f"cannot use ~/.ssh/config for {endpoint.host}: {error}",
            f"correct it; `ssh -G {endpoint.host}` shows how OpenSSH reads it",
        ) from None
    if endpoint.user is None and "user" not in hops[0].ssh_config:
        hops[0].user = DEFAULT_USER
    while isinstance(hops[0].gateway, fabric.Connection) and hops[0].gateway.host != "none":
        hops.insert(0, hops[0].gateway)
    return hops


def _config_text() -> str:
    folder = Path.home() / ".ssh"
    return "\n".join(_lines_of(folder / "config", folder, 0))


def _lines_of(path: Path, folder: Path, depth: int) -> list[str]:
    """With each Include replaced by its files, since paramiko ignores them."""
    if depth > _MAX_INCLUDE_DEPTH or not path.is_file():
        return []
    lines, block = [], "Host *"
    for line in read_text(path, "SSH config").splitlines():
        block = line if _BLOCK.match(line) else block
        if not (include := _INCLUDE.match(line)):
            lines.append(line)
            continue
        for word in _WORD.findall(include[1].partition(" #")[0]):
            for name in sorted(glob.glob(str(folder / Path(word.strip('"')).expanduser()))):
                lines += [*_lines_of(Path(name), folder, depth + 1), block]
    return lines
