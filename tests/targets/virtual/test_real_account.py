"""A password from /etc/shadow and the real sudo, in a private mount namespace."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from harness.core.progress import SILENT
from harness.targets.virtual.sshd import Sshd
from harness.toolchain import debian
from tests.targets.virtual.test_faults import assert_fails

WITH_PASSWORD = "xilinx ALL=(ALL) ALL"


@pytest.fixture(autouse=True)
def _needs_namespaces():
    tools = all(map(shutil.which, ["unshare", "apt-get", "chpasswd"]))
    if os.geteuid() or not tools or subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("needs root on Debian or Ubuntu, with the right to make a mount namespace")


@contextlib.contextmanager
def real_account(lab, sudoers=WITH_PASSWORD, home_size="16m"):
    """The board's FPGA and files, behind an sshd that has no stand-in. Yields the lab's keys."""
    board, sshd = lab.board, Sshd(SILENT)
    board.folder.chmod(0o711)
    (board.folder / "scratch").mkdir(exist_ok=True)
    sshd.command(lab.folder, "/usr/sbin:/usr/bin:/sbin:/bin")
    shutil.copy(board.folder / "host_key", lab.folder)
    environment = sshd.environment | {
        "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
        "SUDO_ROOT": debian.unpack(["sudo"], fix="run the test where apt-get can fetch sudo"),
        "SUDOERS": sudoers,
        "SCRATCH": board.folder / "scratch",
        "BOARD_HOME": board.home,
        "HOME_SIZE": home_size,
        "PASSWORD": board.password,
        "SSHD": sshd.program,
        "SSHD_CONFIG": lab.folder / "sshd_config",
    }
    closed = [
        each for each in Path(sys.executable).resolve().parents if not each.stat().st_mode & 1
    ]
    script = Path(__file__).with_name("real_account.sh")
    servers = []

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    command = ["unshare", "--mount", "sh", script, *reversed(closed)]
                    streams = {"stdin": connection.fileno(), "stdout": connection.fileno()}
                    servers.append(subprocess.Popen(command, env=environment, **streams))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield lab.through(listener.getsockname()[1]) | {"identity": None}
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            for server in servers:
                server.kill()
                server.wait()


def host_accounts():
    files = [Path("/etc", name) for name in ("passwd", "shadow", "sudoers")]
    return [path.read_bytes() for path in files if path.exists()]


def test_password_login_and_sudo(lab, capfd):
    before = host_accounts()
    with real_account(lab) as entry:
        outcome = lab.replay(**entry)
    assert outcome.code == 0, outcome.output
    assert "Accepted password for xilinx" in capfd.readouterr().err
    assert lab.board.password not in outcome.output + str(outcome.report)
    assert host_accounts() == before
    lab.assert_clean()


@pytest.mark.slow
def test_sudo_without_a_password(lab):
    with real_account(lab, "xilinx ALL=(ALL) NOPASSWD: ALL") as entry:
        outcome = lab.replay(**entry)
    assert outcome.code == 0, outcome.output


@pytest.mark.slow
def test_a_user_who_may_not_use_sudo(lab):
    with real_account(lab, "root ALL=(ALL) ALL") as entry:
        assert_fails(lab.replay(**entry), 4, "sudo", "not in the sudoers file")


@pytest.mark.slow
def test_a_file_system_that_is_really_full(lab):
    with real_account(lab, home_size="32k") as entry:
        assert_fails(lab.replay(**entry), 4, "disk", "free")
