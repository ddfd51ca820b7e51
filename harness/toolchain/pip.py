"""Python packages in a cached folder of their own, where their pins clash with nothing."""

import sys
from collections.abc import Sequence
from pathlib import Path

from harness.core.cache import cached, fingerprint
from harness.core.progress import SILENT, Progress
from harness.core.tools import run_tool

_INSTALL_SECONDS = 900


def pip_folder(
    requirements: Sequence[str], python: str | Path = sys.executable, progress: Progress = SILENT
) -> Path:
    """Exactly `requirements`, without their dependencies, installed by the pip of `python`."""

    def install(folder: Path) -> None:
        names = ", ".join(requirement.partition(";")[0] for requirement in requirements)
        progress.status(f"installing {names} for the virtual board")
        options = ["--no-deps", "--no-compile", "--no-user", "--quiet", "--target", str(folder)]
        run_tool(
            [python, "-m", "pip", "install", *options, *requirements],
            f"install {names}",
            timeout=_INSTALL_SECONDS,
            env={"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_REQUIRE_VIRTUALENV": "0"},
            fix="this is needed only once: check that pip is installed and reaches its index",
        )

    interpreter = sys.implementation.cache_tag if python == sys.executable else str(python)
    return cached("packages", fingerprint([interpreter, *requirements]), install)
