import dataclasses
import hashlib
import http.server
import struct
import threading

import pytest

from harness.bitstreams import manifest, resolve
from harness.bitstreams.manifest import MIRROR_VARIABLE, published_bitstreams
from harness.commands import bitstreams as commands


def bit_file(part="7z020clg484", design="vta_wrapper;UserID=0XFFFFFFFF", payload=None):
    payload = b"\xff" * 48 + bytes.fromhex("aa995566") + bytes(12) if payload is None else payload
    content = bytes.fromhex("00090ff00ff00ff00ff0000001")
    for key, text in zip(b"abcd", (design, part, "2020/06/30", "18:11:16"), strict=True):
        content += struct.pack(">BH", key, len(text) + 1) + text.encode() + b"\0"
    return content + b"e" + struct.pack(">I", len(payload)) + payload


class Mirror(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content = self.server.files.get(self.path[1:])
        if content is None:
            self.send_error(404)
        elif callable(content):
            content(self)
        else:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    """An empty cache, and an empty server on loopback in place of the published source."""
    with http.server.HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files, server.requests = {}, []
        monkeypatch.setenv(MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("VTA_HARNESS_CACHE", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def published(mirror, monkeypatch):
    """The manifest's entries, each with the hash of a small file that the mirror serves."""
    entries = []
    for entry in published_bitstreams():
        content = mirror.files[entry.file] = bit_file(design=entry.file)
        sha256 = hashlib.sha256(content).hexdigest()
        entries.append(dataclasses.replace(entry, sha256=sha256, bytes=len(content)))
    for module in (manifest, resolve, commands):
        monkeypatch.setattr(module, "published_bitstreams", lambda: entries)
    return entries
