import sys

import pytest

from harness.targets.virtual.board import VirtualBoard
from tests.targets.virtual.lab import Lab


@pytest.fixture(autouse=True)
def _needs_linux():
    if sys.platform != "linux":
        pytest.skip("the virtual board needs Linux")


@pytest.fixture
def board():
    with VirtualBoard() as started:
        yield started


@pytest.fixture
def lab(board, tmp_path, monkeypatch):
    monkeypatch.setenv("VTA_HARNESS_PASSWORD", board.password)
    return Lab(board, tmp_path)
