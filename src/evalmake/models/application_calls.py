"""What an application under test is given, and how its result becomes a reply. A worker imports this."""

import inspect
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import date
from typing import Any

import msgspec

from evalmake.data.values import Row, cleaned
from evalmake.errors import describe
from evalmake.models.protocol import CostlyFailure, Failed, Passing, RateLimitError, Stop
from evalmake.records import Reply, Request, words_of
from evalmake.workers.audit import take_new_accesses
from evalmake.workers.loading import finished, load

INPUTS = ("prompt", "messages", "row", "params")

Parameters = dict[str, bool]
"""A function's parameters, and whether each is required. `**kwargs` is listed as `ANY_KEYWORD`."""
ANY_KEYWORD = "**"

Called = tuple[Reply | Exception, dict[str, str]]
"""The reply or one of our own errors, since the user's cannot be unpickled outside the worker. Then the files that the
worker has newly read or written."""

_NETWORK_ERRORS = ("ConnectionError", "APIConnectionError", "ClientConnectionError", "TransportError", "TimeoutError")
"""Names of classes in Python itself, requests, OpenAI's and Anthropic's SDKs, aiohttp and httpx."""

_PLAIN_TYPES: list[tuple[type, Callable[[Any], object]]] = [
    (str, str),
    (float, float),
    (int, int),
    (Mapping, dict),
    (Collection, list),
    (Iterator, list),
]


class RowWithoutTarget(dict[str, Any]):
    """A row whose target columns can be read by name, but are not listed. So `json.dumps(row)` reveals no answer."""

    def __init__(self, columns: Row, target_columns: Row) -> None:
        super().__init__(columns)
        self._target_columns = target_columns

    def __missing__(self, name: str) -> Any:
        return self._target_columns[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self._target_columns

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def inputs_of(request: Request) -> dict[str, Any]:
    """The value of each of `INPUTS`. The prompt holds every message, so that a system prompt is never lost."""
    return {
        "prompt": "\n\n".join(map(words_of, request.messages)),
        "messages": request.messages,
        "row": RowWithoutTarget(request.row, request.target_columns),
        "params": request.params,
    }


def load_parameters(reference: str) -> Parameters:
    parameters = {}
    for name, parameter in inspect.signature(load(reference)).parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            parameters[ANY_KEYWORD] = False
        elif parameter.kind != parameter.VAR_POSITIONAL:
            parameters[name] = parameter.default is parameter.empty
    return parameters


def arguments_for(parameters: Parameters, request: Request) -> dict[str, Any]:
    """The inputs and request parameters that the function names. `**kwargs` gets all of them except the row."""
    available = request.params | inputs_of(request)
    if ANY_KEYWORD in parameters:
        return {name: value for name, value in available.items() if name != "row" or name in parameters}
    return {name: value for name, value in available.items() if name in parameters}


def call_application(reference: str, arguments: dict[str, Any]) -> Called:
    result: Reply | Exception
    try:
        result = _reply_from(finished(load(reference)(**arguments)))
    except (Exception, SystemExit) as error:
        result = _failure_from(error)
    return result, take_new_accesses()


def _reply_from(result: object) -> Reply:
    """A function returns text, or a dict with `response`, whose other keys are metadata."""
    fields = dict(result) if isinstance(result, Mapping) else {"response": result}
    response = fields.pop("response", None)
    if not isinstance(response, str):
        raise Failed(f"it returned {result!r:.100}. Return text, or a dict whose `response` is text.")
    return Reply(text=response.encode(errors="replace").decode(), metadata=as_stored(fields) if fields else {})


def as_stored(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """In JSON's types, so that scorers see the same values whether a reply is new or comes from the store."""
    try:
        return msgspec.json.decode(msgspec.json.encode(cleaned(metadata), enc_hook=_plain), type=dict[str, Any])
    except (TypeError, ValueError, RecursionError) as error:
        raise Failed(f"its metadata cannot be stored as JSON: {describe(error)}") from None


def _plain(value: Any) -> Any:
    """An object, such as a retrieved document, becomes its public attributes. Its default text would be an address."""
    if hasattr(value, "model_dump"):  # Pydantic's models.
        return cleaned(value.model_dump())
    if hasattr(value, "columns") and hasattr(value, "to_dict"):  # A data frame.
        return cleaned(value.to_dict("records"))
    if hasattr(value, "tolist"):
        return cleaned(value)
    for kind, convert in _PLAIN_TYPES:
        if isinstance(value, kind):
            return cleaned(convert(value))
    if isinstance(value, date | os.PathLike | BaseException):
        return str(value)
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    attributes = {name: getattr(value, name, None) for name in names if not name.startswith("_")}
    if attributes and not callable(value):
        return cleaned(attributes)
    if inspect.getattr_static(type(value), "__str__") is vars(object)["__str__"]:
        raise TypeError(f"a {type(value).__name__} has no public attributes. Return its text or a dict in its place.")
    return str(value)


def _failure_from(error: BaseException) -> Exception:
    """What an exception from the user's function means for the request."""
    import traceback

    message = describe(error).encode(errors="replace").decode()
    failure: Exception
    if isinstance(error, Stop):
        failure = Stop(message)
    elif isinstance(error, Passing):
        failure = Passing(str(error), error.wait)
    elif isinstance(error, Failed):
        failure = Failed(str(error))
    elif getattr(error, "status_code", None) == 429 and "quota" not in message:
        failure = RateLimitError(message)
    elif any(kind.__name__ in _NETWORK_ERRORS for kind in type(error).__mro__):
        failure = Passing(message)
    else:
        failure = CostlyFailure(message)  # Most likely a bug, which more tries would only repeat.
    failure.add_note("".join(traceback.format_exception(error)))
    return failure
