import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import api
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


DAMAGE = {
    "deleted": Path.unlink,
    "truncated": lambda path: path.write_text(""),
    "overwritten": lambda path: (path.write_text("wrong"), os.utime(path, (1, 1))),
    "not-executable": lambda path: path.chmod(0o644),
    "list-of-contents": lambda path: (path.parents[1] / ".contents.json").write_text(""),
    "only-copied": lambda path: os.utime(path, (1, 1)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_built_again(damage):
    builds = []

    def build(folder):
        builds.append(folder)
        (folder / "bin").mkdir()
        (folder / "bin/tool").write_text("whole")
        (folder / "bin/tool").chmod(0o755)

    DAMAGE[damage](cached("thing", "key", build) / "bin/tool")
    assert (cached("thing", "key", build) / "bin/tool").read_text() == "whole"
    assert len(builds) == (1 if damage == "only-copied" else 2)


@pytest.mark.slow
def test_a_run_passes_after_every_cached_file_is_cut_short():
    layer = api.Layer("one", height=2, width=2, in_channels=16, out_channels=16, kernel=1)
    assert api.bench([layer]).ok
    for kind in ("runtime", "agent", "symbols"):
        for path in filter(Path.is_file, Path("cache", kind).rglob("*")):
            os.truncate(path, path.stat().st_size // 2)
    assert api.bench([layer]).findings == []
