"""The worker's side of an environment that is a user's class. One worker holds the instances of many episodes."""

import copy
import inspect
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache, partial
from types import MethodType
from typing import Any

import msgspec

from evalmake.environments.observed_files import observe_existence_checks
from evalmake.errors import UserError, describe
from evalmake.models.tool_functions import arguments_type, result_of, run_tool, schema_of, unknown_tool
from evalmake.workers.loading import finished, load

Answer = tuple[str, bool, bool]
"""The fields of an `Observation`, as plain values."""

_NOT_TOOLS = ("state", "close")


def _with_own_class_attributes(kind: Any) -> Any:
    """A list, dict or set in the class body, such as `orders = []`, would otherwise be shared by all episodes."""
    shared = {
        name: value
        for name, value in inspect.getmembers_static(kind)
        if isinstance(value, list | dict | set) and not name.startswith("__")
    }
    if not shared:
        return kind
    return type(kind.__name__, (kind,), copy.deepcopy(shared) | {"__module__": kind.__module__})


class Instance:
    """One episode's object. It stays on a thread of its own, which SQLite's connections require."""

    def __init__(self, reference: str) -> None:
        self.thread = ThreadPoolExecutor(1)
        self._reference = reference
        self._object: Any = None
        self._is_async = False

    def start(self, row: bytes, arguments: bytes) -> bytes:
        """Values arrive as JSON, so that no two episodes share a list or a dict."""
        kind = _with_own_class_attributes(load(self._reference))
        self._is_async = bool(inspect.getmembers(kind, inspect.iscoroutinefunction))
        self._object = self._invoke(kind, json.loads(row), **json.loads(arguments))
        schemas = self._hook("__tools__")
        opening = {
            "tools": tool_schemas(self._reference) if schemas is None else schemas,
            "system": self._hook("__system__") or "",
            "brief": self._hook("__brief__") or "",
        }
        return msgspec.json.encode(opening)

    def call(self, name: str, arguments: str) -> Answer:
        types = _argument_types(self._reference)
        if hasattr(self._object, "__call_tool__"):
            text, is_error = result_of(
                lambda: self._invoke(self._object.__call_tool__, name, msgspec.json.decode(arguments, type=dict))
            )
        elif name in types:
            text, is_error = run_tool(partial(self._invoke, getattr(self._object, name)), types[name], arguments)
        else:
            text, is_error = unknown_tool(name), True
        return text, is_error, bool(self._hook("__done__"))

    def hear(self, text: str) -> Answer:
        answer = self._hook("__hear__", text)
        return str(answer or ""), False, bool(self._hook("__done__"))

    def state(self) -> bytes:
        state = self._hook("state")
        try:
            return msgspec.json.encode(state)
        except TypeError as error:
            raise UserError(f"it must return what JSON can hold. {describe(error)}") from None

    def close(self) -> None:
        self._hook("close")
        self._object = None

    def _hook(self, name: str, *arguments: str) -> Any:
        """The result of a method that the class need not have."""
        method = getattr(self._object, name, None)
        return None if method is None else self._invoke(method, *arguments)

    def _invoke(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """All code of a class with an async method runs on the event loop's thread, so that it too has one thread."""

        async def on_the_event_loop() -> Any:
            result = function(*arguments, **keywords)
            return await result if inspect.isawaitable(result) else result

        return finished(on_the_event_loop() if self._is_async else function(*arguments, **keywords))


_instances: dict[int, Instance] = {}


def run(reference: str, episode: int, method: str, *arguments: Any) -> Any:
    """Call a method of the episode's `Instance`. The first is `start`, and the last is `close`."""
    if method == "start":
        observe_existence_checks()
        _instances[episode] = Instance(reference)
    instance = _instances[episode]
    try:
        return instance.thread.submit(copy_context().run, getattr(instance, method), *arguments).result()
    finally:
        if method == "close":
            _instances.pop(episode).thread.shutdown(wait=False)


def check_class(reference: str, arguments: list[str]) -> None:
    """Find mistakes in the class without making an instance of it."""
    cls = load(reference)
    if not inspect.isclass(cls):
        raise UserError("it must be a class. For plain functions, use `functions:`.")
    try:
        inspect.signature(cls).bind({}, **dict.fromkeys(arguments))
    except TypeError as error:
        raise UserError(f"it is made with the row, as in `def __init__(self, row)`: {error}.") from None
    if not (tool_schemas(reference) or hasattr(cls, "__tools__") or hasattr(cls, "__hear__")):
        raise UserError("it has no tools. Give it a public method.")


@cache
def tool_schemas(reference: str) -> list[dict[str, Any]]:
    return [schema_of(name, method) for name, method in _tools(reference).items()]


@cache
def _argument_types(reference: str) -> dict[str, Any]:
    return {name: arguments_type(method) for name, method in _tools(reference).items()}


def _tools(reference: str) -> dict[str, Callable[..., Any]]:
    """The public methods, each bound so that its signature has no `self`."""
    cls = load(reference)
    if hasattr(cls, "__call_tool__"):
        return {}
    found: dict[str, Callable[..., Any]] = {}
    for name, method in inspect.getmembers(cls, inspect.isroutine):
        defined = inspect.getattr_static(cls, name)
        if name.startswith("_") or name in _NOT_TOOLS:
            continue
        found[name] = method if isinstance(defined, staticmethod | classmethod) else MethodType(method, cls)
    return found
