"""Importing a user's file, and calling what it defines. This runs in a worker."""

import importlib.util
import os
import sys
import threading
from collections.abc import Awaitable, Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from evalmake.errors import UserError, describe, suggest
from evalmake.workers import live

if TYPE_CHECKING:
    import asyncio

_starting_loop = threading.Lock()


def import_file(file: str) -> None:
    """A worker's first call."""
    _names_in(file)


def load(reference: str) -> Callable[..., Any]:
    """The function or class that `file.py:name` names."""
    file, _, name = reference.rpartition(":")
    names = _names_in(file)
    if not callable(function := names.get(name)):
        raise UserError(f"{file} has no function '{name}'. {suggest(name, [n for n in names if callable(names[n])])}")
    return function  # type: ignore[no-any-return]


def check_defined(reference: str) -> None:
    load(reference)


def _names_in(file: str) -> dict[str, Any]:
    return live.FUNCTIONS.get(file) or _import(file)


@cache
def _import(file: str) -> dict[str, Any]:
    folder, name = os.path.split(file)
    spec = importlib.util.spec_from_file_location(f"evalmake_user_{name.removesuffix('.py')}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise UserError(describe(error)) from error
    return vars(module)


def finished(result: Any) -> Any:
    """A function's result, awaited if the function is async. All calls share one event loop, as clients expect."""
    if not isinstance(result, Awaitable):
        return result
    import asyncio  # Most functions are not async, and a worker starts twice as fast without it.

    with _starting_loop:
        loop = _event_loop()
    value, exited = asyncio.run_coroutine_threadsafe(_catching_exit(result), loop).result()
    if exited:
        raise exited
    return value


async def _catching_exit(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    """SystemExit and KeyboardInterrupt are returned, since raising them would stop the loop and hang every caller."""
    try:
        return await awaitable, None
    except (SystemExit, KeyboardInterrupt) as error:
        return None, error


@cache
def _event_loop() -> "asyncio.AbstractEventLoop":
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
