"""Virtual boards with a power switch each, and commands that run in the background."""

import contextlib
import http.server
import socket
import subprocess
import threading
from pathlib import Path

from harness.isa.program_file import save_program
from harness.programs.known_answer import known_answer
from harness.targets.virtual.board import VirtualBoard
from tests.processes import eventually
from tests.support import COMMAND
from tests.targets.virtual.cable import Cable
from tests.targets.virtual.lab import FOR_GOOD_US, Background

KIND = "virtual-pynq-z1"


class Outlet(http.server.ThreadingHTTPServer):
    """A board's cable, which answers only while it is on. A PUT of 0 or 1 switches it."""

    def __init__(self, board):
        super().__init__(("127.0.0.1", 0), _Switch)
        self.board, self.switched_on = board, 0
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self._cable = Cable(board.port).__enter__()
        self.port = self._cable.port
        self._keeper = None
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def off(self):
        if self._keeper is None:
            self._cable.__exit__()
            # Bound but not listening, so that no other test is given the port.
            self._keeper = socket.socket()
            self._keeper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._keeper.bind(("127.0.0.1", self.port))

    def on(self):
        self.switched_on += 1
        self.board.set_faults()
        self._keeper.listen()
        self._cable = Cable(self.board.port)
        self._cable._listener.close()
        self._cable._listener, self._cable._sockets = self._keeper, [self._keeper]
        self._keeper = None
        self._cable.__enter__()

    def __exit__(self, *error):
        self.off()
        self._keeper.close()
        self.shutdown()
        self.server_close()


class _Switch(http.server.BaseHTTPRequestHandler):
    def do_PUT(self):
        wanted = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.off()
        if wanted == b"1":
            self.server.on()
        self.send_response(200)
        self.end_headers()

    def log_message(self, *words):
        pass


class Rack:
    def __init__(self, stack, names, password):
        self.boards = {name: stack.enter_context(VirtualBoard(password=password)) for name in names}
        self.outlets = {name: stack.enter_context(Outlet(self.boards[name])) for name in names}
        self.lab = self.write("lab.toml")
        self.programs = [f"p{seed}.npz" for seed in range(2)]
        for seed, path in enumerate(self.programs):
            save_program(known_answer(self.boards[names[0]].config, seed=seed), path)

    def write(self, file, **changes):
        entries = [
            board.lab_entry(name, host=f"xilinx@127.0.0.1:{self.outlets[name].port}", **changes)
            for name, board in self.boards.items()
        ]
        Path(file).write_text("\n".join(entries))
        return Path(file).absolute()

    def replay(self, *flags):
        return ["replay", *self.programs, "--lab", self.lab, *flags]

    def hold_runs(self, *names):
        for name in names:
            self.boards[name].set_faults(finish_delay_us=FOR_GOOD_US)

    def await_run(self, name, command):
        def busy():
            assert command.process.poll() is None, command.process.stdout.read()
            return self.boards[name].state().busy

        eventually(busy, f"a run on {name}")

    def assert_unharmed(self):
        for board in self.boards.values():
            eventually(lambda b=board: not b.state().processes, "the board's processes to end")
            assert (board.state().violations, board.state().cma_used) == ([], 0)


@contextlib.contextmanager
def started(*words, report="background.json", **popen):
    with subprocess.Popen(
        [*COMMAND, *map(str, words), "--json", report],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **popen,
    ) as process:
        try:
            yield Background(process, Path(report))
        finally:
            process.kill()


@contextlib.contextmanager
def server(command, folder):
    """A program that runs in a folder of its own, with its output in `log` there."""
    folder.mkdir(parents=True, exist_ok=True)
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def rows(outcome, *keys):
    return [tuple(result.get(key) for key in keys) for result in outcome.report["results"]]


def states(report):
    return {each.name: each.details["state"] for each in report.results if each.board}
