"""The agent as one file that any Python 3.6 or later can run."""

import zipfile
from pathlib import Path

from harness.core.cache import cached, fingerprint
from harness.core.resources import PACKAGE

_NAME = "agent.pyz"
_ENTRY = "from vta_agent.supervisor import main\n\nmain()\n"
# The host waits for a local agent's exit, which has nothing left for the interpreter to tidy.
_LOCAL_ENTRY = f"import os\n{_ENTRY}os._exit(0)\n"


def agent_bundle() -> Path:
    """The same sources always give the same bytes, so that a board is sent them once."""
    members = _members(_ENTRY)

    def pack(folder: Path) -> None:
        with zipfile.ZipFile(folder / _NAME, "w") as bundle:
            for name, content in members.items():
                bundle.writestr(zipfile.ZipInfo(name), content)

    return cached("agent", fingerprint([*members, *members.values()]), pack) / _NAME


def agent_folder() -> Path:
    """The same unpacked, for this machine: Python keeps no bytecode of what is in a zip file."""
    members = _members(_LOCAL_ENTRY)

    def unpack(folder: Path) -> None:
        for name, content in members.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)

    return cached("agent-folder", fingerprint([*members, *members.values()]), unpack)


def _members(entry: str) -> dict[str, bytes]:
    agent = PACKAGE / "agent"
    return {"__main__.py": entry.encode()} | {
        f"vta_agent/{source.relative_to(agent).as_posix()}": source.read_bytes()
        for source in sorted(agent.rglob("*.py"))
    }
