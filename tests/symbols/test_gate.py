import subprocess
import sys

import pytest

from harness.core.errors import InputError, RefusedError
from harness.symbols.gate import gate_library, gate_module
from harness.symbols.origins import DRIVER_SYMBOLS
from harness.symbols.system import Sysroot
from tests.support import ROOT
from tests.symbols.fixtures import (
    ARM,
    ARM_SOFT,
    DRIVER,
    RUNTIME,
    calls,
    compile_to,
    defines,
    dll,
    library,
)


def refusal(gate, *arguments, **options):
    with pytest.raises(RefusedError) as caught:
        gate(*arguments, **options)
    return caught.value.findings


@pytest.fixture
def board(tmp_path):
    library("image/lib/arm-linux-gnueabihf/libc.so.6", defines("puts"), target=ARM)
    return Sysroot(tmp_path / "image")


def test_lists_every_problem_at_once():
    broken = library("libvta.so", RUNTIME + calls("TVMBackendGetFuncFromEnv", "helper"))
    findings = refusal(gate_library, broken)
    assert {finding.kind for finding in findings} == {"undefined-symbol"}
    listed = {name for finding in findings for name in finding.details["symbols"]}
    assert listed == {*DRIVER_SYMBOLS, "TVMBackendGetFuncFromEnv", "helper"}
    (driver,) = (finding for finding in findings if "VTAMemFree" in finding.message)
    assert "referenced (`U` in nm) but defined nowhere" in driver.message
    assert "no driver was linked in" in driver.message
    assert "TARGET" in driver.fix


def test_names_the_file_that_supplies_each_driver_symbol():
    driver = library("libdriver.so", DRIVER)
    runtime = library("libvta.so", RUNTIME)
    linked = library("liblinked.so", RUNTIME, driver, "-rpath=$ORIGIN")
    expected = dict.fromkeys(DRIVER_SYMBOLS, str(driver))
    assert gate_library(runtime, preload=[driver]).providers == expected
    assert gate_library(linked).providers == expected


def test_an_incomplete_driver_is_not_called_absent():
    (finding,) = refusal(gate_library, library("libvta.so", defines(*DRIVER_SYMBOLS[1:])))
    assert finding.details["symbols"] == ["VTADeviceAlloc"]
    assert "incomplete" in finding.fix


def test_a_preload_cannot_lean_on_what_is_loaded_after_it():
    early = library("libearly.so", calls("VTAMemFree"))
    (finding,) = refusal(gate_library, library("libvta.so", DRIVER), preload=[early])
    assert finding.details["file"] == str(early)


def test_the_server_supplies_the_libraries_that_python_has_loaded():
    assert gate_library(library("libvta.so", DRIVER + calls("puts", "cos"))).notes == []


@pytest.mark.parametrize(
    ("extra", "simulated"),
    [
        ("", False),
        (defines("VTAHarnessVersion"), True),
        (defines("VTAHarnessVersion", "VTAHarnessAttach"), False),
        ('const char *name = "vta.simulator.profiler_status";', True),
        ('const char *name = "vta.tsim.profiler_status";', True),
    ],
)
def test_tells_a_simulator_from_a_board_driver(extra, simulated):
    assert gate_library(library("libvta.so", DRIVER + extra, "-s")).simulated is simulated


def test_never_runs_the_library(tmp_path):
    crash = "__attribute__((constructor)) static void start(void) { __builtin_trap(); }"
    assert gate_library(library("libvta.so", DRIVER + crash)).providers


def test_refuses_what_is_not_a_shared_library():
    with pytest.raises(InputError, match="object file, not a shared library"):
        gate_library(compile_to("driver.o", DRIVER))
    with pytest.raises(InputError, match="a Windows DLL"):
        gate_library(dll("vta.dll", DRIVER))


def test_a_library_sent_to_a_board_leaves_its_neighbours_behind(board):
    driver = library("libdriver.so", DRIVER, target=ARM)
    runtime = library("libvta.so", RUNTIME, driver, "-rpath=$ORIGIN", target=ARM)
    assert refusal(gate_library, runtime, system=board)[0].kind == "missing-library"
    assert gate_library(runtime, preload=[driver], system=board).providers


def test_another_architecture_does_not_hide_a_missing_driver():
    findings = refusal(gate_library, library("libvta.so", RUNTIME, target=ARM))
    assert [finding.kind for finding in findings] == ["wrong-architecture", "undefined-symbol"]
    linked = library("libvta.so", RUNTIME, library("libdrv.so", DRIVER, target=ARM), target=ARM)
    assert [finding.kind for finding in refusal(gate_library, linked)] == ["wrong-architecture"]


def test_kernels_must_fit_the_board(board):
    source = "float table[4]; float scale(float x, int i) { return x * table[i]; }"
    assert gate_module(compile_to("good.o", source, target=ARM), system=board) == []
    for kind, unit in {
        "float-abi": compile_to("soft.o", source, target=ARM_SOFT),
        "not-pic": compile_to("fixed.o", source, "-fno-pic", target=ARM),
        "wrong-architecture": compile_to("wide.o", source, target="aarch64-linux-gnu"),
    }.items():
        assert [finding.kind for finding in refusal(gate_module, unit, system=board)] == [kind]


def test_a_linked_kernel_resolves_against_the_runtime():
    kernel = library("kernel.so", calls("VTAUopPush"))
    runtime = library("libvta.so", defines("VTAUopPush"))
    assert gate_module(kernel, provided_by=[runtime]) == []
    assert refusal(gate_module, kernel)[0].details["origin"] == "the VTA runtime"


def test_the_cache_follows_the_file_and_survives_damage(tmp_path):
    cache = tmp_path / "cache"
    first = gate_library(library("libvta.so", DRIVER), cache=cache)
    for entry in cache.iterdir():
        entry.write_text("{")
    assert gate_library(tmp_path / "libvta.so", cache=cache) == first
    renamed = library("libvta.so", DRIVER.replace("VTAMemFree", "VTAMemFrex"))
    assert refusal(gate_library, renamed, cache=cache)[0].details["symbols"] == ["VTAMemFree"]


def test_a_warm_gate_imports_no_reader(tmp_path):
    path = library("libvta.so", DRIVER + calls("puts"))
    gate_library(path, cache=tmp_path / "cache")
    code = f"""
import sys, pathlib
from harness.symbols.gate import gate_library
gate_library(pathlib.Path({str(path)!r}), cache=pathlib.Path({str(tmp_path / "cache")!r}))
print([name for name in ("elftools", "pefile", "llvmlite", "pycxxfilt") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "[]\n"
