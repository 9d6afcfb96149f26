"""The worker's side of a user's tool function."""

import inspect
import json
from collections.abc import Callable
from functools import cache
from typing import Any, get_type_hints

import msgspec

from evalmake.errors import UserError, describe
from evalmake.workers.loading import finished, load

_NETWORKING = ("http", "urllib", "requests", "aiohttp", "openai")


@cache
def _arguments(reference: str) -> Any:
    return arguments_type(load(reference))


def arguments_type(function: Callable[..., Any]) -> Any:
    """A record with the function's parameters."""
    hints = get_type_hints(function, include_extras=True)
    fields = [
        (name, hints.get(name, Any), msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)


def tool_schema(reference: str) -> dict[str, Any]:
    return schema_of(reference.rpartition(":")[2], load(reference))


def schema_of(name: str, function: Callable[..., Any]) -> dict[str, Any]:
    """From the function's name, docstring and type hints."""
    try:
        definitions = msgspec.json.schema(arguments_type(function))["$defs"]
    except (TypeError, NameError) as error:
        raise UserError(f"{name}() needs parameters whose types JSON can express: {error}") from None
    parameters = definitions.pop("Arguments")
    if definitions:
        parameters["$defs"] = definitions
    del parameters["title"]
    described = {"name": name, "description": inspect.getdoc(function) or ""}
    return {"type": "function", "function": described | {"parameters": parameters}}


def call_tool(reference: str, arguments: str) -> tuple[str, bool]:
    return run_tool(load(reference), _arguments(reference), arguments)


def run_tool(function: Callable[..., Any], record: Any, arguments: str) -> tuple[str, bool]:
    """`record` is the function's `arguments_type`."""

    def call() -> Any:
        parsed = msgspec.json.decode(arguments, type=record, strict=False)
        return function(**msgspec.structs.asdict(parsed))

    return result_of(call)


def unknown_tool(name: str) -> str:
    return f"there is no tool named {name}."


def result_of(call: Callable[[], Any]) -> tuple[str, bool]:
    """The text for the model, and whether it is an error. A network error is not the model's fault, so it is raised."""
    try:
        result = finished(call())
        if inspect.isgenerator(result):
            result = list(result)
    except (Exception, SystemExit) as error:
        about_a_file = isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError)
        is_refusal = isinstance(error, PermissionError) and error.errno is None  # The tool raised it, not the system.
        is_system_error = isinstance(error, OSError) and not about_a_file and not is_refusal
        if is_system_error or type(error).__module__.startswith(_NETWORKING):
            raise
        return describe(error), True
    text = result if isinstance(result, str) else json.dumps(result, default=str, ensure_ascii=False)
    # As a plain str: a subclass, such as an enum's member, would need the user's file to be unpickled.
    return text.encode(errors="replace").decode(), False
