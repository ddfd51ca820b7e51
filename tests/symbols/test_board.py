"""`--board`, through a real sshd."""

import pytest

from tests.support import cli
from tests.symbols.fixtures import ARM, ARM_SOFT, RUNTIME, calls, defines, library
from tests.symbols.test_build_dir import FPGA_ON, build


def test_files_and_a_build_folder_on_the_board():
    folder = build(FPGA_ON, "sim", RUNTIME).absolute()
    healthy = library("healthy.so", calls("puts"))
    files = [f"board:{folder}/libvta.so", healthy]
    outcome = cli("symbols", *files, "--build-dir", f"board:{folder}", "--board", "virtual-pynq-z1")
    assert outcome.code == 3
    assert [result["passed"] for result in outcome.report["results"]] == [False, True, False]
    errors = [each for each in outcome.report["findings"] if each["severity"] == "error"]
    assert [each["kind"] for each in errors] == ["undefined-symbol", "no-driver"]
    assert all(each["file"].startswith("board:/") for each in errors)


@pytest.mark.slow
def test_an_arm_boards_own_libraries_decide():
    def against_glibc(version):
        script = f"GLIBC_{version} {{ *; }};"
        libc = library("stub/libc.so.6", defines("puts"), target=ARM, versions=script)
        return library(f"needs-{version}.so", calls("puts"), libc, target=ARM)

    files = [against_glibc("2.4"), against_glibc("2.99"), library("soft.so", "", target=ARM_SOFT)]
    outcome = cli("symbols", *files, "--board", "virtual-pynq-z1-arm")
    assert [result["passed"] for result in outcome.report["results"]] == [True, False, False]
    assert [kind for kind in outcome.kinds if kind != "stripped"] == ["symbol-version", "float-abi"]
