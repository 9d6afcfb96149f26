"""The worker processes in which episodes run a user's class or functions."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from itertools import count
from typing import Any
from weakref import WeakSet

from evalmake import usercode
from evalmake.environments import observed_files, shared_files, shared_globals
from evalmake.environments.base import EnvironmentLost
from evalmake.models.base import Failed
from evalmake.models.tools import THREADS, TIMEOUT_OPTION
from evalmake.workers import live
from evalmake.workers.async_client import AsyncWorker
from evalmake.workers.audit import CHANGED, files_read
from evalmake.workers.messages import CallError, CallTimeout
from evalmake.workers.pool import WorkerPool

_MAX_PRIVATE_WORKERS = 8


class EpisodeWorkers:
    """Episodes share workers, which is quick. An episode that cannot share starts again, in workers of its own.

    That happens if its worker dies, and to every episode once one has changed a global variable.
    """

    def __init__(self, timeout: float) -> None:
        self.changed_global = ""
        self._timeout = timeout
        self._shared = self._new_pool()
        self._numbers = count()
        self._lost: WeakSet[asyncio.Task[Any]] = WeakSet()
        """The tasks whose episode has lost its worker. The same task starts it again."""
        self._private_workers = asyncio.Semaphore(_MAX_PRIVATE_WORKERS)

    @asynccontextmanager
    async def open(self) -> AsyncIterator["EpisodeCalls"]:
        task = asyncio.current_task()
        assert task
        if self.changed_global or task in self._lost:
            async with self._private_workers:
                with closing(self._new_pool()) as own:
                    yield EpisodeCalls(self, own, next(self._numbers), is_alone=True)
            return
        try:
            yield EpisodeCalls(self, self._shared, next(self._numbers), is_alone=False)
        except EnvironmentLost:
            self._lost.add(task)
            raise

    def _new_pool(self) -> WorkerPool:
        return WorkerPool(self._timeout, TIMEOUT_OPTION, THREADS)

    def note_change(self, variable: str) -> None:
        if not self.changed_global:
            self.changed_global = variable
            print(f"An episode changed the global {variable}, so each now gets a process of its own.", file=sys.stderr)

    def close(self) -> None:
        self._shared.close()


class EpisodeCalls:
    """One episode's calls into the workers."""

    def __init__(self, owner: EpisodeWorkers, pool: WorkerPool, number: int, is_alone: bool) -> None:
        self.number = number
        self._owner = owner
        self._pool = pool
        self._is_alone = is_alone
        self._workers: dict[str, AsyncWorker] = {}

    async def call(self, file: str, label: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Take one step. A function in the caller's memory cannot get a process of its own, and is not watched."""
        if file not in self._workers:
            self._workers[file] = self._pool.of(file)
        if file in live.FUNCTIONS:
            return await self._call(file, label, function, *arguments)
        step: tuple[Any, ...] = (shared_files.run_watched, self.number, function, *arguments)
        if self._is_alone:
            return await self._call(file, label, *step)
        result, changed = await self._call(file, label, shared_globals.run_watched, *step)
        self._check_globals(changed)
        return result

    async def check_unaffected(self) -> None:
        """Call it after the last step. It raises if another episode may have changed this one's results."""
        for file in self._workers.keys() - live.FUNCTIONS.keys():
            if not self._is_alone:
                self._check_globals(await self._call(file, "the episode", shared_globals.changed_global))
            await self._call(file, "the episode", shared_files.check_unshared, self.number)

    async def files_read(self) -> dict[str, str]:
        read: dict[str, str] = {}
        for file in self._workers:
            read |= await self._call(file, file, files_read if file in live.FUNCTIONS else observed_files.take_new)
        hashes = await asyncio.to_thread(usercode.hash_files, read) if read else {}
        # A file that has changed since it was opened is one that an episode works on, such as its database.
        return {path: content for path, content in hashes.items() if content != CHANGED}

    def _check_globals(self, changed: str) -> None:
        if changed:
            self._owner.note_change(changed)
            raise EnvironmentLost(f"an episode changed the global {changed}.")

    async def _call(self, file: str, label: str, function: Callable[..., Any], *arguments: Any) -> Any:
        worker = self._workers[file]
        try:
            return await worker.call(f"{label} failed", function, *arguments)
        except CallError as error:
            if worker.error and not isinstance(error, CallTimeout):
                raise EnvironmentLost(str(error)) from None
            raise Failed(str(error)) from None
