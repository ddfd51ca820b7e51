import contextlib
import os
import resource
import signal
import time
from dataclasses import replace
from pathlib import Path

import pytest

from harness.core.errors import DeviceError, InfrastructureError
from harness.isa.config import Config
from harness.isa.program_file import save_program
from harness.programs.known_answer import known_answer
from harness.targets.tsim import target
from tests.processes import descendants
from tests.support import cli
from tests.targets.tsim.puppet import Action, Quirk, copy_puppet, open_puppet


@pytest.mark.parametrize(
    ("action", "kind", "words"),
    [
        (Action.FATAL, "rtl-assertion", "the puppet gave up"),
        (Action.ASSERT, "rtl-assertion", "the puppet is too young"),
        (Action.PRINT_ASSERTION, "rtl-assertion", "at Puppet.scala:7"),
        (Action.FINISH, "rtl-finish", "puppet.sv:"),
        (Action.DEAF, "register-access", "write of register 0x0c saw no aw_ready"),
        (Action.REFUSE, "register-access", "read of register 0x00 got the error response 2"),
    ],
)
def test_the_design_fails_the_run_and_the_next_one_works(puppet, action, kind, words):
    finding = puppet.fails(action)
    assert finding.kind == kind
    assert words in finding.message


def test_a_run_after_a_fault_needs_no_reset(puppet):
    with pytest.raises(DeviceError):
        puppet.run(Action.IDLE)
    assert puppet.run(Action.READ).cycles


@pytest.mark.parametrize(
    ("action", "quirk", "words"),
    [
        (Action.IDLE, Quirk.NONE, "last bus activity:\n    none"),
        (Action.READ, Quirk.NEVER_READY, "r_ready is low, holding up the read burst of 4 x 4"),
        (Action.WRITE, Quirk.NEVER_READY, "data beat 4 of the write burst"),
        (Action.WRITE, Quirk.NO_DATA, "w_valid is low before beat 1"),
    ],
)
def test_a_hang_is_cut_short_with_the_last_bus_activity(puppet, action, quirk, words):
    finding = puppet.fails(action, quirk)
    assert finding.kind == "hang"
    assert 500 <= int(finding.message.partition("moved for ")[2].split()[0]) <= 1000
    assert words in finding.message


@pytest.mark.parametrize(
    ("action", "words"),
    [(Action.BABBLE, "runs on without end"), (Action.SPIN, "simulated time stopped advancing")],
)
def test_a_design_that_never_rests_is_judged_by_its_work(puppet, action, words):
    finding = puppet.fails(action, beats=64)
    assert finding.kind == "hang"
    assert words in finding.message


def test_a_deadline_that_cuts_a_live_run_does_not_blame_the_design():
    with open_puppet(mem_latency=1) as puppet:
        puppet.device.timeout = 0.01
        with pytest.raises(InfrastructureError, match=r"deadline of 0\.01 s") as caught:
            puppet.run(Action.BABBLE, beats=256, bursts=7)
    assert "of the read burst of 256 x 4 bytes" in str(caught.value)
    assert "r_ready is low" not in str(caught.value)


def test_a_fatal_at_power_up_exits_1(tmp_path):
    source = copy_puppet(tmp_path / "rtl")
    source.with_name("puppet_rom.hex").write_text("00\nff\n")
    save_program(known_answer(Config()), "program.npz")
    outcome = cli("replay", "program.npz", "--board", "tsim", "--rtl", source)
    assert (outcome.code, outcome.kinds) == (1, ["rtl-assertion"])
    assert "before the first run" in outcome.output
    assert "the ROM is unfit" in outcome.output


@contextlib.contextmanager
def own_simulator(**options):
    others = descendants(named="simulator")
    with open_puppet(**options) as puppet:
        puppet.run(Action.READ)
        (pid,) = set(descendants(named="simulator")) - set(others)
        yield puppet, pid


def state_of(pid):
    """The fields of /proc/PID/stat from the state onwards, or None once it has ended."""
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return None if fields[0] == "Z" else fields
    return None


def test_a_dead_simulator_is_infrastructure_and_another_takes_its_place():
    with own_simulator() as (puppet, pid):
        os.kill(pid, signal.SIGKILL)
        with pytest.raises(InfrastructureError, match=r"simulator died \(signal 9\)"):
            puppet.run(Action.READ)
        assert puppet.run(Action.READ).cycles


@pytest.mark.slow
def test_no_room_for_the_waves_is_not_the_design_s_fault():
    with own_simulator(waves="run.vcd") as (puppet, pid):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (4096, 4096))
        with pytest.raises(InfrastructureError, match="File too large"):
            puppet.run(Action.BABBLE)


def test_a_missing_simulator_is_infrastructure(monkeypatch):
    real = target.get_simulator
    monkeypatch.setattr(
        target, "get_simulator", lambda *a, **k: replace(real(*a, **k), program=Path("/absent"))
    )
    with pytest.raises(InfrastructureError, match="/absent does not start"), open_puppet():
        pass


def test_the_simulator_rests_between_runs_and_dies_with_the_server():
    with own_simulator() as (_, pid):
        deadline = time.monotonic() + 60
        while state_of(pid)[0] != "S":
            assert time.monotonic() < deadline
            time.sleep(0.01)
        ticks = state_of(pid)[11:13]
        time.sleep(0.2)
        assert state_of(pid)[11:13] == ticks
        os.kill(int(state_of(pid)[1]), signal.SIGKILL)
        while state_of(pid):
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_logic_that_never_settles_is_the_design_s_fault(tmp_path):
    source = copy_puppet(tmp_path / "rtl")
    loop = "assign interrupt = running && order.action == IDLE && !interrupt;"
    text = source.read_text().replace("assign interrupt = done;", loop)
    source.write_text(
        "`default_nettype none\n" + text.replace("default: ;", "default: $display(interrupt);")
    )
    with open_puppet(source) as puppet:
        finding = puppet.fails(Action.IDLE)
    assert finding.kind == "rtl-fatal"
    assert "converge" in finding.message
