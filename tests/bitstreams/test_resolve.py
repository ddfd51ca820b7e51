import os
import threading
from pathlib import Path

import pytest

from harness.bitstreams import download
from harness.bitstreams.manifest import published_bitstreams
from harness.bitstreams.resolve import resolve_bitstream
from harness.commands.bitstreams import identify, list_bitstreams, prefetch
from harness.core.errors import HarnessError
from tests.bitstreams.conftest import bit_file
from tests.support import CONFIGS, cli

DEFAULTS = {"die": "xc7z020", "config": CONFIGS["1x16"], "layout": "hls"}
UNSTATED = {"config_stated": False, "layout_stated": False}
STATED = {"config_stated": True, "layout_stated": True}


def resolve(content=None, **changes):
    if content is not None:
        Path("my.bit").write_bytes(content)
    return resolve_bitstream(content and Path("my.bit"), **DEFAULTS | UNSTATED | changes)


def failure(content=None, **changes):
    with pytest.raises(HarnessError) as raised:
        resolve(content, **changes)
    return raised.value.exit_code, raised.value.findings[0]


def test_the_published_one_is_downloaded_once(published, mirror):
    first, second = resolve(), resolve()
    assert first == second
    assert (first.published, first.layout) == (published[0], "hls")
    assert mirror.requests == ["/pynq/0.0.2/1x16_i8w8a32_15_15_18_17.bit"]
    assert resolve(config=CONFIGS["1x16-isa001"]).published.isa == "0.0.1"


def test_a_damaged_copy_in_the_cache_is_replaced(published, mirror):
    resolve().path.write_bytes(b"rot")
    assert resolve().path.read_bytes() == mirror.files[published[0].file]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: None, "404"),
        (lambda content: content[:-1], "bytes were expected"),
        (lambda content: content * 2, "and more came"),
        (lambda content: content[::-1], "has the sha256"),
    ],
)
def test_a_bad_download_is_not_kept_and_says_what_to_put_where(published, mirror, spoil, cause):
    entry = published[0]
    content = mirror.files[entry.file]
    mirror.files[entry.file] = spoil(content)
    code, finding = failure()
    assert (code, cause in finding.message, entry.url in finding.message) == (4, True, True)
    assert str(entry.cache_path) in finding.fix
    assert not entry.cache_path.exists()

    entry.cache_path.parent.mkdir(parents=True)
    entry.cache_path.write_bytes(content)
    assert resolve().published == entry


def test_a_silent_server_is_given_up_on(published, mirror, monkeypatch):
    over = threading.Event()
    mirror.files[published[0].file] = lambda handler: over.wait(60)
    monkeypatch.setattr(download, "SILENCE_SECONDS", 0.05)
    try:
        assert "timed out" in failure()[1].message
    finally:
        over.set()


@pytest.mark.parametrize(
    ("index", "changes", "kind"),
    [
        (1, STATED, "wrong-isa"),
        (3, STATED, "wrong-isa"),
        (0, {"config": CONFIGS["1x32"]}, "config-mismatch"),
        (0, {"layout": "chisel", "layout_stated": True}, "register-layout"),
        (0, {"die": "zu3eg"}, "wrong-die"),
    ],
)
def test_a_known_file_that_does_not_fit_is_refused(published, mirror, index, changes, kind):
    code, finding = failure(mirror.files[published[index].file], **changes)
    assert (code, finding.kind) == (3, kind)


def test_a_known_file_needs_no_statement_and_brings_its_layout(published, mirror):
    assert resolve(mirror.files[published[0].file], layout="chisel").layout == "hls"


def test_an_unknown_file_needs_its_config_and_layout_stated():
    code, finding = failure(bit_file())
    assert (code, "--config" in finding.fix, "--registers" in finding.fix) == (2, True, True)
    assert "--config" not in failure(bit_file(), config_stated=True)[1].fix
    found = resolve(bit_file(), layout="chisel", **STATED)
    assert (found.published, found.layout) == (None, "chisel")


def test_a_partial_bitstream_is_refused():
    assert failure(bit_file(design="top;PARTIAL=TRUE"), **STATED)[1].kind == "partial-bitstream"


def test_where_none_is_published_nothing_is_downloaded(mirror):
    code, finding = failure(die="zu7ev")
    assert (code, "--bitstream" in finding.fix) == (2, True)
    code, finding = failure(config=CONFIGS["2x16"])
    assert (code, "4x8_i8w8a32_15_16_16_18, ISA 0.0.1" in finding.fix) == (3, True)
    assert mirror.requests == []


def test_prefetch_goes_on_past_a_failure(published, mirror):
    del mirror.files[published[0].file]
    report = prefetch()
    assert (report.exit_code, [each.passed for each in report.results]) == (4, [False, True, True])
    cached = [result.details["cached"] for result in list_bitstreams().results]
    assert cached == [False, True, True, False, False, False]


def test_the_command(mirror):
    Path("my.bit").write_bytes(bit_file())
    assert "7z020  built 2020/06/30" in cli("bitstreams", "identify", "my.bit").output
    assert cli("bitstreams").report["results"][0]["isa"] == "0.0.2"
    assert cli("bitstreams", "identify").code == 2
    assert mirror.requests == []
    assert cli("bitstreams", "prefetch").kinds == ["download"] * 3


@pytest.mark.skipif(
    not os.environ.get("VTA_DISTRO"), reason="set VTA_DISTRO to a checkout of uwsampl/vta-distro"
)
def test_the_manifest_describes_the_real_files():
    for entry in published_bitstreams():
        path = Path(os.environ["VTA_DISTRO"], "bitstreams", entry.file)
        (result,) = identify([path]).results
        assert (result.details["sha256"], result.details["die"]) == (entry.sha256, entry.die)
        assert path.stat().st_size == entry.bytes
