"""The PYNQ reports: a runtime with no driver, a driver with no runtime, and a mangled twin."""

import json
import os
from pathlib import Path

import pytest

from harness.commands.symbols import symbols
from tests.support import cli
from tests.symbols.fixtures import (
    DRIVER,
    RUNTIME,
    calls,
    compile_to,
    defines,
    error,
    library,
    verdict,
)

FPGA_ON = "set(USE_VTA_FPGA ON)\n"
VTA_CONFIG = Path("tvm/3rdparty/vta-hw/config/vta_config.json")


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode() if isinstance(text, str) else text)


def build(config, target, source=None, cache=""):
    write("tvm/build/config.cmake", config)
    write("tvm/build/CMakeCache.txt", f"CMAKE_HOME_DIRECTORY:INTERNAL=/moved/away\n{cache}")
    write(VTA_CONFIG, json.dumps({"TARGET": target}))
    built = [library("tvm/build/libvta.so", source)] if source else []
    for path in [*built, "tvm/build/CMakeCache.txt"]:
        os.utime(path, (2e9, 2e9))
    return Path("tvm/build")


def kinds(report):
    return [
        (f.kind, f.severity)
        for f in report.findings
        if f.severity != "note" and f.kind != "not-built"
    ]


def test_a_runtime_built_with_no_driver():
    config = "set(USE_VTA_FPGA OFF)\n# set(USE_VTA_FPGA OFF)\nset(USE_LLVM OFF)\n" + FPGA_ON
    folder = build(config, "sim", RUNTIME)
    outcome = cli("symbols", folder / "libvta.so", "--build-dir", folder)
    found = {finding["kind"]: finding for finding in outcome.report["findings"]}
    assert outcome.code == 3
    assert found["undefined-symbol"]["cause"] == "no-driver"
    assert "VTAMemFree" in found["undefined-symbol"]["symbols"]
    assert 'TARGET "sim" while USE_VTA_FPGA is ON' in found["no-driver"]["message"]
    assert (found["repeated-option"]["lines"], found["repeated-option"]["value"]) == ([1, 4], "ON")


def test_its_healthy_twin_is_checked_with_the_tvm_runtime_loaded():
    folder = build(FPGA_ON, "pynq", DRIVER + RUNTIME + calls("TVMFuncCall"))
    library(folder / "libtvm_runtime.so", defines("TVMFuncCall"))
    outcome = cli("symbols", "--build-dir", "tvm")
    assert (outcome.code, sorted(outcome.kinds)) == (0, ["preloaded", "stripped"])


@pytest.mark.parametrize(
    ("config", "target", "lacking"),
    [
        (
            "set(USE_VTA_TSIM ON)\nset(USE_VTA_FSIM ON)",
            "tsim",
            ["libvta_fsim.so", "libvta_tsim.so"],
        ),
        ("set(USE_VTA_TSIM OFF)", "tsim", ["libvta_tsim.so"]),
        (FPGA_ON, "pynq", ["libvta.so"]),
        (b"# \x81\x40\nset(USE_VTA_FPGA OFF)", "pynq", []),
    ],
)
def test_a_build_that_lacks_what_its_options_or_target_call_for(config, target, lacking):
    report = symbols(build_dir=build(config, target))
    warnings = [f for f in report.findings if f.severity == "warning"]
    assert (report.ok, [f.details["library"] for f in warnings]) == (True, lacking)


def test_a_runtime_that_registers_no_device():
    folder = build(FPGA_ON, "pynq", DRIVER + defines("VTARuntimeShutdown"))
    assert kinds(symbols(build_dir=folder)) == [("no-device", "warning")]


def test_a_driver_that_fails_is_not_said_to_load():
    found = verdict(library("libvta.so", DRIVER + calls("cma_alloc"))).findings
    (alone,) = (f.message for f in found if f.kind == "no-runtime")
    assert "It loads" not in alone


