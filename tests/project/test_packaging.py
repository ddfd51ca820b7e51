import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import ROOT


def run(*command, **popen):
    done = subprocess.run(command, capture_output=True, text=True, **popen)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_wheel_carries_every_file_and_runs_outside_the_checkout(tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall("site")
    for folder in ("sim", "boards", "bitstreams"):
        files = [p for p in (ROOT / folder).rglob("*") if p.is_file() and p.suffix != ".pyc"]
        assert [
            p for p in files if not Path("site/harness/data", p.relative_to(ROOT)).exists()
        ] == []
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    where = "from harness.core.resources import resource; print(resource('sim'))"
    assert run(sys.executable, "-c", where, env=env).startswith(str(tmp_path))
    assert "PASSED" in run(sys.executable, "-m", "harness", "bench", "--layer", "C10", env=env)


@pytest.mark.slow
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_pip_installs_the_command_from_git():
    run(sys.executable, "-m", "venv", "fresh")
    run("fresh/bin/pip", "install", "-q", f"git+file://{ROOT}")
    assert "10 of 10 passed" in run("fresh/bin/vta-harness", "bench")


@pytest.mark.parametrize("lock", ["base.txt", "dev.txt", "onnx.txt"])
def test_locks_are_hashed_and_hold_no_address(lock):
    text = (ROOT / "requirements" / lock).read_text()
    pins = re.findall(r"^\w.*\n.*", text, re.MULTILINE)
    assert pins
    assert all("==" in pin and "--hash=sha256:" in pin for pin in pins)
    assert "://" not in text


def test_bench_on_fsim_imports_nothing_heavy():
    script = "import sys; from harness import api; api.bench(layers=['C10']); print(*sys.modules)"
    heavy = {"paramiko", "cocotb", "llvmlite", "pefile", "labgrid", "distributed"}
    heavy |= {"onnx", "onnxruntime", "PIL"}
    assert not heavy & set(run(sys.executable, "-c", script).split())
