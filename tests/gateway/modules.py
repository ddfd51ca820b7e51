"""Modules to upload, built from C, and steps for the `script` kernel in kernels.c."""

import io
import tarfile
from pathlib import Path

import numpy as np

from harness.core.cache import cached, fingerprint
from harness.isa.instructions import AluOp, Memory
from harness.runtime.build import RUNTIME, target_flags
from harness.toolchain.zig import zig

SOURCE = Path(__file__).with_name("kernels.c").read_text()
_INCLUDES = [RUNTIME / "include", RUNTIME / "kernels"]
LOAD, COMPUTE, STORE = 1, 2, 3


def compiled(source=SOURCE, machine="host", flags=("-c", "-fPIC"), target=None):
    options = [*(target or target_flags(machine)), "-O1", "-g0", "-fno-sanitize=all", *flags]

    def build(folder):
        (folder / "kernel.c").write_text(source)
        includes = [f"-I{each}" for each in _INCLUDES]
        command = ["cc", *options, *includes, folder / "kernel.c", "-o", folder / "out.o"]
        zig(command, "build a test kernel", fix="mend it")

    key = fingerprint([source, *options, RUNTIME / "kernels/vta_runtime.h"])
    return (cached("test-kernels", key, build) / "out.o").read_bytes()


def shared(source=SOURCE):
    return compiled(source, flags=("-shared", "-fPIC"))


def returning(number):
    return (
        "int answer(void *a, int *b, int n, long long *result, int *code) "
        f"{{ *result = {number}; *code = 0; return 0; }}"
    )


def archive(members, mode="w:gz"):
    """A member's content is bytes, or the target of a symbolic link."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as tar:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname, data = tarfile.SYMTYPE, data, b""
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return content.getvalue()


def steps(*groups):
    rows = [row for group in groups for row in group]
    return np.array([[*row, *[0] * (12 - len(row))] for row in rows], np.int32)


def load(array, size, memory=Memory.ACC, *, offset=0, rows=1, stride=0, sram=0, pad=0):
    """Arrays count from 1."""
    return [(0, array, offset, size, rows, stride or size, sram, memory, pad)]


def store(array, size, *, offset=0, rows=1, stride=0, sram=0):
    return [(1, array, offset, size, rows, stride or size, sram)]


def push(source, target):
    return [(2, source, target)]


def pop(source, target):
    return [(3, source, target)]


def token(source, target):
    return push(source, target) + pop(source, target)


SYNC = [(4,)]
FORCE_SERIAL = [(9, 32)]


def gemm(signature, loops, micro_ops, reset=0):
    uops = [(8, reset, *indices) for indices in micro_ops]
    return [(5, signature), *((7, *loop) for loop in loops), *uops]


def add(signature, imm, entries, loops=()):
    uops = [(8, 0, entry, entry, 0, AluOp.ADD, 1, imm) for entry in entries]
    return [(6, signature), *((7, *loop) for loop in loops), *uops]


def copy(source, target, source_offset, target_offset, size):
    return [(10, source, target, source_offset, target_offset, size)]
