"""Offer a device to stock TVM clients, one connection at a time."""

import contextlib
import math
import threading
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import ExitCode, Finding, InputError
from harness.core.progress import SILENT, Progress, Status, StatusKind
from harness.core.results import Report, Result, reporting
from harness.execution.opening import open_runner
from harness.gateway.access import Access
from harness.gateway.conversation import Conversation
from harness.gateway.listener import Listener, PendingClient
from harness.gateway.log import ServerLog
from harness.gateway.served import Served
from harness.gateway.tracker import Registration, parse_tracker
from harness.lab.resolve import MAX_TIMEOUT_SECONDS, resolve
from harness.targets.options import DeviceOptions

MAX_FINDINGS = 200
_COUNTS = ("connections", "calls", "checked", "recorded", "unrecorded", "errors")


@dataclass(frozen=True, kw_only=True)
class ServeOptions:
    """Each field is the flag of the same name."""

    port: int = 9091
    listen: str = "127.0.0.1"
    allow: Sequence[str] = ()
    key: str = ""
    tracker: str | None = None
    record: str | Path | None = None
    idle: float = 600


class _FindingLimiter(Progress):
    """Shows everything, but keeps only the first findings: a server may run for months."""

    def __init__(self, report: Report, shown: Progress) -> None:
        self._report, self._shown = report, shown

    def status(self, text: str) -> None:
        self._shown.status(text)

    def finding(self, finding: Finding) -> None:
        if len(self._report.findings) < MAX_FINDINGS:
            self._report.findings.append(finding)
        self._shown.finding(finding)


class Server:
    """`host` and `port` are where it listens. `report` is complete once it has stopped."""

    def __init__(
        self,
        device: DeviceOptions,
        options: ServeOptions,
        report: Report,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self.report, self._options = report, options
        progress = _FindingLimiter(report, report.progress)
        access = _checked(options)
        self._request = resolve(device, report.progress)
        self._log = ServerLog(Path(options.record) if options.record else None, progress)
        self._listener = Listener(access, options.port, progress)
        cleanup.callback(self._listener.close)
        self.host, self.port = str(access.listen), self._listener.port
        self._opened = cleanup.enter_context(contextlib.ExitStack())
        self._backend = self._open()
        self._stop = threading.Event()
        self._registration = None
        if options.tracker:
            host = None if access.listen.is_unspecified else self.host
            registration = Registration(options.tracker, options.key, host, self.port, progress)
            self._registration, self._listener.claim = registration, registration.claim
            registration.start()
            cleanup.callback(registration.close)
        cleanup.callback(self._sum_up)
        simulated = " (simulated)" if self._backend.target.request.simulated else ""
        address = f"[{self.host}]" if ":" in self.host else self.host
        name = self._backend.target.request.name
        progress.status(
            Status(
                f"listening on {address}:{self.port} for {name}{simulated}", StatusKind.LISTENING
            )
        )

    def run(self) -> None:
        while not self._stop.is_set():
            if pending := self._listener.next_client():
                self._receive(pending)

    def stop(self) -> None:
        """From any thread. `run` returns when the current client has been sent away."""
        self._stop.set()

    def _open(self) -> Served:
        runner = self._opened.enter_context(open_runner(self._request, self.report))
        backend = Served(runner.target, self.report, self._opened)
        runner.connect()  # A board that cannot be used is better known now than at the first call.
        runner.disconnect()
        runner.target.release()
        return backend

    def _reach(self) -> Served:
        """A board may have been restarted or unplugged since the last client."""
        if not self._backend.target.reachable():
            self._opened.close()
            self._backend = self._open()
        return self._backend

    def _receive(self, pending: PendingClient) -> None:
        self._log.counts["connections"] += 1
        try:
            with pending.connection:
                conversation = Conversation(pending, self._log, self._options.idle, self._stop)
                conversation.run(self._reach, self._options.key)
        except Exception as error:  # One connection must not end the server.
            traceback.print_exception(error)
            cause = f"a connection ended on {type(error).__name__}: {error}"
            self._log.warn(Finding("bug", cause, "report it with the lines above"))
        finally:
            self._backend.target.release()
            if self._registration and pending.from_tracker:
                self._registration.release()

    def _sum_up(self) -> None:
        target, counts = self._backend.target, {key: self._log.counts[key] for key in _COUNTS}
        note = "{connections} connection(s), {calls} call(s), {errors} error(s) sent to clients"
        note += ", {recorded} program(s) recorded" if self._log.records else ""
        self.report.add(
            Result(
                name="serve",
                passed=not counts["unrecorded"],
                board=target.request.name,
                simulated=target.request.simulated,
                config=target.request.config.name,
                note=note.format(**counts),
                details=counts,
            ),
            ExitCode.INFRASTRUCTURE,
        )


def serve(
    device: DeviceOptions | None = None,
    options: ServeOptions | None = None,
    *,
    progress: Progress = SILENT,
) -> Report:
    """Serve in this thread until KeyboardInterrupt, which is the ordinary way to end."""
    with reporting("serve", progress) as report, contextlib.ExitStack() as cleanup:
        server = Server(device or DeviceOptions(), options or ServeOptions(), report, cleanup)
        with contextlib.suppress(KeyboardInterrupt):
            server.run()
    return report


@contextlib.contextmanager
def serving(
    device: DeviceOptions | None = None,
    options: ServeOptions | None = None,
    *,
    progress: Progress = SILENT,
) -> Iterator[Server]:
    """Serve in a thread of its own while the context is open: by default, on any free port."""
    report = Report("serve", progress=progress)
    with contextlib.ExitStack() as cleanup:
        server = Server(device or DeviceOptions(), options or ServeOptions(port=0), report, cleanup)
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.stop()
            thread.join()


def _checked(options: ServeOptions) -> Access:
    if math.isnan(options.idle) or not 0 < options.idle <= MAX_TIMEOUT_SECONDS:
        raise InputError(f"--idle is {options.idle}", f"give seconds up to {MAX_TIMEOUT_SECONDS}")
    if options.tracker is not None:
        parse_tracker(options.tracker)
    return Access(options.listen, options.allow, options.key, tracked=options.tracker is not None)
