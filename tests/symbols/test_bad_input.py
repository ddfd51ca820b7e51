import os
import random
import time
import tracemalloc
from pathlib import Path

import pytest

from harness.commands.symbols import symbols
from harness.symbols.inspect import inspect_files
from tests.support import cli
from tests.symbols.fixtures import (
    ARM,
    WEB,
    archive,
    calls,
    compile_to,
    defines,
    dll,
    library,
    verdict,
)

USER = calls("helper", "absent")


def elf_library():
    helper = library("libhelper.so", defines("helper"), versions="V_1 { *; };")
    return library("user.so", USER, helper, "-rpath=$ORIGIN", versions="U_1 { *; };")


def windows_dll():
    helper = dll("helper.dll", defines("helper"), exports=["helper"])
    late = dll("late.dll", defines("absent"), exports=["absent"])
    source = USER + defines("__delayLoadHelper2")
    return dll("user.dll", source, helper, late, "-delayload:late.dll", exports=["entry"])


MAKERS = {
    "elf": elf_library,
    "pe": windows_dll,
    "object": lambda: compile_to("user.o", USER, target=ARM),
    "archive": lambda: archive("user.a", compile_to("a.o", USER), compile_to("b.o", defines("b"))),
    "wasm": lambda: compile_to("user.o", USER, target=WEB),
}


def test_stripping_is_a_note_and_never_a_fault():
    debuggable = library("debug.so", defines("entry"), flags=["-g"])
    assert verdict(debuggable).findings == []
    outcome = cli("symbols", library("stripped.so", defines("entry"), "-s"))
    (finding,) = outcome.report["findings"]
    assert (outcome.code, finding["kind"], finding["severity"]) == (0, "stripped", "note")
    assert "No symbol file loaded" in finding["message"]


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (b"", "empty"),
        (b"\x7fEL", "truncated"),
        (b"\x7fELF\x02\x01\x01", "truncated ELF"),
        (b"MZ is not always a DLL", "damaged or truncated Windows DLL"),
        (b"BC\xc0\xde\x35\x14", "damaged or truncated LLVM module"),
        (b'target triple = ""\ndefine i8 @f(i8* %p) {\n %v = load i8* %p\n}', "an older LLVM"),
        (b'target triple = ""\ndefine i8 @f(ptr %p) {\n ; 2*3\n %v = lo', "damaged or truncated"),
        (b"\0asm\1\0\0\0", "truncated wasm"),
        (b"!<arch>\n", "no members"),
        (b"\xcf\xfa\xed\xfe" + bytes(60), "Mach-O"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"/* GNU ld script */", "linker script"),
        (b"PK\x03\x04\0", "zip"),
        (b"libvta.so.1", "a text file, starting 'libvta.so.1'"),
        (bytes(4096), "zeros"),
        (b"\xff\x00\x01", "ff 00 01"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_says_what_a_foreign_file_is(content, what):
    Path("libvta.so").write_bytes(content)
    report = symbols(["libvta.so"])
    assert report.exit_code == 2
    assert what in report.findings[0].message


def test_one_bad_file_does_not_hide_the_others():
    os.mkfifo("pipe.so")
    outcome = cli("symbols", "absent.so", ".", "pipe.so", library("good.so", defines("entry")))
    assert outcome.code == 2
    assert [result["passed"] for result in outcome.report["results"]] == [False] * 3 + [True]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "nothing to check"),
        ({"files": "a.so"}, "not a list"),
        ({"files": ["board:/a.so"]}, "no board is named"),
        ({"files": ["a.so"], "search": ["absent"]}, "search folder absent"),
        ({"files": ["a.so"], "sysroot": "."}, "no C library"),
        ({"build_dir": "."}, "none of CMakeCache.txt"),
    ],
)
def test_bad_options(options, words):
    report = symbols(**options)
    assert report.exit_code == 2
    assert words in report.findings[0].message


@pytest.mark.parametrize("kind", MAKERS)
def test_a_truncated_file_is_never_read_as_whole(kind):
    path = MAKERS[kind]()
    content = path.read_bytes()
    # A wasm file cut between the custom sections after its symbol table is still whole.
    end = content.index(b"reloc.") - 8 if kind == "wasm" else len(content) - 1
    for length in {*range(0, end, max(1, end // 40)), end}:
        path.write_bytes(content[:length])
        assert verdict(path).unreadable, length


@pytest.mark.parametrize("field", [-4, 7], ids=["vendor", "scope"])
def test_arm_attributes_of_length_zero_end(field):
    path = MAKERS["object"]()
    content = bytearray(path.read_bytes())
    at = content.index(b"aeabi\0") + field
    content[at : at + 4] = bytes(4)
    path.write_bytes(content)
    assert verdict(path).unreadable


def mutate(content, rng):
    """Overwrite a few fields, mostly in the parts that are not padding."""
    mutant = bytearray(content)
    live = [index for index, byte in enumerate(content) if byte]
    for _ in range(rng.randint(1, 4)):
        at = rng.choice(live) if rng.random() < 0.7 else rng.randrange(len(content))
        size = rng.choice([1, 1, 2, 4, 8])
        patch = rng.choice([bytes(size), b"\xff" * size, b"\x7f" * size, rng.randbytes(size)])
        mutant[at : at + size] = patch
    return mutant


@pytest.mark.parametrize("rounds", [100, pytest.param(3000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", MAKERS)
def test_mutants_end_in_a_verdict_within_a_cap(kind, rounds, tmp_path):
    path = MAKERS[kind]()
    content = path.read_bytes()
    inspect_files([path], cache=tmp_path / "cache")
    unreadable = 0
    for seed in range(rounds):
        path.write_bytes(mutate(content, random.Random(seed)))
        if seed % 5 == 0:  # Tracing is slow.
            tracemalloc.start()
        started = time.process_time()
        try:
            unreadable += verdict(path, cache=tmp_path / "cache").unreadable
            assert tracemalloc.get_traced_memory()[1] < 64 << 20, seed
        finally:
            tracemalloc.stop()
        assert time.process_time() - started < 10, seed
    assert 0 < unreadable < rounds
