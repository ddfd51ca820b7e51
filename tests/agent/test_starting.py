"""What stands between the agent's start and its ready marker."""

import errno
import os
import subprocess

import pytest

from harness.agent.board import fpga
from harness.agent.errors import AgentError
from harness.core.errors import BusyError, InfrastructureError, RefusedError
from harness.core.progress import Progress
from tests.agent.rig import PATIENCE


class OnWaiting(Progress):
    def __init__(self, act):
        self.act, self.said = act, []

    def status(self, text):
        if text.startswith("waiting"):
            self.said.append(text)
            self.act()


def refusal(agent, kind=InfrastructureError):
    with pytest.raises(kind) as raised:
        agent.ready()
    agent.link.end()
    return raised.value.findings[0]


def test_the_lock_names_its_holder_and_is_waited_for_only_as_asked(rig):
    first = rig.start().ready()
    assert rig.survey()["lock"]["pid"] == first.process.pid
    finding = refusal(rig.start(holder="bo@ci"), BusyError)
    assert f"held by ana@desk [process {first.process.pid}, for " in finding.message
    assert rig.board.state().downloads == 1

    progress = OnWaiting(first.link.end)
    second = rig.start(holder="bo@ci", wait_seconds=PATIENCE).ready(progress)
    assert "held by ana@desk" in progress.said[0]
    assert rig.system.lock_holder()["holder"] == "bo@ci"
    assert second.facts["recovered"] is None


@pytest.mark.slow
def test_a_waiter_leaves_with_its_host(rig):
    rig.start().ready()
    waiter = rig.start(wait_seconds=10 * PATIENCE)
    assert "Traceback" not in waiter.link.end()


@pytest.mark.slow
def test_boot_jobs_are_waited_for(rig):
    rig.board.set_faults(booting=True)
    finding = refusal(rig.start(boot_wait_seconds=0))
    assert (finding.kind, rig.board.state().downloads) == ("booting", 0)
    progress = OnWaiting(rig.board.set_faults)
    rig.start().ready(progress)
    assert ".service" in progress.said[0]


def test_a_changed_bitstream_is_not_programmed(rig):
    assert refusal(rig.start(bitstream_sha256="0" * 64)).kind == "bitstream-corrupt"
    assert rig.board.state().downloads == 0
    rig.assert_left_clean()


@pytest.mark.slow
def test_the_fpga_managers_state_is_checked(rig):
    rig.board.set_faults(programming_fails=True)
    assert "'write complete error'" in refusal(rig.start()).message


@pytest.mark.slow
def test_a_clock_that_the_dividers_cannot_make_is_refused(rig):
    assert "reads back as 250 MHz" in refusal(rig.start(fclk_mhz=270)).message
    assert rig.board.state().downloads == 0, "the clock must not change under the design's PLL"


def test_a_python_without_pynq_and_one_with_too_old_a_pynq(rig, tmp_path):
    rig.environment["PYTHONPATH"] = str(tmp_path)
    assert refusal(rig.start()).kind == "pynq-missing"
    (tmp_path / "pynq.py").write_text("__version__ = '2.4'")
    assert "pynq 2.4 is not supported" in refusal(rig.start(), RefusedError).message


def test_the_survey_changes_nothing(rig):
    def files():
        listing = ["find", rig.board.root, "!", "-type", "d", "-printf", "%p %T@\n"]
        return subprocess.run(listing, capture_output=True, check=True).stdout

    before, facts = files(), rig.survey(pynq=True)
    assert files() == before
    assert facts["pynq"] == {"version": "2.5.1"}
    assert facts["cma"] == {"total": 128 << 20, "free": 128 << 20}
    assert (facts["board_name"], facts["xlnk"], facts["lock"]) == ("Pynq-Z1", True, None)
    assert (facts["fpga_users"], facts["boot_jobs"]) == ([], [])


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), "disk"),
        (OSError("Root permissions required."), "not-root"),
        (RuntimeError("Root permission needed by the library."), "not-root"),
        (OSError(errno.EINVAL, os.strerror(errno.EINVAL)), "programming"),
    ],
)
def test_pynqs_failures_are_put_down_to_their_causes(error, kind):
    with pytest.raises(AgentError) as raised, fpga._calling("program", "programming", "fix"):
        raise error
    assert raised.value.fields["kind"] == kind
