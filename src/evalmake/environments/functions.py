"""A dataset's `functions` as an environment. It has no state of its own."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any

from evalmake import usercode
from evalmake.config.task import Task
from evalmake.environments.base import Environment, EnvironmentKind, Observation, OpenEnvironment, Opening, Row
from evalmake.environments.workers import EpisodeCalls, EpisodeWorkers
from evalmake.models import tools
from evalmake.models.tool_functions import call_tool, unknown_tool
from evalmake.records import ToolCall


class Functions(EnvironmentKind, frozen=True, kw_only=True):
    functions: list[str]

    def version(self) -> str:
        return " ".join(map(usercode.version, self.functions))

    @asynccontextmanager
    async def serve(self, task: Task) -> AsyncIterator[OpenEnvironment]:
        with closing(EpisodeWorkers(task.function_timeout)) as workers:
            yield partial(self._open, tools.schemas(task), workers)

    @asynccontextmanager
    async def _open(
        self, schemas: list[dict[str, Any]], workers: EpisodeWorkers, row: Row
    ) -> AsyncIterator[Environment]:
        async with workers.open() as calls:
            yield _Functions(self.functions, schemas, calls)


class _Functions(Environment):
    def __init__(self, references: list[str], schemas: list[dict[str, Any]], calls: EpisodeCalls) -> None:
        self._schemas = schemas
        self._calls = calls
        self._references = {usercode.name_of(reference): reference for reference in reversed(references)}

    async def start(self) -> Opening:
        return Opening(tools=self._schemas)

    async def call(self, call: ToolCall) -> Observation:
        reference = self._references.get(call.name)
        if not reference:
            return Observation(unknown_tool(call.name), is_error=True)
        file = usercode.file_of(reference)
        return Observation(*await self._calls.call(file, f"the tool {call.name}", call_tool, reference, call.arguments))

    async def state(self) -> None:
        await self._calls.check_unaffected()

    async def files_read(self) -> dict[str, str]:
        return await self._calls.files_read()
