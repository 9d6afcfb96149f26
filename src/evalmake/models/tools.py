"""The schemas of a dataset's functions, and tool calls as messages."""

from functools import cache
from typing import Any

from evalmake import usercode
from evalmake.config.task import Task
from evalmake.models.base import Failed, Model
from evalmake.models.tool_functions import tool_schema
from evalmake.records import Message, Reply, Request, words_of
from evalmake.workers.client import Worker

THREADS = 32
"""How many tools a worker runs at once."""
TIMEOUT_OPTION = "the dataset's `function_timeout`"


def schemas(task: Task) -> list[dict[str, Any]]:
    """The schemas of the task's functions, in the format of OpenAI's chat API."""
    versions = tuple(map(usercode.version, task.functions))
    return _schemas(tuple(task.functions), task.function_timeout, versions)


@cache
def _schemas(references: tuple[str, ...], timeout: float, versions: tuple[str, ...]) -> list[dict[str, Any]]:
    """`versions` is only for the cache: a notebook may run again after an edit, in the same process."""
    found = {}
    for file in dict.fromkeys(map(usercode.file_of, references)):
        with Worker(file, timeout, TIMEOUT_OPTION) as worker:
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


def keeping_steps(model: Model) -> Model:
    """Answers a request that stores an episode's step with that step, so that it is stored like a reply."""

    async def ask(request: Request) -> Reply:
        if not request.call:
            return await model(request)
        if not request.origin.step:
            raise Failed("this step is not stored")
        return Reply(step=request.origin.step)

    return ask
