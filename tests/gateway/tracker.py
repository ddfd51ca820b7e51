"""A stand-in for TVM's tracker. test_stock_tvm.py uses the real one."""

import collections
import contextlib
import json
import socket
import socketserver
import struct
import threading

from harness.gateway.tracker import MAGIC, Message


class StandInTracker(socketserver.ThreadingTCPServer):
    """`offers[key]` lists (connection, [host, port, match key]); tests set `pending[key]`."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.offers, self.pending = collections.defaultdict(list), collections.Counter()
        self.servers = {}
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.drop_servers()
        self.server_close()

    def take(self, key):
        """What a client's request is answered with, or None if nothing is free."""
        return self.offers[key].pop(0)[1] if self.offers[key] else None

    def drop_servers(self):
        self.offers.clear()
        for connection in list(self.servers):
            with contextlib.suppress(OSError):
                connection.request.shutdown(socket.SHUT_RDWR)

    def answer(self, connection, code, *fields):
        if code == Message.REGISTER:
            assert len(fields[0]["addr"]) == 2
            self.servers[connection] = fields[0]
        elif code == Message.OFFER:
            key, (port, match_key), host = fields
            self.offers[key].append((connection, [host, port, match_key]))
        elif code == Message.UNCLAIMED:
            offers = [each for queue in self.offers.values() for each in queue]
            return [offer[2] for owner, offer in offers if owner is connection]
        elif code == Message.SUMMARY:
            queues = {
                key: {"free": len(self.offers[key]), "pending": self.pending[key]}
                for key in {*self.offers, *self.pending}
            }
            return [0, {"queue_info": queues, "server_info": list(self.servers.values())}]
        return 0


class _Connection(socketserver.StreamRequestHandler):
    def handle(self):
        assert self.rfile.read(4) == MAGIC
        self.wfile.write(MAGIC)
        with contextlib.suppress(OSError):
            while head := self.rfile.read(4):
                message = json.loads(self.rfile.read(struct.unpack("<i", head)[0]))
                reply = json.dumps(self.server.answer(self, *message)).encode()
                self.wfile.write(struct.pack("<i", len(reply)) + reply)
        self.server.servers.pop(self, None)
        for queue in list(self.server.offers.values()):
            queue[:] = [each for each in queue if each[0] is not self]
