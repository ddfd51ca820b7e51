from pathlib import Path

import pytest

from harness.bitstreams.header import Header, die_of, parse_header
from harness.core.errors import InputError, RefusedError
from tests.bitstreams.conftest import bit_file

PATH = Path("my.bit")


def test_every_field_is_read():
    assert parse_header(bit_file(), PATH) == Header(
        "vta_wrapper;UserID=0XFFFFFFFF", "7z020clg484", "2020/06/30", "18:11:16", 64
    )


@pytest.mark.parametrize(
    ("part", "die"),
    [
        ("7z020clg484", "7z020"),
        ("XC7Z020CLG400-1", "7z020"),
        ("xa7z020", "7z020"),
        ("7z020iclg484", "7z020"),
        ("7z030sbg485", "7z030"),
        ("7z007sclg400", "7z007s"),
        ("xczu3eg-sbva484-1-e", "zu3eg"),
        ("xczu7ev", "zu7ev"),
        ("xck26-sfvc784-2LV-c", "k26"),
    ],
)
def test_a_die_is_a_part_without_its_package(part, die):
    assert die_of(part) == die


def test_a_file_cut_anywhere_is_refused_as_truncated():
    content = bit_file()
    for size in range(len(content)):
        with pytest.raises(RefusedError, match=r"my\.bit is truncated"):
            parse_header(content[:size], PATH)


@pytest.mark.parametrize(
    "content",
    [
        bit_file() + b"\n",
        bit_file(payload=bytes(64)),
        bit_file(payload=bytes.fromhex("aa995566 00")),
        bit_file().replace(b"\0b\0", b"\0x\0"),
    ],
)
def test_damage_is_refused(content):
    with pytest.raises(RefusedError, match="is damaged"):
        parse_header(content, PATH)


@pytest.mark.parametrize(
    ("content", "guess"),
    [
        (b"\n<!DOCTYPE html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1", "a Git LFS pointer"),
        (b"PK\3\4", "an archive"),
        (b"\xff" * 48 + bytes.fromhex("665599aa"), "a .bin file"),
        (b"hello", "of an unknown kind"),
    ],
)
def test_another_kind_of_file_is_named(content, guess):
    with pytest.raises(InputError, match=guess):
        parse_header(content, PATH)
