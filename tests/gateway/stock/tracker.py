"""Run in TVM's Python: its own tracker, on loopback, until standard input ends."""

import sys

from tvm.rpc.tracker import Tracker

port = int(sys.argv[1])
tracker = Tracker("127.0.0.1", port, port + 1, silent=True)
print(tracker.port, flush=True)
sys.stdin.read()
tracker.terminate()
