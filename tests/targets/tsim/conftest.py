import pytest

from tests.targets.tsim.puppet import Action, open_puppet


@pytest.fixture(scope="module")
def puppet():
    """With room for one burst each way, so that a second one has to wait."""
    with open_puppet(mem_outstanding=1, max_burst=64, hang_cycles=500) as shared:
        shared.run(Action.READ)  # A design that has never read anything is not blamed.
        yield shared
