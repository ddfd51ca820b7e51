"""The virtual board is no kinder than a real one: pynq, the registers and sudo, used directly."""

import subprocess
import textwrap

import pytest

from harness.isa.instructions import Finish
from harness.targets.virtual.board import VirtualBoard
from tests.targets.virtual.lab import AS_ROOT

PRELUDE = """
import sys, time, numpy, pynq

def refusal(call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        return str(error)
    return "allowed"

def program(path=sys.argv[1]):
    pynq.Bitstream(path).download()

def bring_up():
    global registers
    program()
    pynq.Clocks.fclk0_mhz = 100
    registers = pynq.MMIO(0x43C00000, 0x4000)
    for module in 0x1000, 0x2000, 0x3000:
        registers.write(module, 0x81)

def start(buffer):
    registers.write(0x10, 1)
    registers.write(0x18, buffer.physical_address)
    registers.write(0, 1)

def until(offset, mask, value):
    while registers.read(offset) & mask != value:
        time.sleep(0.001)

def finish_instruction():
    buffer = pynq.allocate(8192, "u1", cacheable=1)
    buffer[:16] = numpy.frombuffer(bytes.fromhex(sys.argv[2]), "u1")
    return buffer
"""


def on_board(board, script, env=AS_ROOT):
    finish = board.config.encoding.encode([Finish()]).hex()
    done = subprocess.run(
        [board.python, "-c", PRELUDE + textwrap.dedent(script), board.bitstream, finish],
        env=env,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_what_a_board_would_get_wrong_is_refused(board):
    other_die = board.make_bitstream(die="7z010")
    lines = on_board(
        board,
        f"""
        print(pynq.__version__)
        print(refusal(pynq.allocate, 8192, "u1"))
        print(refusal(pynq.MMIO, 0x43C00000))
        program()
        print(refusal(pynq.MMIO, 0x43C00000))
        pynq.Clocks.fclk0_mhz = 100
        print(refusal(pynq.MMIO, 0x43C00000))
        print(refusal(pynq.MMIO, 0x40000000))
        print(refusal(pynq.allocate, 129 << 20, "u1"))
        pynq.allocate(64, "u1")
        program("{other_die}")
        print(open("{board.root}/sys/class/fpga_manager/fpga0/state").read().strip())
        """,
    )
    causes = ["3.1.2", "not downloaded", "not programmed", "FCLK0 is 142.9 MHz", "allowed"]
    causes += ["VTA is at 0x43c00000", "out of contiguous memory", "error"]
    for cause, line in zip(causes, lines, strict=True):
        assert cause in line
    *_, small, die = board.state().violations
    assert "64 bytes" in small
    assert "7z010" in die


def test_pynq_needs_root_and_the_xrt_variable(board):
    assert on_board(board, "print(refusal(program))", {"SUDO_USER": "x"}) == ["No Devices Found"]
    (line,) = on_board(board, "print(refusal(program))", {"XILINX_XRT": "/usr"})
    assert "Permission denied" in line


@pytest.mark.slow
def test_a_zynqmp_needs_its_port_widths(tmp_path):
    profile = tmp_path / "zynqmp.toml"
    profile.write_text(
        'kind = "virtual"\ndialect = "hls"\n[board]\ndie = "zu3eg"\narchitecture = "host"\n'
        'registers = "hls"\nregister_base = 0xA000_0000\nmemory_reach = 0x8000_0000\n'
    )
    script = "program(); pynq.Clocks.fclk0_mhz = 100; print(refusal(pynq.MMIO, 0xA0000000))"
    with VirtualBoard(profile=profile) as board:
        assert "HPM0_FPD port is not 128 bits" in on_board(board, script)[0]


def test_done_is_stale_and_a_start_is_ignored_while_fetch_is_busy(board):
    lines = on_board(
        board,
        f"""
        from virtual_board import client
        def ask(request, **arguments):
            return client.call("{board.folder}", request, **arguments)
        def delay(**delays):
            ask("faults", **delays)

        bring_up()
        buffer = finish_instruction()
        start(buffer)
        until(0x2018, 1, 1)
        delay(done_clear_delay_us=600_000_000)
        start(buffer)
        until(0, 5, 4)
        print(registers.read(0x2018), ask("state")["busy"])

        bring_up()
        delay(fetch_delay_us=600_000_000, finish_delay_us=600_000_000)
        start(buffer)
        while not ask("state")["busy"]:
            pass
        start(buffer)
        print(registers.read(0) & 5)
        # The run is held before its end, so a start that had been kept would still be waiting.
        delay(finish_delay_us=600_000_000)
        until(0, 4, 4)
        print(registers.read(0) & 5, ask("state")["busy"])
        delay()
        until(0x2018, 1, 1)
        """,
    )
    assert lines == ["1 True", "1", "4 True"]


# The FPGA's side is reached through /dev/mem. A line is 8 words, and a page 1024.
TWO_SIDES = """
program()
cpu = pynq.allocate(8192, "u4", cacheable=1)
fpga = pynq.MMIO(cpu.physical_address, cpu.nbytes).array
"""


def on_both_sides(board, script):
    return on_board(board, TWO_SIDES + textwrap.dedent(script))


def test_behind_the_acp_an_invalidate_loses_what_was_not_flushed(board):
    script = """
        cpu[0], fpga[8], fpga[16], fpga[24] = 1, 2, 3, 4
        print(fpga[0], cpu[8])
        cpu[16:17].flush()
        cpu[:25].invalidate()  # It ends inside a line, which Linux writes back.
        print(*cpu[:32:8])
        """
    assert on_both_sides(board, script) == ["1 2", "0 0 3 4"]


def test_incoherent_caches_hide_a_write_until_it_is_flushed_or_invalidated(board):
    board.set_faults(incoherent_caches=True)
    script = """
        cpu[0], cpu[8], fpga[16] = 1, 2, 3
        print(fpga[0], cpu[16])
        cpu[:1].flush()
        print(fpga[0], fpga[8], cpu[8], cpu[16])
        cpu.invalidate()
        print(*cpu[:24:8])
        """
    assert on_both_sides(board, script) == ["0 0", "1 0 2 0", "1 0 3"]


def test_a_flush_writes_back_dirty_lines_alone(board):
    board.set_faults(incoherent_caches=True)
    script = """
        cpu[0] = 1
        cpu[:1].flush()
        fpga[0], fpga[1024], fpga[2048], fpga[2049] = 2, 3, 4, 5
        cpu[2048] = 0  # What the stale line holds already.
        cpu.flush()
        print(fpga[0], fpga[1024], fpga[2048], fpga[2049], cpu[0])
        """
    assert on_both_sides(board, script) == ["2 3 0 0 1"]


def test_memory_freed_under_a_running_fpga_is_a_violation(board):
    board.set_faults(never_finishes=True)
    on_board(board, "bring_up(); kept = finish_instruction(); start(kept); until(0, 5, 4)")
    state = board.state()
    assert state.cma_used == 0
    assert ["freed while the FPGA could write" in each for each in state.violations] == [True]


def test_sudo_prompts_and_resets_the_environment(board):
    def sudo(typed, *words):
        command = [board.root / "usr/bin/sudo", *words]
        env = {"PATH": "/usr/bin:/bin", "XILINX_XRT": "/usr"}
        return subprocess.run(command, input=typed, env=env, capture_output=True, text=True)

    script = 'echo "[$XILINX_XRT]"; cat'
    done = sudo(f"wrong\n{board.password}\nrest", "-S", "-p", "<%u>", "--", "sh", "-c", script)
    assert (done.stdout, done.stderr) == ("[]\nrest", "<xilinx>Sorry, try again.\n<xilinx>")
    assert "3 incorrect password attempts" in sudo("a\nb\nc\n", "-S", "true").stderr
    assert "a password is required" in sudo("", "-n", "true").stderr
    board.set_faults(passwordless_sudo=True)
    assert sudo("", "-n", "sh", "-c", "exit 7").returncode == 7
