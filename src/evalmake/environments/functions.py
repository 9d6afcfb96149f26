"""A dataset's `functions` as an environment. It has no state of its own, and all episodes share the functions."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, nullcontext

from evalmake import usercode
from evalmake.config.task import Task
from evalmake.environments.base import Environment, EnvironmentKind, Observation, OpenEnvironment, Opening
from evalmake.models import tools
from evalmake.models.base import Failed
from evalmake.models.tool_functions import call_tool, unknown_tool
from evalmake.records import ToolCall
from evalmake.workers.async_client import AsyncWorker
from evalmake.workers.messages import CallError


class Functions(EnvironmentKind, frozen=True, kw_only=True):
    functions: list[str]

    def version(self) -> str:
        return " ".join(map(usercode.version, self.functions))

    @asynccontextmanager
    async def serve(self, task: Task) -> AsyncIterator[OpenEnvironment]:
        with closing(_SharedFunctions(task)) as environment:
            yield lambda row: nullcontext(environment)


class _SharedFunctions(Environment):
    def __init__(self, task: Task) -> None:
        self._task = task
        self._references = {usercode.name_of(reference): reference for reference in reversed(task.functions)}
        self._workers: dict[str, AsyncWorker] = {}

    async def start(self) -> Opening:
        return Opening(tools=tools.schemas(self._task))

    async def call(self, call: ToolCall) -> Observation:
        reference = self._references.get(call.name)
        if not reference:
            return Observation(unknown_tool(call.name), is_error=True)
        worker = self._worker(usercode.file_of(reference))
        try:
            text, is_error = await worker.call(f"the tool {call.name} failed", call_tool, reference, call.arguments)
        except CallError as error:
            raise Failed(str(error)) from None
        return Observation(text, is_error)

    def _worker(self, file: str) -> AsyncWorker:
        if file not in self._workers or self._workers[file].error:
            self._workers[file] = AsyncWorker(file, self._task.function_timeout, tools.TIMEOUT_OPTION, tools.THREADS)
        return self._workers[file]

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