def test_a_mangled_twin_that_is_hidden():
    callee = compile_to("callee.o", "void tick(int) {}", "-fvisibility=hidden", language="c++")
    found = error(library("libvta_hw.so", calls("tick"), callee))
    assert (found.details["cause"], found.details["twin"]) == ("mangled-twin", "_Z4ticki")
    assert "a local symbol" in found.message
    assert 'extern "C"' in found.fix


def test_a_build_older_than_its_config():
    folder = build(FPGA_ON, "pynq", RUNTIME)
    os.utime(VTA_CONFIG, (2e9 + 90, 2e9 + 90))
    report = symbols(build_dir=folder)
    assert kinds(report) == [("undefined-symbol", "error"), ("stale-build", "warning")]
    assert "vta_config.json, by 0:01:30" in report.findings[-1].message


def test_settings_cannot_fail_a_library_that_loads():
    report = symbols(build_dir=build(FPGA_ON, "sim", DRIVER + RUNTIME))
    assert (report.exit_code, kinds(report)) == (0, [("no-driver", "warning")])


def test_a_flag_that_config_cmake_overrides():
    folder = build("set(USE_VTA_FPGA OFF)", "pynq", cache="USE_VTA_FPGA:UNINITIALIZED=ON\n")
    assert kinds(symbols(build_dir=folder)) == [("overridden-option", "warning")]


def test_the_build_folders_own_config_and_rules_win():
    folder = build(FPGA_ON, "pynq")
    write(folder / "vta_config.json", '{"TARGET": "zcu104"}')
    assert kinds(symbols(build_dir=folder)) == [("no-driver", "error")]
    write("tvm/cmake/modules/VTA.cmake", 'if(USE_VTA_FPGA)\nif(${VTA_TARGET} STREQUAL "zcu104")')
    assert symbols(build_dir=folder).ok


@pytest.mark.parametrize(
    "config",
    [
        b'\xef\xbb\xbfSET ( USE_VTA_FPGA  "on" ) # set(USE_VTA_FPGA OFF)\r\n',
        FPGA_ON.encode("utf-16"),
        "set(USE_VTA_FPGA\n  1)\n#[[\nset(USE_VTA_FPGA OFF)\n]]\n",
        FPGA_ON + 'set(USE_VTA_FPGA OFF CACHE BOOL "")',
        FPGA_ON + "if(WIN32)\n  set(USE_VTA_FPGA OFF)\nendif()",
    ],
)
def test_config_cmake_as_people_write_it(config):
    assert kinds(symbols(build_dir=build(config, "sim"))) == [("no-driver", "error")]


@pytest.mark.parametrize("text", ["", "{", "[]", '{"TARGET": 3}', "\0"])
def test_a_bad_vta_config_is_bad_input(text):
    folder = build(FPGA_ON, "sim")
    write(VTA_CONFIG, text)
    report = symbols(build_dir=folder)
    assert report.exit_code == 2
    assert "vta_config.json" in report.findings[0].message


def test_an_empty_build_is_not_a_pass():
    write("build/config.cmake", "# Nothing yet.\n")
    assert symbols(build_dir="build").exit_code == 2


def test_a_driver_with_no_runtime():
    alone = library("libvta.so", DRIVER)
    found = verdict(alone)
    assert (found.loads, found.findings[0].kind) == (True, "no-runtime")
    assert error(alone, require=["VTARuntimeShutdown"]).details["cause"] == "no-runtime"
    assert verdict(library(alone, DRIVER + RUNTIME), require=["VTARuntimeShutdown"]).loads


def test_a_mangled_twin_in_either_direction():
    caller = library("c_caller.so", calls("VTAMemDPI"))
    cxx = library("cxx.so", "void VTAMemDPI(int) {}", language="c++")
    finding = error(caller, preload=[cxx])
    assert finding.details["twin"] == "_Z9VTAMemDPIi"
    assert 'extern "C"' in finding.fix
    plain = library("plain.so", defines("VTAMemDPI"))
    assert verdict(caller, preload=[plain]).loads
    cxx_caller = library("cxx_caller.so", calls("VTAMemDPI"), language="c++")
    assert "with C linkage" in error(cxx_caller, preload=[plain]).message
