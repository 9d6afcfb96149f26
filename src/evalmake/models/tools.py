"""Python functions as tools. A call is a request like any other, so its result is stored and a rerun sees the same."""

from functools import cache
from typing import Any

from msgspec.structs import replace

from evalmake import usercode
from evalmake.config.task import Task
from evalmake.models.base import Failed, Model
from evalmake.models.tool_functions import call_tool, tool_schema
from evalmake.records import Message, Reply, Request, ToolCall, words_of
from evalmake.secrets import redact, redacted
from evalmake.workers.async_client import AsyncWorker
from evalmake.workers.client import Worker
from evalmake.workers.messages import CallError

_THREADS = 32
_MAX_RESULT_CHARACTERS = 100_000
_TIMEOUT_OPTION = "the dataset's `function_timeout`"


def schemas(task: Task) -> list[dict[str, Any]]:
    """The schemas of the task's functions, in the format of OpenAI's chat API."""
    return _schemas(tuple(task.functions), task.function_timeout)


@cache
def _schemas(references: tuple[str, ...], timeout: float) -> list[dict[str, Any]]:
    found = {}
    for file in dict.fromkeys(map(usercode.file_of, references)):
        with Worker(file, timeout, _TIMEOUT_OPTION) as worker:
            for reference in references:
                if usercode.file_of(reference) == file:
                    found[reference] = worker.call(reference, tool_schema, reference)
    return [found[reference] for reference in references]


def calling_message(reply: Reply) -> Message:
    """The assistant message that holds a reply's tool calls."""
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}} | call.sealed
        for call in reply.tool_calls
    ]
    return {"role": "assistant", "content": reply.text or None, "tool_calls": calls} | reply.sealed


def spelt_out(message: Message) -> str:
    """A message as plain text: its content, then a line for each tool call."""
    calls = ("{name}({arguments})".format(**call["function"]) for call in message.get("tool_calls") or ())
    return "\n".join(filter(None, [words_of(message), *calls]))


def call_request(call: ToolCall, task: Task, request: Request) -> Request:
    reference = next((function for function in task.functions if usercode.name_of(function) == call.name), "")
    origin = replace(request.origin, function=reference, timeout=task.function_timeout)
    return replace(request, call=call, call_version=reference and usercode.version(reference), origin=origin)


def running_calls(model: Model) -> Model:
    """Answers requests that are calls, and passes on the rest."""
    workers: dict[tuple[str, str, str], AsyncWorker] = {}

    def worker_for(request: Request) -> AsyncWorker:
        origin = request.origin
        file = usercode.file_of(origin.function)
        # A file edited during the run gets a new worker, so that no result is stored under the wrong version.
        key = (origin.dataset, file, request.call_version)
        if key not in workers or workers[key].error:
            workers[key] = AsyncWorker(file, origin.timeout, _TIMEOUT_OPTION, _THREADS)
        return workers[key]

    async def ask(request: Request) -> Reply:
        call = request.call
        reference = request.origin.function
        if not call:
            return await model(request)
        if not reference:
            return Reply(text=f"Error: there is no tool named {call.name}.")
        try:
            label = f"the tool {call.name} failed"
            text, is_error = await worker_for(request).call(label, call_tool, reference, call.arguments)
        except CallError as error:
            raise Failed(str(error)) from None
        # This text goes to the model's server, and the model may try again after an error.
        text = f"Error: {redact(text)}" if is_error else redacted(text)
        return Reply(text=text[:_MAX_RESULT_CHARACTERS])

    return ask
