import os
import select
import shutil
import socket
import subprocess
import sys

import paramiko
import pytest

from harness.lab.opening import log_in
from harness.lab.resolve import resolve
from harness.targets.lab_file import load_lab
from harness.targets.ssh import session
from harness.targets.virtual.board import VirtualBoard
from harness.targets.virtual.sshd import new_key
from tests.processes import eventually
from tests.support import COMMAND
from tests.targets.ssh.desk import MAC
from tests.targets.virtual.lab import PATIENCE_SECONDS


def logged_in_by(desk, **changes):
    with desk.log_in(**changes) as board:
        assert (board.session.user, board.facts.mac) == ("xilinx", MAC)
        return board.session.logged_in_by


def test_by_password_even_after_many_wrong_keys(desk, home):
    names = [home / f".ssh/key{number}" for number in range(8)]
    for name in names:
        new_key(name)
    (home / ".ssh/config").write_text("".join(f"IdentityFile {name}\n" for name in names))
    assert logged_in_by(desk) == "a password"


def test_by_a_named_key_and_by_a_usual_one(desk, home):
    assert logged_in_by(desk, identity=desk.board.key_file) == "a key"
    shutil.copy(desk.board.key_file, home / ".ssh/id_ed25519")
    assert logged_in_by(desk) == "a key"


