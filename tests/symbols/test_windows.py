import shutil
from pathlib import Path

import pytest

from harness.symbols.system import Sysroot
from tests.support import cli
from tests.symbols.fixtures import WIN32, calls, defines, dll, error, errors, verdict


def provider(path, *names, **options):
    return dll(path, defines(*names), exports=names, **options)


def test_the_missing_dependency_of_a_dll_that_exists():
    cuda = provider("driver/nvcuda.dll", "cuInit")
    middle = dll("tvm/gpu.dll", calls("cuInit", caller="start"), cuda, exports=["start"])
    tvm = dll("tvm/tvm.dll", calls("start"), middle)
    outcome = cli("symbols", tvm)
    finding = outcome.report["findings"][0]
    assert (outcome.code, finding["chain"]) == (3, ["tvm.dll", "gpu.dll", "nvcuda.dll"])
    assert "or one of its dependencies" in finding["message"]
    assert "NVIDIA driver" in finding["fix"]
    assert "without CUDA" in finding["fix"]
    assert "Never download" in finding["fix"]
    assert cli("symbols", tvm, "--search", cuda.parent).code == 0


def test_path_is_not_searched(monkeypatch):
    helper = provider("bin/helper.dll", "help")
    tvm = dll("tvm/tvm.dll", calls("help"), helper)
    monkeypatch.setenv("PATH", str(helper.parent))
    finding = error(tvm)
    assert "only on PATH" in finding.message
    assert f"os.add_dll_directory({str(helper.parent)!r})" in finding.fix
    shutil.copy(helper, "tvm/HELPER.DLL")
    assert not errors(tvm)


def test_windows_and_python_supply_their_own():
    names = ["KERNEL32", "api-ms-win-crt-heap-l1-1-0", "msvcrt", "python311", "VCRUNTIME140"]
    names.append("MSVCP140")
    others = [provider(f"elsewhere/{name}.dll", f"f{i}") for i, name in enumerate(names)]
    found = verdict(dll("tvm.dll", calls(*(f"f{i}" for i in range(len(names)))), *others))
    assert [(f.kind, f.severity) for f in found.findings] == [
        ("not-checked", "note"),
        ("stripped", "note"),
    ]


def test_the_debug_runtime_is_not_part_of_windows():
    runtime = provider("elsewhere/ucrtbased.dll", "f")
    assert "Release" in error(dll("tvm.dll", calls("f"), runtime)).fix


def test_a_delay_import_does_not_stop_loading():
    cuda = provider("driver/nvcuda.dll", "cuInit")
    source = calls("cuInit") + defines("__delayLoadHelper2")
    found = verdict(dll("tvm.dll", source, cuda, "-delayload:nvcuda.dll"))
    assert found.loads
    assert found.findings[0].severity == "warning"
    assert "delay import" in found.findings[0].message


def test_missing_exports_by_name_and_ordinal():
    source = defines("kept", "dropped", "numbered")
    helper = dll("helper.dll", source, exports=["kept", "dropped", "numbered,@40,NONAME"])
    tvm = dll("tvm.dll", calls("kept", "dropped", "numbered"), helper)
    assert not errors(tvm)
    provider(helper, "kept")
    assert set(error(tvm).details["symbols"]) == {"dropped", "#40"}


def test_a_forwarded_export_needs_its_target():
    helper = dll("helper.dll", "", exports=["help=real.help"])
    tvm = dll("tvm.dll", calls("help"), helper)
    assert error(tvm).details["chain"] == ["tvm.dll", "helper.dll", "real.dll"]
    provider("real.dll", "help")
    assert not errors(tvm)


def test_a_mangled_export():
    source = "__declspec(dllexport) void TVMFuncCall(int) {}"
    finding = error(dll("tvm.dll", source, language="c++"), require=["TVMFuncCall"])
    assert finding.details["cause"] == "mangled-twin"
    assert "TVMFuncCall(int)" in finding.message


def test_mixed_word_sizes():
    tvm = dll("tvm.dll", calls("help"), provider("helper.dll", "help"))
    narrow = provider("helper.dll", "help", target=WIN32)
    assert error(tvm).kind == "wrong-architecture"
    assert not errors(dll("tvm.dll", calls("help"), narrow, target=WIN32))


def test_cycles_end():
    ping = provider("ping.dll", "ping")
    pong = dll("pong.dll", calls("ping", caller="pong"), ping, exports=["pong"])
    assert not errors(dll(ping, calls("pong", caller="ping"), pong, exports=["ping"]))


def test_a_repaired_wheel_adds_its_own_folder():
    blas = provider("site/package.libs/blas-1f2e.dll", "gemm")
    module = dll("site/package/core/module.pyd", calls("gemm"), blas)
    assert errors(module)
    Path("site/package/__init__.py").touch()
    assert not errors(module)


@pytest.mark.parametrize("installed", [True, False])
def test_a_windows_image_is_searched_for_real(tmp_path, installed):
    provider("image/Windows/System32/kernel32.dll", "Sleep")
    folder = "image/Windows/System32" if installed else "elsewhere"
    tvm = dll("tvm.dll", calls("f"), provider(f"{folder}/msvcp140.dll", "f"))
    found = errors(tvm, system=Sysroot(tmp_path / "image"))
    assert ["Redistributable" in finding.fix for finding in found] == [True] * (not installed)


def test_a_dll_from_the_same_package_is_left_to_the_packages_code():
    helper = provider("site/package/lib/helper.dll", "help")
    module = dll("site/package/module.pyd", calls("help"), helper)
    Path("site/package-1.dist-info").mkdir()
    record = Path("site/package-1.dist-info/RECORD")
    record.write_text("package/module.pyd,sha256=x,1\n")
    assert "lib/helper.dll is in a folder that is not searched" in error(module).message
    record.write_text("package/module.pyd,sha256=x,1\npackage/lib/helper.dll,sha256=y,1\n")
    found = verdict(module)
    assert found.loads
    assert "the same Python package" in found.findings[0].message
