"""Small binaries made with zig's clang and linkers. None needs a C library, so each takes ms."""

import subprocess
import sys
from pathlib import Path

from harness.symbols.inspect import inspect_files
from harness.symbols.origins import DRIVER_SYMBOLS
from harness.symbols.system import HOST
from harness.toolchain.zig import zig

NATIVE = HOST.architecture.triplet if HOST.architecture else "x86_64-linux-gnu"
ARM = "armv7-linux-gnueabihf"
ARM_SOFT = "armv7-linux-gnueabi"
WIN64, WIN32 = "x86_64-windows-msvc", "i686-windows-msvc"
WEB = "wasm32-unknown-emscripten"


def defines(*names):
    return "".join(f"void {name}(void) {{}}\n" for name in names)


def calls(*names, caller="entry"):
    declarations = "".join(f"void {name}(void);\n" for name in names)
    return f"{declarations}void {caller}(void) {{ {''.join(f'{n}();' for n in names)} }}\n"


DRIVER = defines(*DRIVER_SYMBOLS)
RUNTIME = calls(*DRIVER_SYMBOLS[:-1], caller="VTARuntimeShutdown")
RUNTIME += 'const char device[] = "device_api.ext_dev";\n'


def run(*arguments):
    done = zig(arguments, "make a fixture")
    assert done.returncode == 0, done.stdout


def compile_to(path, source, *flags, target=NATIVE, language="c"):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    text = path.with_name(f"source-of-{path.name}.txt")
    text.write_text(source)
    pic = ["-fPIC"] if "linux" in target else []
    options = [f"--target={target}", *pic, "-fno-builtin", "-fno-exceptions", "-w", *flags]
    run("clang", *options, "-c", "-x", language, text, "-o", path)
    return path


def library(path, source, *link, flags=(), target=NATIVE, language="c", versions=None):
    """An ELF library whose soname is its file name. `link` takes libraries and linker flags."""
    path = Path(path).absolute()
    unit = path.with_name(f"object-of-{path.name}.o")
    compile_to(unit, source, *flags, target=target, language=language)
    if versions:
        unit.with_suffix(".map").write_text(versions)
        link = (*link, f"--version-script={unit.with_suffix('.map')}")
    run("ld.lld", "-shared", f"-soname={path.name}", unit, *link, "-o", path)
    return path


def dll(path, source, *link, exports=(), target=WIN64, language="c"):
    """`link` takes DLLs made here, and linker flags."""
    path = Path(path).absolute()
    unit = compile_to(path.with_suffix(".obj"), source, target=target, language=language)
    link = [each.with_suffix(".lib") if isinstance(each, Path) else each for each in link]
    options = ["-dll", "-noentry", "-nodefaultlib", *(f"-export:{name}" for name in exports)]
    run("lld-link", *options, unit, *link, f"-out:{path}")
    return path


def provider(path, *names, **options):
    """A DLL that exports `names`."""
    return dll(path, defines(*names), exports=names, **options)


def windows_program(path, source, *link):
    """It starts at `entry`. `link` takes DLLs made here."""
    path = Path(path).absolute()
    unit = compile_to(path.with_suffix(".obj"), source, target=WIN64)
    options = ["-entry:entry", "-subsystem:console", "-nodefaultlib"]
    run("lld-link", *options, unit, *(each.with_suffix(".lib") for each in link), f"-out:{path}")
    return path


def archive(path, *members, kind="gnu"):
    run("ar", f"--format={kind}", "rcs", Path(path).absolute(), *members)
    return Path(path).absolute()


def verdict(*files, **options):
    (only,) = inspect_files(files, **options)
    return only


def errors(*files, **options):
    return [f for f in verdict(*files, **options).findings if f.severity == "error"]


def error(*files, **options):
    (only,) = errors(*files, **options)
    return only


def really_loads(*paths):
    """The real loader's answer, with each file opened globally and bound at once."""
    code = "import ctypes, sys; [ctypes.CDLL(p, ctypes.RTLD_GLOBAL) for p in sys.argv[1:]]"
    command = [sys.executable, "-I", "-S", "-c", code, *paths]
    return subprocess.run(command, capture_output=True, timeout=120).returncode == 0