@pytest.mark.skipif(not shutil.which("ssh-agent"), reason="needs OpenSSH's ssh-agent")
def test_by_the_ssh_agent(desk, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", "agent")
    with subprocess.Popen(["ssh-agent", "-D", "-a", "agent"], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            subprocess.run(["ssh-add", "-q", desk.board.key_file], check=True)
            assert logged_in_by(desk) == "a key"
        finally:
            agent.terminate()


def test_nothing_prompts_without_a_terminal(desk, monkeypatch):
    monkeypatch.delenv("VTA_HARNESS_PASSWORD")
    code, finding = desk.refusal()
    assert (code, finding.kind) == (4, "login")
    assert "VTA_HARNESS_PASSWORD" in finding.fix


def test_a_public_key_is_not_an_identity(desk, home):
    (home / "key.pub").write_text(desk.board.host_key)
    code, finding = desk.refusal(identity=home / "key.pub")
    assert (code, "key.pub" in finding.message) == (2, True)


def test_at_a_terminal_the_user_consents_and_types_the_password(desk, monkeypatch):
    import pty

    monkeypatch.delenv("VTA_HARNESS_PASSWORD")
    flags = ["--board", desk.profile, "--host", desk.host, "--read-only"]
    ours, theirs = pty.openpty()
    answers, shown = [(b"[y/N] ", "y"), (b"password of", desk.board.password)], b""
    with subprocess.Popen(
        [*COMMAND, "bringup", *flags],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
    ) as process:
        try:
            while b"exit code" not in shown:
                assert select.select([ours], [], [], PATIENCE_SECONDS)[0], shown
                shown += os.read(ours, 4096)
                if answers and answers[0][0] in shown:
                    os.write(ours, answers.pop(0)[1].encode() + b"\n")
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert b"root is available" in shown
    assert shown.count(b"password of") == 1
    assert desk.board.password.encode() not in shown


def test_a_new_host_key_needs_consent_once(desk):
    code, finding = desk.refusal(trust_new_host=False)
    assert (code, finding.kind) == (4, "host-key-unknown")
    assert "Accepted" not in desk.sshd_log()
    logged_in_by(desk)
    logged_in_by(desk, trust_new_host=False)


def test_trusting_new_hosts_does_not_trust_a_changed_one(desk):
    logged_in_by(desk)
    desk.board.change_host_key()
    code, finding = desk.refusal()
    assert (code, finding.kind) == (4, "host-key-changed")
    assert "--retrust" in finding.fix
    assert desk.sshd_log().count(" password for ") == 1


@pytest.mark.parametrize("spell", [str, paramiko.HostKeys.hash_host], ids=["plain", "hashed"])
def test_openssh_known_hosts_count(desk, home, spell):
    name = spell(f"[127.0.0.1]:{desk.board.port}")
    (home / ".ssh/known_hosts").write_text(f"junk\n|1|x a b\n{name} {desk.board.host_key} note\n")
    logged_in_by(desk, trust_new_host=False)
    desk.board.change_host_key()
    assert desk.refusal()[1].kind == "host-key-changed"


def test_a_lab_board_keeps_its_key_under_its_name(desk):
    desk.lab.write_text(desk.board.lab_entry("desk", host_key=None))
    with log_in(resolve(desk.named("desk", trust_new_host=True))):
        assert load_lab(desk.lab).named("desk").host_key == desk.board.host_key


def test_a_cloned_card_in_another_board_is_noticed(desk):
    with VirtualBoard(password=desk.board.password) as clone:
        clone.change_host_key(like=desk.board)
        swapped = desk.board.lab_entry("desk", host=f"127.0.0.1:{clone.port}", root=clone.root)
        desk.lab.write_text(swapped + clone.lab_entry("shelf", host="shelf.invalid"))
        code, finding = desk.refusal(desk.named("desk"))
    assert (code, finding.kind) == (4, "wrong-board")
    assert "is shelf, not desk" in finding.message


def test_ssh_config_gives_the_address_and_a_jump_host(desk, home):
    with VirtualBoard() as jump:
        (home / ".ssh/config").write_text("Include lab/*.conf\nHost *\n  ServerAliveInterval 9\n")
        (home / ".ssh/lab").mkdir()
        (home / ".ssh/lab/a.conf").write_text(
            f"Host kit\n HostName 127.0.0.1\n Port {desk.board.port}\n ProxyJump gate\n"
            f"Host gate\n HostName 127.0.0.1\n Port {jump.port}\n User xilinx\n"
            f" IdentityFile {jump.key_file}\n"
        )
        assert logged_in_by(desk, host=None) == "a password"
        assert "Accepted publickey" in (jump.folder / "sshd.log").read_text()
        jump.change_host_key()
        assert "the jump host" in desk.refusal(host=None)[1].message
        eventually(lambda: not jump.state().processes, "the jump to end")


def test_a_jump_host_is_never_sent_the_boards_password(desk, home):
    with VirtualBoard(password=desk.board.password) as jump:
        (home / ".ssh/config").write_text(
            f"Host kit\n HostName localhost\n ProxyJump xilinx@127.0.0.1:{jump.port}\n"
            f" Port {desk.board.port}\n"
        )
        assert desk.refusal(host=None)[1].kind == "login"
        assert "password" not in (jump.folder / "sshd.log").read_text()


def test_a_proxy_command(desk, home):
    (home / "relay.py").write_text(
        "import os, select, socket, sys\n"
        "far = socket.create_connection(('127.0.0.1', int(sys.argv[1]))).detach()\n"
        "while data := os.read(source := select.select([0, far], [], [])[0][0], 4096):\n"
        "    os.write(1 if source else far, data)\n"
    )
    (home / ".ssh/config").write_text(
        f"Host kit\n Port {desk.board.port}\n ProxyCommand {sys.executable} relay.py %p\n"
    )
    assert logged_in_by(desk, host=None) == "a password"


@pytest.mark.parametrize(("listens", "cause"), [(False, "refused"), (True, "SSH server")])
def test_an_address_with_no_board(desk, monkeypatch, listens, cause):
    monkeypatch.setattr(session, "MIN_PATIENCE_SECONDS", 1)
    with socket.socket() as mute:
        mute.bind(("127.0.0.1", 0))
        if listens:
            mute.listen()
        code, finding = desk.refusal(host=f"127.0.0.1:{mute.getsockname()[1]}", timeout=1)
    assert (code, finding.kind) == (4, "unreachable")
    assert cause in finding.message
