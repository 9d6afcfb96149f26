"""Python functions as tools. A call is a request like any other, so its result is stored and a rerun sees the same."""

import asyncio
import inspect
import json
from functools import cache
from typing import Any, get_type_hints

import msgspec
from msgspec.structs import replace

from evalmake import usercode
from evalmake.errors import UserError, describe
from evalmake.models.base import Failed, Model
from evalmake.records import Message, Reply, Request, ToolCall, words_of
from evalmake.secrets import redact, redacted

_SECONDS = 120
_NETWORKING = ("http", "urllib", "requests", "aiohttp", "openai")
_MOST_CHARACTERS = 100_000


@cache
def _arguments(reference: str) -> Any:
    """A record with the function's parameters."""
    hints = get_type_hints(usercode.load(reference), include_extras=True)
    fields = [
        (name, hints.get(name, Any), msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default)
        for name, parameter in usercode.parameters(reference).items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)


@cache
def schema(reference: str) -> dict[str, Any]:
    """From the function's name, docstring and type hints."""
    try:
        definitions = msgspec.json.schema(_arguments(reference))["$defs"]
    except (TypeError, NameError) as error:
        raise UserError(f"{reference} needs parameters that JSON can spell: {error}") from None
    parameters = definitions.pop("Arguments") | ({"$defs": definitions} if definitions else {})
    del parameters["title"]
    described = {"name": reference.rpartition(":")[2], "description": inspect.getdoc(usercode.load(reference)) or ""}
    return {"type": "function", "function": described | {"parameters": parameters}}


def calling_message(reply: Reply) -> Message:
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}} | c.sealed
        for c in reply.tool_calls
    ]
    return {"role": "assistant", "content": reply.text or None, "tool_calls": calls} | reply.sealed


def spelt_out(message: Message) -> str:
    """Its words, then a line for each call that it makes."""
    calls = ("{name}({arguments})".format(**call["function"]) for call in message.get("tool_calls") or ())
    return "\n".join(filter(None, [words_of(message), *calls]))


def call_request(call: ToolCall, functions: list[str], request: Request) -> Request:
    reference = next((function for function in functions if function.rpartition(":")[2] == call.name), "")
    origin = replace(request.origin, function=reference)
    return replace(request, call=call, call_version=reference and usercode.version(reference), origin=origin)


def running_calls(model: Model) -> Model:
    """Answers requests that are calls, and passes on the rest."""

    threads = asyncio.Semaphore(usercode.THREADS)

    async def ask(request: Request) -> Reply:
        if not request.call:
            return await model(request)
        try:
            async with threads, asyncio.timeout(_SECONDS):
                return Reply(text=(await _run(request.call, request.origin.function))[:_MOST_CHARACTERS])
        except TimeoutError:
            raise Failed(f"the tool {request.call.name} did not return within {_SECONDS} s") from None

    return ask


async def _run(call: ToolCall, reference: str) -> str:
    """What goes wrong is told to the model, which may try again. A broken network is not the model's doing."""
    if not reference:
        return f"Error: there is no tool named {call.name}."
    try:
        arguments = msgspec.json.decode(call.arguments, type=_arguments(reference), strict=False)
        result = await usercode.call(reference, msgspec.structs.asdict(arguments))
    except (Exception, SystemExit) as error:
        words = redact(describe(error))
        about_a_file = isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError)
        if (isinstance(error, OSError) and not about_a_file) or type(error).__module__.startswith(_NETWORKING):
            raise Failed(f"the tool {call.name} failed: {words}") from None
        return f"Error: {words}"
    return redacted(result if isinstance(result, str) else json.dumps(result, default=str, ensure_ascii=False))
