"""The worker processes that run a `python:` model, so that a row that crashes or hangs takes no other row with it."""

import asyncio
from typing import Any

from evalmake import usercode
from evalmake.models.application_calls import Called, call_application, load_parameters
from evalmake.models.protocol import Failed, Stop
from evalmake.workers.async_client import AsyncWorker
from evalmake.workers.messages import CallError, CallTimeout
from evalmake.workers.pool import WorkerPool

TIMEOUT_OPTION = "the model's `timeout`"
_MAX_TIMEOUTS_ALONE = 3
"""After this many calls in a row have timed out alone too, a call that times out is not tried again."""


class _FunctionWorker:
    """Calls the function in a worker. Each new worker must have loaded the code that the run began with."""

    def __init__(self, reference: str, version: str, timeout: float, threads: int) -> None:
        self.pool = WorkerPool(timeout, TIMEOUT_OPTION, threads, import_timeout(timeout))
        self._reference = reference
        self._file = usercode.file_of(reference)
        self._label = f"{usercode.name_of(reference)}()"
        self._version = version
        self._checked: AsyncWorker | None = None
        self._starting = asyncio.Lock()
        self._start_error = ""

    async def call(self, arguments: dict[str, Any]) -> Called:
        while not self._checked or self._checked.error:
            async with self._starting:
                if self._start_error:
                    raise Stop(self._start_error)
                await self._check(self.pool.of(self._file))
        return await self._checked.call(self._label, call_application, self._reference, arguments)

    async def _check(self, worker: AsyncWorker) -> None:
        if worker is self._checked:
            return
        try:
            await worker.call(self._reference, load_parameters, self._reference)
        except CallError as error:
            self._start_error = str(error)
            return
        if usercode.version(self._reference) == self._version:
            self._checked = worker
        else:  # Its replies would be stored as those of the old code.
            self._start_error = f"{self._file} was edited during the run. Run again."


class ApplicationWorkers:
    """Calls share one worker. If it dies or hangs, each call that was under way runs again alone, in a second one."""

    def __init__(self, reference: str, version: str, timeout: float, threads: int) -> None:
        self._threads = threads
        self._shared = _FunctionWorker(reference, version, timeout, threads)
        self._alone = _FunctionWorker(reference, version, timeout, threads=1)
        self._one_at_a_time = asyncio.Lock()
        self._timeouts_alone = 0

    async def call(self, arguments: dict[str, Any]) -> Called:
        try:
            return await self._shared.call(arguments)
        except CallError as error:
            if self._threads == 1:
                raise Failed(str(error)) from None
            return await self._call_alone(arguments, error)

    async def _call_alone(self, arguments: dict[str, Any], first_error: CallError) -> Called:
        async with self._one_at_a_time:
            if isinstance(first_error, CallTimeout) and self._timeouts_alone >= _MAX_TIMEOUTS_ALONE:
                raise Failed(str(first_error))
            try:
                result = await self._alone.call(arguments)
            except CallError as error:
                if isinstance(error, CallTimeout):
                    self._timeouts_alone += 1
                raise Failed(str(error)) from None
            self._timeouts_alone = 0
            return result

    def close(self) -> None:
        self._shared.pool.close()
        self._alone.pool.close()


def import_timeout(timeout: float) -> float:
    """An application that answers quickly may still load a large index when it is imported."""
    return max(timeout, usercode.DEFAULT_TIMEOUT)
