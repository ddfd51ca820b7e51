"""Pass bytes between the client and the worker, noticing when either goes."""

import os
import select
import time
from typing import Optional

from .wire import MAX_PACKET_BYTES

CLIENT_LEFT = "the client closed the connection"
WORKER_ENDED = "the worker ended"
_CHUNK_BYTES = 1 << 18


def relay(client_in: int, client_out: int, worker: int, silence: Optional[float]) -> str:
    """Copy bytes both ways until one side ends, and return the reason.

    It never blocks on either side, so a stuck client or worker cannot hang it.
    """
    for fd in (client_in, client_out, worker):
        os.set_blocking(fd, False)
    to_worker, to_client = bytearray(), bytearray()
    worker_open, last_input = True, time.monotonic()
    while worker_open or to_client:
        wait = None if silence is None else max(last_input + silence - time.monotonic(), 0)
        sources = [client_in, worker] if worker_open else [client_in]
        sinks = [client_out] if to_client else []
        if to_worker and worker_open:
            sinks.append(worker)
        readable, writable, _ = select.select(sources, sinks, [], wait)
        if client_in in readable:
            last_input = time.monotonic()
            if not _fill(to_worker, client_in):
                _drain(to_worker, worker)
                return CLIENT_LEFT
        elif wait == 0:
            return f"the client was silent for {silence:g} s"
        if max(len(to_worker), len(to_client)) > 2 * MAX_PACKET_BYTES:
            return "the client sent requests without taking their replies"
        if worker in readable:
            worker_open = _fill(to_client, worker)
        if worker in writable and not _drain(to_worker, worker):
            to_worker.clear()
        if client_out in writable and not _drain(to_client, client_out):
            return CLIENT_LEFT
    return WORKER_ENDED


def _fill(pending: bytearray, fd: int) -> bool:
    try:
        data = os.read(fd, _CHUNK_BYTES)
    except BlockingIOError:
        return True
    except OSError:
        return False
    pending += data
    return bool(data)


def _drain(pending: bytearray, fd: int) -> bool:
    try:
        written = os.write(fd, memoryview(pending)[:_CHUNK_BYTES])
        del pending[:written]
    except BlockingIOError:
        pass
    except OSError:
        return False
    return True
