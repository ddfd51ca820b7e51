"""Programs from conda-forge, each in a cached environment of its own."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from harness.core.cache import cached
from harness.core.progress import SILENT, Progress, Status
from harness.core.tools import run_tool

_INSTALL_SECONDS = 1500


def conda_environment(
    name: str, version: str, extras: Sequence[str] = (), *, fix: str, progress: Progress = SILENT
) -> Path | None:
    """The environment's folder, or None where there is no micromamba, mamba or conda."""
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        return None

    def install(folder: Path) -> None:
        progress.status(Status(f"installing {name} {version} from conda-forge (once)"))
        wanted = ["--override-channels", "--channel", "conda-forge", f"{name}={version}", *extras]
        run_tool(
            [conda, "create", "--yes", "--quiet", "--prefix", folder / "env", *wanted],
            f"install {name} with {Path(conda).name}",
            timeout=_INSTALL_SECONDS,
            fix=f"check the network, or {fix}",
        )

    return cached(name, f"conda-{version}", install, in_place=True) / "env"
