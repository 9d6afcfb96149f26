"""A user's own class as an environment. Its instances live in a worker process (`environments/instances.py`)."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from evalmake import usercode
from evalmake.config.functions import existing_function
from evalmake.config.task import Task
from evalmake.environments import instances, observed_files
from evalmake.environments.base import (
    Environment,
    EnvironmentKind,
    EnvironmentLost,
    Observation,
    OpenEnvironment,
    Opening,
    Row,
)
from evalmake.models.base import Failed
from evalmake.models.tools import THREADS, TIMEOUT_OPTION
from evalmake.records import ToolCall
from evalmake.workers.async_client import AsyncWorker
from evalmake.workers.audit import CHANGED
from evalmake.workers.client import Worker
from evalmake.workers.messages import CallError, CallTimeout

_MAX_PRIVATE_WORKERS = 8


class Python(EnvironmentKind, frozen=True, kw_only=True):
    """Your own class; `environment: file.py:Class` is short for it. It is made with the row, anew for each episode. Its
    public methods, other than `state` and `close`, are the tools."""

    reference: str = msgspec.field(name="class")
    """As `file.py:Class`, relative to the config file."""
    arguments: dict[str, Any] = {}
    """Values that the class takes by name, after the row."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        return replace(self, reference=existing_function(self.reference, folder, where))

    def version(self) -> str:
        return usercode.version(self.reference)

    def check_setup(self, task: Task) -> None:
        _check_class(self.reference, tuple(self.arguments), task.function_timeout, self.version())

    @asynccontextmanager
    async def serve(self, task: Task) -> AsyncIterator[OpenEnvironment]:
        with closing(_Workers(self, task.function_timeout)) as workers:
            yield workers.open


@cache
def _check_class(reference: str, arguments: tuple[str, ...], timeout: float, version: str) -> None:
    with Worker(usercode.file_of(reference), timeout, TIMEOUT_OPTION) as worker:
        worker.call(f"the environment {usercode.name_of(reference)}", instances.check_class, reference, list(arguments))


class _Workers:
    """Episodes share one worker. If it dies, each of them is tried again in a worker of its own."""

    def __init__(self, kind: Python, timeout: float) -> None:
        self._kind = kind
        self._timeout = timeout
        self._shared: AsyncWorker | None = None
        self._numbers = count()
        self._suspect_rows: set[bytes] = set()
        self._private_workers = asyncio.Semaphore(_MAX_PRIVATE_WORKERS)

    @asynccontextmanager
    async def open(self, row: Row) -> AsyncIterator[Environment]:
        encoded = msgspec.json.encode(row)
        async with AsyncExitStack() as stack:
            if encoded in self._suspect_rows:
                await stack.enter_async_context(self._private_workers)
                worker = stack.enter_context(closing(self._new_worker()))
            else:
                worker = self._shared_worker()
            instance = _RemoteInstance(self._kind, worker, next(self._numbers), encoded)
            try:
                yield instance
            except Exception as error:
                if isinstance(error, EnvironmentLost):
                    self._suspect_rows.add(encoded)
                with suppress(Failed):
                    await instance.close()
                raise
            await instance.close()

    def _shared_worker(self) -> AsyncWorker:
        if not self._shared or self._shared.error:
            self._shared = self._new_worker()
        return self._shared

    def _new_worker(self) -> AsyncWorker:
        return AsyncWorker(usercode.file_of(self._kind.reference), self._timeout, TIMEOUT_OPTION, THREADS)

    def close(self) -> None:
        if self._shared:
            self._shared.close()


class _RemoteInstance(Environment):
    def __init__(self, kind: Python, worker: AsyncWorker, number: int, row: bytes) -> None:
        self._kind = kind
        self._name = usercode.name_of(kind.reference)
        self._worker = worker
        self._number = number
        self._row = row
        self._closed = False

    async def start(self) -> Opening:
        opening = await self._run(f"{self._name}(row)", "start", self._row, msgspec.json.encode(self._kind.arguments))
        try:
            return msgspec.json.decode(opening, type=Opening)
        except msgspec.ValidationError as error:
            raise Failed(f"{self._name} gave tools, a system prompt or a brief of the wrong type: {error}") from None

    async def call(self, call: ToolCall) -> Observation:
        return Observation(*await self._run(f"the tool {call.name}", "call", call.name, call.arguments))

    async def hear(self, text: str) -> Observation:
        return Observation(*await self._run(f"{self._name}.__hear__()", "hear", text))

    async def state(self) -> Any:
        return msgspec.json.decode(await self._run(f"{self._name}.state()", "state"))

    async def files_read(self) -> dict[str, str]:
        await self.close()  # This removes its temporary files, which do not count.
        read = await self._in_worker(self._name, observed_files.take_new)
        hashes = await asyncio.to_thread(usercode.hash_files, read) if read else {}
        # A file that has changed since it was opened is one that an episode works on, such as its database.
        return {path: content for path, content in hashes.items() if content != CHANGED}

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        with suppress(EnvironmentLost):  # The object has gone with its worker.
            await self._run(f"{self._name}.close()", "close")

    async def _run(self, label: str, method: str, *arguments: Any) -> Any:
        return await self._in_worker(label, instances.run, self._kind.reference, self._number, method, *arguments)

    async def _in_worker(self, label: str, function: Any, *arguments: Any) -> Any:
        try:
            return await self._worker.call(f"{label} failed", function, *arguments)
        except CallError as error:
            if self._worker.error and not isinstance(error, CallTimeout):
                raise EnvironmentLost(str(error)) from None
            raise Failed(str(error)) from None


ENVIRONMENT = Python
