import pytest

from tests.onboard.releases import OLDEST, RELEASES
from tests.onboard.rig import Rig


@pytest.fixture
def version():
    return OLDEST


@pytest.fixture
def rig(version):
    with Rig(RELEASES[version]) as rig:
        yield rig
