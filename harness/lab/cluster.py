"""The engine for a Dask cluster. A worker runs each job in a child process, as we do here."""

import contextlib
import logging
import os
import pickle
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

from harness.errors import ExitCode, HarnessError, InfrastructureError, InputError
from harness.lab.child import Children
from harness.lab.jobs import Event, Job, Tell
from harness.lab.parcel import Parcel, Returns
from harness.progress import Progress
from harness.results import Report, Result
from harness.version import VERSION

CONNECT_SECONDS = 15
WORKER_SECONDS = 120
_POLL_SECONDS = 0.25
_INSTALL = f"pip install 'vta-harness[dask]=={VERSION}'"


class Cluster:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._topic = f"vta-harness-{os.urandom(8).hex()}"
        self._listeners: dict[str, Tell] = {}
        self._lock = threading.Lock()
        self._staffed_at = self._counted_at = time.monotonic()
        client.subscribe_topic(self._topic, self._hear)
        self.threads = max(1, sum(client.nthreads().values()))

    def run(self, job: Job, tell: Tell, stop: threading.Event) -> Report:
        # The files are part of the task, which the scheduler keeps. Scattered data would be
        # lost with the worker that held it.
        key, parcel = f"vta-harness-{os.urandom(8).hex()}", Parcel.of(job)
        self._listeners[key] = tell
        try:
            with self._lock, warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Of a large task.
                packed = pickle.dumps(parcel)
                future = self._client.submit(work, VERSION, packed, self._topic, key, key=key)
            outcome = self._await(future, stop)
        except HarnessError:
            raise
        except (Exception, CancelledError) as error:
            raise self._explained(error) from None
        finally:
            with self._lock:
                del self._listeners[key]
        return (
            parcel.bring_home(outcome) if outcome else Report("", exit_code=ExitCode.INFRASTRUCTURE)
        )

    def _await(self, future: Any, stop: threading.Event) -> Returns | None:
        while not stop.is_set():
            with contextlib.suppress(TimeoutError):
                returns: Returns = future.result(timeout=_POLL_SECONDS)
                return returns
            self._check_workers()
        return None

    def _check_workers(self) -> None:
        with self._lock:
            if (now := time.monotonic()) > self._counted_at + WORKER_SECONDS / 20:
                self._counted_at = now
                self._staffed_at = now if self._client.nthreads() else self._staffed_at
        if now > self._staffed_at + WORKER_SECONDS:
            raise _no_workers(self._address)

    def _hear(self, event: tuple[float, Any]) -> None:
        if tell := self._listeners.get(event[1]["key"]):
            tell(pickle.loads(event[1]["event"]))

    def _explained(self, error: BaseException) -> InfrastructureError:
        if type(error).__name__ == "KilledWorker":
            cause = "gave up on the job, since every worker that took it died"
            fix = "look in the workers' logs; they may be short of memory"
        elif isinstance(error, CancelledError | OSError) or self._client.status != "running":
            cause, fix = "was lost", "start it again; --resume keeps what has finished"
        else:
            cause = f"cannot run the job: {type(error).__name__}: {error}"
            fix = f"on the scheduler and on every worker: {_INSTALL}"
        return InfrastructureError(f"the Dask cluster at {self._address} {cause}", fix, kind="dask")


@contextlib.contextmanager
def connect(address: str, progress: Progress) -> Iterator[Cluster]:
    try:
        import distributed
    except ImportError:
        raise InfrastructureError(
            "--scheduler needs Dask, which is not installed",
            "pip install 'vta-harness[dask]'",
            kind="missing-tool",
        ) from None
    # Given no address, Dask would start a cluster of its own.
    if not address.strip().rpartition(":")[2].isdigit() or ":" not in address:
        raise InputError(f"--scheduler is {address!r}", "give HOST:PORT, or tcp://HOST:PORT")
    progress.status(f"connecting to {address}")
    client_type: Any = distributed.Client
    with _quiet():
        try:
            client = client_type(address.strip(), timeout=CONNECT_SECONDS, set_as_default=False)
        except ValueError as error:
            raise InputError(f"--scheduler is {address!r}: {error}", "give HOST:PORT") from None
        except (OSError, RuntimeError, TypeError) as error:
            raise InfrastructureError(
                f"cannot reach the Dask scheduler at {address}: {error}",
                "check the address that `dask scheduler` printed as it started",
                kind="dask",
            ) from None
        with contextlib.closing(client):
            if not client.nthreads():
                progress.status(f"waiting for a worker to join {address}")
                try:
                    client.wait_for_workers(1, timeout=WORKER_SECONDS)
                except TimeoutError:
                    raise _no_workers(address) from None
            yield Cluster(client, address)


def work(version: str, packed: bytes, topic: str, key: str) -> Returns:
    """The task. It tells each pass at once; a failure waits, to go home with its program."""
    import distributed

    if version != VERSION:
        raise RuntimeError(f"a worker has vta-harness {VERSION}, and this is {version}")
    worker: Any = distributed.get_worker()
    stop, ended = threading.Event(), threading.Event()

    def tell(event: Event) -> None:
        if isinstance(event, str) or (isinstance(event, Result) and event.passed):
            worker.log_event(topic, {"key": key, "event": pickle.dumps(site.restore(event))})

    def watch() -> None:
        # Dask cannot stop a task that has begun, even if its client has been killed.
        while not ended.wait(_POLL_SECONDS):
            if getattr(worker.state.tasks.get(key), "state", "cancelled") == "cancelled":
                stop.set()

    threading.Thread(target=watch, daemon=True).start()
    try:
        with pickle.loads(packed).unpacked() as site:
            report = Children(folder=site.folder).run(site.job, tell, stop)
            report.run["workers"] = [str(worker.name)]
            returns: Returns = site.collect(report)
    except HarnessError as error:
        returns = Returns(Report(""), {})
        returns.report.fail(error)
    finally:
        ended.set()
    if stop.is_set():  # Dask takes up a cancelled task again if its key is wanted once more.
        raise distributed.Reschedule
    return returns


def _no_workers(address: str) -> InfrastructureError:
    return InfrastructureError(
        f"the Dask cluster at {address} has had no worker for {WORKER_SECONDS} s",
        f"start one with `dask worker {address}`; --resume keeps what has finished",
        kind="dask",
    )


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs a traceback for each thing that we go on to explain."""
    log = logging.getLogger("distributed")
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        log.setLevel(level)
