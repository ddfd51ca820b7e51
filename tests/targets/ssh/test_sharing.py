import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from harness.commands.replay import replay
from harness.core.progress import Progress
from harness.lab.opening import open_target
from harness.lab.resolve import resolve
from harness.programs.known_answer import known_answer
from harness.targets.options import as_flags
from tests.processes import eventually
from tests.support import COMMAND
from tests.targets.ssh.desk import kinds


class Statuses(Progress):
    def __init__(self):
        self.seen = []

    def status(self, text):
        self.seen.append(text)


def test_a_second_user_waits_for_as_long_as_asked(desk):
    program, statuses = known_answer(desk.board.config), Statuses()
    with ThreadPoolExecutor() as pool, open_target(resolve(desk.options())) as target:
        with target.start():
            refused = desk.run(wait=0.2)
            patient = pool.submit(replay, [program], desk.options(wait=600), progress=statuses)
            eventually(lambda: "waiting" in str(statuses.seen) or patient.done(), "the wait")
        assert patient.result().exit_code == 0
    assert (refused.exit_code, kinds(refused)) == (5, ["busy"])
    assert "(process " in refused.findings[0].message


def test_a_cancelled_wait_leaves_no_one_in_the_queue(desk):
    flags = ["--layer", "C3", *as_flags(desk.options(wait=600))]
    with open_target(resolve(desk.options())) as target, target.start():
        holders = set(desk.board.state().processes)
        with subprocess.Popen([*COMMAND, "bench", *flags], stderr=subprocess.PIPE) as waiter:
            try:
                assert any(line.startswith(b"waiting") for line in waiter.stderr)
                waiter.send_signal(signal.SIGTERM)
                assert waiter.wait(50) == 128 + signal.SIGTERM
            finally:
                waiter.kill()
        eventually(lambda: set(desk.board.state().processes) <= holders, "the waiter to go")


def test_a_failure_brings_home_the_log_and_dmesg(desk):
    desk.board.set_faults(programming_fails=True)
    (desk.board.folder / "dmesg").write_text("fpga_manager fpga0: it went wrong\n")
    report = desk.run(replace(desk.options(), timeout=30))
    (finding,) = report.findings
    assert (report.exit_code, finding.kind) == (4, "programming")
    assert "it went wrong" in finding.details["dmesg"]
    saved = Path(finding.fix.split()[-1]).read_text()
    assert finding.details["dmesg"] in saved
    assert finding.details["log"] in saved
