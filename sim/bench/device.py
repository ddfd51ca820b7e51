"""Run programs on the design, as a board's driver would."""

import select
from typing import Any

from harness.isa.registers import REGISTER_LAYOUTS

from .fault import DesignError
from .log import DesignLog
from .memory import Memory
from .settings import BenchSettings
from .shell import Shell
from .watchdog import Watchdog

_REGISTERS, _BITS = REGISTER_LAYOUTS["chisel"].offsets, REGISTER_LAYOUTS["chisel"].control_bits
_WATCH_CYCLES = 4096
# How far the cycle register may lie from the bench's count, which includes register accesses.
_CYCLE_SLACK = 64


class BenchDevice:
    def __init__(self, pins: Any, link_fd: int, memory_fd: int, settings: BenchSettings) -> None:
        self._pins, self._link_fd, self._settings = pins, link_fd, settings
        self._memory = Memory(memory_fd, settings)
        self._shell = Shell(pins, self._memory)
        self._log = DesignLog(settings.log)
        self._power_up_failure: DesignError | None = None
        self._needs_reset = False

    async def power_up(self) -> None:
        await self._shell.reset(forget_failure=False)
        if failure := self._memory.failure():
            failure.message += ", before the first run"
            self._power_up_failure = self._with_assertion(failure)
        self._log.skip()

    async def reset(self) -> None:
        await self._shell.reset(forget_failure=True)
        self._log.skip()
        self._needs_reset = False

    async def run(self, address: int, count: int, seconds: float) -> int:
        """Run until the design says that it is done, and return the cycles that it took."""
        if self._power_up_failure:
            raise self._power_up_failure
        if self._needs_reset:
            await self.reset()
        watchdog = Watchdog(
            self._pins,
            self._memory,
            self._settings,
            start=self._shell.begin_run(),
            address=address,
            count=count,
            seconds=seconds,
        )
        try:
            return await self._execute(address, count, watchdog)
        except DesignError as error:
            self._needs_reset = True
            self._with_assertion(error)
            if error.kind not in ("hang", "timeout", "register-access"):
                error.add(watchdog.describe_queues())
            raise

    async def _execute(self, address: int, count: int, watchdog: Watchdog) -> int:
        shell = self._shell
        self._memory.restart_stalls(self._settings.stall_seed)
        await shell.write(_REGISTERS["count"], count)
        await shell.write(_REGISTERS["address"], address)
        await shell.write(_REGISTERS["control"], _BITS["start"])
        started = shell.cycle
        shell.begin_polling(_REGISTERS["control"], _BITS["done"])
        while not await shell.answered_within(min(_WATCH_CYCLES, self._settings.hang_cycles)):
            self._check_driver()
            self._check_log()
            watchdog.check(shell.cycle)
        counted = shell.cycle - started
        reported = await shell.read(_REGISTERS["cycles"])
        self._check_log()
        return reported if reported and abs(reported - counted) <= _CYCLE_SLACK else counted

    def _check_driver(self) -> None:
        """It sends nothing during a run, so a link that can be read has been closed."""
        if select.select([self._link_fd], [], [], 0)[0]:
            raise ConnectionAbortedError

    def _check_log(self) -> None:
        if lines := self._log.new_assertion():
            error = self._shell.error("rtl-assertion", "by now an assertion has fired")
            error.add(lines)
            raise error

    def _with_assertion(self, error: DesignError) -> DesignError:
        error.add(self._log.new_assertion())
        return error
