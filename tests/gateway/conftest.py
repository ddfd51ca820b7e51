import sys

import pytest

from harness.commands.serve import serving
from tests.gateway.client import Remote
from tests.gateway.modules import compiled


@pytest.fixture(autouse=True, scope="session")
def _needs_linux():
    if sys.platform != "linux":
        pytest.skip("the simulators need Linux")


@pytest.fixture(scope="module")
def server():
    """On fsim, shared by a file's tests."""
    with serving() as started:
        yield started


@pytest.fixture
def remote(server):
    with Remote(server.port) as connected:
        yield connected


@pytest.fixture
def module(remote):
    return remote.load(compiled())
