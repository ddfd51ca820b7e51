import contextlib
import secrets
import sys
from pathlib import Path

import pytest

from tests.lab.rack import Rack
from tests.support import CONFIGS


@pytest.fixture(autouse=True)
def _needs_linux():
    if sys.platform != "linux":
        pytest.skip("the simulators need Linux")


@pytest.fixture
def rack(monkeypatch):
    """Call it with the boards' names."""
    password = secrets.token_hex()
    monkeypatch.setenv("VTA_HARNESS_PASSWORD", password)
    with contextlib.ExitStack() as stack:
        yield lambda *names: Rack(stack, names, password)


@pytest.fixture
def two_configs():
    for name in ("1x16", "1x32"):
        Path(f"{name}.json").write_text(CONFIGS[name].to_json())
    return ["--config", "1x16.json", "--config", "1x32.json"]


@pytest.fixture
def small():
    """The flag for a workload of two quick layers, A and B."""
    header = "name,batch,height,width,in_channels,out_channels,kernel,stride,pad"
    Path("small.csv").write_text(f"{header}\nA,1,6,6,16,16,3,1,1\nB,1,4,4,32,32,1,1,0\n")
    return ["--workload", "small.csv"]
