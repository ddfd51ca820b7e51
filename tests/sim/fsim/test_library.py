"""The library round the core: memory, options, and builds for other machines."""

import json
from pathlib import Path

import pytest

from harness.isa.config import Config
from harness.isa.instructions import Finish, Memory
from harness.runtime.build import build_fsim
from tests.sim.fsim.device import FAST_KERNELS, KERNELS, Device, last_fault, library, load

MIB = 1 << 20
# Linux lists a flag only if it has also enabled the registers.
CPU_FLAGS = {
    "avx512-vnni": {"avx2", "avx512f", "avx512bw", "avx512vl", "avx512_vnni"},
    "avx-vnni": {"avx2", "avx_vnni"},
    "avx2": {"avx2"},
    "portable": set(),
}


@pytest.fixture
def device():
    with Device(Config()) as opened:
        yield opened


def test_describes_itself():
    with Device(Config(), "hls", kernels="portable") as device:
        assert json.loads(device.library.VTAHarnessDescribe()) == {
            "kind": "fsim",
            "simulated": True,
            "dialect": "hls",
            "kernels": "portable",
            "config": Config().to_dict(),
        }


def runnable_kernels():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return [kernels for kernels in KERNELS if CPU_FLAGS[kernels] <= flags]


def kernels_after(*options, config=None):
    """Which kernels the options choose, or the fault of the first that is refused."""
    loaded = library(config or Config())
    for option in ("kernels=auto", *options):
        if loaded.VTAHarnessSetOption(*option.encode().split(b"=")):
            return last_fault(loaded)
    return json.loads(loaded.VTAHarnessDescribe())["kernels"]


def test_takes_the_fastest_kernels_that_the_cpu_has():
    assert kernels_after() == runnable_kernels()[0]


@pytest.mark.parametrize("kernels", KERNELS)
def test_kernels_can_be_chosen_if_the_cpu_has_them_and_are_refused_if_not(kernels):
    chosen = kernels_after(f"kernels={kernels}")
    if kernels in runnable_kernels():
        assert chosen == kernels
    else:
        assert chosen["message"].startswith(f"fsim cannot run the '{kernels}' kernels here: ")


def test_the_portable_option_is_short_for_choosing_those_kernels():
    assert kernels_after("portable=1") == "portable"
    assert kernels_after("portable=1", "portable=0") == runnable_kernels()[0]
    for kernels in set(runnable_kernels()) - {"portable"}:
        assert kernels_after(f"kernels={kernels}", "portable=0") == kernels


@pytest.mark.slow
def test_a_small_block_has_the_portable_kernels_alone():
    small = Config("0.0.2", 0, 2, 12, 10, 12, 12)
    assert kernels_after(config=small) == "portable"
    for kernels in FAST_KERNELS:
        fault = kernels_after(f"kernels={kernels}", config=small)
        assert (fault["kind"], fault["exit_code"]) == ("bad-option", 2)
        assert fault["message"].endswith("they need a block of 8 or more")


@pytest.mark.parametrize(
    ("name", "value", "quoted"),
    [
        (b"dialect", b"vhdl", "vhdl"),
        (b"portable", b"yes", "yes"),
        (b"kernels", b"neon", "neon"),
        (b'a "b"\\\n\xc3\xa9\xff', b"", 'a "b"\\\n\xe9\ufffd'),
    ],
)
def test_a_bad_option_is_refused_in_valid_json(name, value, quoted):
    assert library(Config()).VTAHarnessSetOption(name, value)
    fault = last_fault(library(Config()))
    assert (fault["kind"], fault["exit_code"]) == ("bad-option", 2)
    assert f"'{quoted}'" in fault["message"]


def test_options_and_runs_in_the_wrong_state_are_refused(device):
    assert device.library.VTAHarnessSetOption(b"dialect", b"hls")
    assert device.library.VTADeviceRun(None, device.address, 1, 0)
    assert last_fault(device.library)["kind"] == "bad-handle"


def test_counters_are_per_run(device):
    device.run([load(Memory.INP, 0, 3), Finish()])
    assert device.counters["inp_load_nbytes"] == 48
    device.run([Finish()])
    assert not any(device.counters.values())


def test_buffers_are_high_apart_and_reused(device):
    pointer, address, _ = device.allocate(1)
    assert address > device.address + len(device.memory) > 2**31
    assert address % 4096 == 0
    assert device.library.VTAMemGetPhyAddr(pointer + 77) == address + 77
    device.library.VTAMemFree(pointer)
    assert device.allocate(1)[0] == pointer
    device.library.VTAMemFree(pointer)


def test_only_a_buffers_start_frees_it(device):
    for pointer in (None, 1 << 12, device.pointer + 1, device.pointer + 4096):
        device.library.VTAMemFree(pointer)
    assert device.run([load(Memory.INP, 0, 2048), Finish()]) is None


def resident_shared_bytes():
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["RssShmem"].split()[0]) * 1024


def test_freed_memory_goes_back_to_the_system_and_is_stray(device):
    before = resident_shared_bytes()
    pointer, address, view = device.allocate(48 * MIB)
    view[:] = 1
    assert resident_shared_bytes() - before > 44 * MIB
    device.library.VTAMemFree(pointer)
    assert resident_shared_bytes() - before < 4 * MIB
    fault = device.run([load(Memory.INP, (address + MIB - device.address) // 16), Finish()])
    assert fault["kind"] == "stray-access"


@pytest.mark.parametrize("size", [1, 16 * MIB, 48 * MIB])
def test_a_new_buffer_holds_nothing_of_a_freed_one(device, size):
    pointer, _, view = device.allocate(size)
    view[:] = 1
    device.library.VTAMemFree(pointer)
    again, _, view = device.allocate(size)
    assert (again, view.any()) == (pointer, False)
    device.library.VTAMemFree(again)


@pytest.mark.parametrize("size", [1 << 30, (1 << 32) + 1, 2**64 - 1])
def test_too_large_a_buffer_is_refused(device, size):
    assert device.library.VTAMemAlloc(size, 1) is None
    assert last_fault(device.library)["kind"] == "out-of-memory"


@pytest.mark.slow
@pytest.mark.parametrize(("machine", "elf_machine"), [("armv7", 40), ("aarch64", 183)])
def test_builds_for_boards(machine, elf_machine):
    header = build_fsim(Config(), machine=machine).read_bytes()[:20]
    assert int.from_bytes(header[18:], "little") == elf_machine
