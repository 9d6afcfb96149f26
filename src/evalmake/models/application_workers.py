"""The worker processes that run a `python:` model, so that a row that crashes or hangs takes no other row with it."""

import asyncio
from collections.abc import Callable
from typing import Any

from evalmake import usercode
from evalmake.models.application_calls import Called, call_application, load_parameters
from evalmake.models.protocol import Failed, Stop
from evalmake.workers.async_client import AsyncWorker
from evalmake.workers.messages import CallError, CallTimeout

TIMEOUT_OPTION = "the model's `timeout`"
_MAX_TIMEOUTS_ALONE = 3
"""After this many calls in a row have hung on their own too, further time-outs are taken at their word."""


class _RestartingWorker:
    """A worker that is started at its first call, and again after a crash or a time-out."""

    def __init__(self, reference: str, version: str, start: Callable[[], AsyncWorker]) -> None:
        self._reference = reference
        self._version = version
        self._start = start
        self._workers: list[AsyncWorker] = []
        """The newest takes the calls. Older ones may still be finishing theirs."""
        self._ready: AsyncWorker | None = None
        self._starting = asyncio.Lock()
        self._start_error = ""

    async def call(self, arguments: dict[str, Any]) -> Called:
        while not self._ready or self._ready.error:
            async with self._starting:
                if self._start_error:
                    raise Stop(self._start_error)
                if not self._ready or self._ready.error:
                    await self._restart()
        label = f"{usercode.name_of(self._reference)}()"
        return await self._ready.call(label, call_application, self._reference, arguments)

    async def _restart(self) -> None:
        worker = self._start()
        self._workers = [older for older in self._workers if not older.closed] + [worker]
        try:
            await worker.call(self._reference, load_parameters, self._reference)
        except CallError as error:
            self._start_error = str(error)
            return
        if usercode.version(self._reference) != self._version:
            # Its replies would be stored as those of the old code.
            self._start_error = f"{usercode.file_of(self._reference)} was edited during the run. Run again."
            return
        self._ready = worker

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


class ApplicationWorkers:
    """Calls share one worker. If it dies or hangs, each call that was under way runs again alone, in a second one."""

    def __init__(self, reference: str, version: str, timeout: float, threads: int) -> None:
        def with_threads(count: int) -> _RestartingWorker:
            file = usercode.file_of(reference)
            importing = import_timeout(timeout)
            return _RestartingWorker(
                reference, version, lambda: AsyncWorker(file, timeout, TIMEOUT_OPTION, count, importing)
            )

        self._threads = threads
        self._shared = with_threads(threads)
        self._alone = with_threads(1)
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
        self._shared.close()
        self._alone.close()


def import_timeout(timeout: float) -> float:
    """An application that answers quickly may still load a large index when it is imported."""
    return max(timeout, usercode.DEFAULT_TIMEOUT)
