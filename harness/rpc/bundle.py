"""The agent as one file that any Python 3.6 or later can run."""

import zipfile
from pathlib import Path

from harness.core.cache import cached, fingerprint
from harness.core.resources import PACKAGE

_NAME = "agent.pyz"
_ENTRY = "from vta_agent.supervisor import main\n\nmain()\n"


def agent_bundle() -> Path:
    """The same sources always give the same bytes, so that a board is sent them once."""
    agent = PACKAGE / "agent"
    members = {"__main__.py": _ENTRY.encode()} | {
        f"vta_agent/{source.relative_to(agent).as_posix()}": source.read_bytes()
        for source in sorted(agent.rglob("*.py"))
    }

    def pack(folder: Path) -> None:
        with zipfile.ZipFile(folder / _NAME, "w") as bundle:
            for name, content in members.items():
                bundle.writestr(zipfile.ZipInfo(name), content)

    return cached("agent", fingerprint([*members, *members.values()]), pack) / _NAME
