import pytest

from tests.agent.releases import OLDEST, RELEASES
from tests.agent.rig import Rig


@pytest.fixture
def version():
    return OLDEST


@pytest.fixture
def rig(version):
    with Rig(RELEASES[version]) as rig:
        yield rig
