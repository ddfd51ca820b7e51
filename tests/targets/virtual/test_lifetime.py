"""Starting and stopping: what the board touches, who can log in, and what is left."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import paramiko
import pytest

from harness.core.errors import InfrastructureError
from harness.targets.virtual.board import VirtualBoard
from harness.toolchain import debian
from tests.processes import eventually
from tests.support import ROOT

OWNER = """
import sys
from tests.targets.virtual.test_lifetime import VirtualBoard, log_in, eventually

with VirtualBoard() as board:
    board.set_faults(passwordless_sudo=True)
    program = f"import pynq; pynq.Bitstream('{board.bitstream}').download()"
    command = f'sudo XILINX_XRT=/usr {board.python} -c "{program}"; setsid nohup sleep 600 &'
    client = log_in(board, board.user, board.password)
    client.exec_command(command)
    eventually(lambda: "sleep 600" in board.state().processes.values(), "the daemon")
    state = board.state()
    print(board.folder, board.port, state.fpga_pid, *state.processes, flush=True)
    sys.stdin.read()
"""


def log_in(board, user, password):
    client = paramiko.SSHClient()
    known = paramiko.hostkeys.HostKeyEntry.from_line(f"board {board.host_key}").key
    client.get_host_keys().add(f"[{board.host}]:{board.port}", known.get_name(), known)
    try:
        client.connect(
            board.host, board.port, user, password, look_for_keys=False, allow_agent=False
        )
    except BaseException:
        client.close()
        raise
    return client


def test_only_the_boards_own_account_can_log_in(board):
    with log_in(board, board.user, board.password) as client:
        assert client.get_transport().remote_version.startswith("SSH-2.0-OpenSSH")
        assert client.exec_command("pwd; id -un")[1].read().decode() == f"{board.home}\nxilinx\n"
    for user, password in [("xilinx", "xilinx"), ("root", board.password)]:
        with pytest.raises(paramiko.AuthenticationException):
            log_in(board, user, password)
    assert board.folder.stat().st_mode & 0o077 == 0


def test_everything_ends_when_the_owner_is_killed():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", OWNER], cwd=ROOT, **pipes) as owner:
        folder, port, *pids = owner.stdout.readline().split()
        assert len(pids) >= 3
        assert all(Path("/proc", pid).exists() for pid in pids[:2])
        owner.kill()
    eventually(lambda: not Path(folder).exists(), "the board's folder to go")
    assert [pid for pid in pids if Path("/proc", pid).exists()] == []
    eventually(lambda: _refuses(int(port)), "the port to close")


def _refuses(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_a_deep_folder_with_odd_characters_works(tmp_path, monkeypatch):
    odd = tmp_path / ("it's 100% déjà vu " * 6).strip()
    odd.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(odd))
    with VirtualBoard() as board, log_in(board, board.user, board.password) as client:
        assert client.exec_command("id -un")[1].read() == b"xilinx\n"
    assert os.listdir(odd) == []


def test_a_folder_that_cannot_be_on_the_path_is_refused(tmp_path, monkeypatch):
    (tmp_path / "a:b").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "a:b"))
    with pytest.raises(InfrastructureError, match=r"(?s)colon.*TMPDIR"):
        VirtualBoard().__enter__()
    assert os.listdir(tmp_path / "a:b") == []


def test_a_host_without_apt_is_told_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("VTA_HARNESS_CACHE", str(tmp_path))
    monkeypatch.setattr(shutil, "which", lambda *arguments, **keywords: None)
    with pytest.raises(InfrastructureError, match="install OpenSSH's server"):
        VirtualBoard().__enter__()


@pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt-get")
def test_sources_without_arm_packages_are_named(tmp_path, monkeypatch):
    (tmp_path / "empty.list").touch()
    monkeypatch.setenv("VTA_HARNESS_CACHE", str(tmp_path))
    monkeypatch.setenv(debian.SOURCES_VARIABLE, str(tmp_path / "empty.list"))
    with pytest.raises(
        InfrastructureError, match=r"(?s)cannot download busybox for armhf.*the fix"
    ):
        debian.unpack(["busybox"], "armhf", fix="the fix")
