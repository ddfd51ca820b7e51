import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.core.cache import cached
from harness.core.errors import InfrastructureError


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("VTA_HARNESS_CACHE", str(tmp_path / "cache"))


def test_parallel_runs_build_once_and_see_the_whole_entry():
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.1)
        (folder / "file").write_text("whole")

    with ThreadPoolExecutor(4) as pool:
        seen = pool.map(lambda _: (cached("thing", "key", build) / "file").read_text(), range(4))
    assert (list(seen), len(builds)) == (["whole"] * 4, 1)


@pytest.mark.parametrize("in_place", [False, True])
def test_what_a_killed_build_left_is_never_used(in_place):
    for leftover in ("key", "key.partial"):
        Path("cache/thing", leftover).mkdir(parents=True)
        Path("cache/thing", leftover, "half").touch()
    entry = cached("thing", "key", lambda folder: (folder / "new").touch(), in_place=in_place)
    assert [path.name for path in entry.glob("[!.]*")] == ["new"]


def test_a_cache_that_cannot_be_written_names_the_setting():
    Path("cache").touch()
    with pytest.raises(InfrastructureError, match="VTA_HARNESS_CACHE"):
        cached("thing", "key", print)
