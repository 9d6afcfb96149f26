"""A user's own class as an environment. Its instances live in a worker process (`environments/instances.py`)."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from evalmake import usercode
from evalmake.config.functions import existing_function
from evalmake.config.task import Task
from evalmake.environments import instances
from evalmake.environments.base import (
    Environment,
    EnvironmentKind,
    EnvironmentLost,
    Observation,
    OpenEnvironment,
    Opening,
    Row,
)
from evalmake.environments.workers import EpisodeCalls, EpisodeWorkers
from evalmake.models.base import Failed
from evalmake.models.tools import TIMEOUT_OPTION
from evalmake.records import ToolCall
from evalmake.workers.client import Worker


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
        with closing(EpisodeWorkers(task.function_timeout)) as workers:
            yield partial(self._open, workers)

    @asynccontextmanager
    async def _open(self, workers: EpisodeWorkers, row: Row) -> AsyncIterator[Environment]:
        async with workers.open() as calls:
            instance = _RemoteInstance(self, calls, msgspec.json.encode(row))
            try:
                yield instance
            except Exception:
                with suppress(Failed):
                    await instance.close()
                raise


@cache
def _check_class(reference: str, arguments: tuple[str, ...], timeout: float, version: str) -> None:
    with Worker(usercode.file_of(reference), timeout, TIMEOUT_OPTION) as worker:
        worker.call(f"the environment {usercode.name_of(reference)}", instances.check_class, reference, list(arguments))


class _RemoteInstance(Environment):
    def __init__(self, kind: Python, calls: EpisodeCalls, row: bytes) -> None:
        self._kind = kind
        self._name = usercode.name_of(kind.reference)
        self._calls = calls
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
        state = await self._run(f"{self._name}.state()", "state")
        await self.close()  # It may write a shared file too. It also removes temporary files, which are no inputs.
        await self._calls.check_unaffected()
        return msgspec.json.decode(state)

    async def files_read(self) -> dict[str, str]:
        return await self._calls.files_read()

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        with suppress(EnvironmentLost):  # The object has gone with its worker.
            await self._run(f"{self._name}.close()", "close")

    async def _run(self, label: str, method: str, *arguments: Any) -> Any:
        reference = self._kind.reference
        file = usercode.file_of(reference)
        return await self._calls.call(file, label, instances.run, reference, self._calls.number, method, *arguments)


ENVIRONMENT = Python
