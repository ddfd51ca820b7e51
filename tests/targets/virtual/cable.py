"""A TCP relay on loopback that can be cut or stalled, like the cable to a board."""

import contextlib
import socket
import threading


class Cable:
    def __init__(self, port, cut_after=None):
        """`cut_after` counts the bytes that go towards the board."""
        self._board_port, self._allowance = port, cut_after
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = [self._listener]
        self._stalled = False

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error):
        self.cut()
        for each in self._sockets:
            each.close()

    def cut(self):
        for each in list(self._sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def stall(self):
        """From now on nothing gets through, and neither end is told."""
        self._stalled = True

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                host = self._listener.accept()[0]
                board = socket.create_connection(("127.0.0.1", self._board_port))
                self._sockets += [host, board]
                for ends in (host, board, True), (board, host, False):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink, towards_board):
        with contextlib.suppress(OSError):
            while (data := source.recv(4096)) and not self._stalled:
                if towards_board and self._allowance is not None:
                    self._allowance -= len(data)
                    if self._allowance < 0:
                        self.cut()
                sink.sendall(data)
        if not self._stalled:
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_WR)
