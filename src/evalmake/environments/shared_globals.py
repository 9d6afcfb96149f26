"""Notices when an episode changes a global variable, which other episodes could see. This runs in a worker."""

import hashlib
import itertools
import pickle
import queue
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import CellType, FunctionType, GeneratorType, ModuleType
from typing import Any

from evalmake.workers import audit

_MAX_GLOBAL_BYTES = 16 << 20
"""A larger variable is taken for constant data, such as an index. Comparing it would take too long."""
_QUICK_SECONDS = 0.001
"""Globals that are compared this quickly are compared after each step, and others at the end of each episode."""
_DATA_PACKAGES = frozenset(
    {"builtins", "_io", "argparse", "array", "collections", "datetime", "decimal", "fractions", "itertools", "types"}
    | {"networkx", "numpy", "pandas"}
)
"""The objects of these packages hold data. Those of any other library, such as a lock or a client, are ignored."""

_lock = threading.Lock()


def run_watched(function: Callable[..., Any], *arguments: Any) -> tuple[Any, str]:
    """Take one step of an episode. Returns its result, and the name of a global that has changed, if one has."""
    with _lock:
        watcher = _globals()
    result = function(*arguments)
    return result, watcher.changed_name(only_if_quick=True)


def changed_global() -> str:
    return _globals().changed_name(only_if_quick=False)


class _TooLarge(Exception):
    pass


class _StateHasher(pickle.Pickler):
    """Hashes plain data and the user's own objects, by pickling them into the hash."""

    def __init__(self) -> None:
        self.hash = hashlib.blake2b()
        self._size = 0
        super().__init__(self, pickle.HIGHEST_PROTOCOL)

    def write(self, data: Any) -> None:
        self._size += memoryview(data).nbytes
        if self._size > _MAX_GLOBAL_BYTES:
            raise _TooLarge
        self.hash.update(data)

    def reducer_override(self, value: Any) -> Any:
        """Returns a stand-in whose state is what is to be hashed. It is never unpickled."""
        if value is list:
            return NotImplemented
        return list, (), _state_of(value)


def _state_of(value: Any) -> Any:
    """The parts of an object that an episode could change. None for an object that is ignored."""
    if isinstance(value, type):
        attributes = vars(value).items() if _is_users(sys.modules.get(value.__module__)) else ()
        return [item for name, item in attributes if not name.endswith("_")]
    if isinstance(value, FunctionType):
        if not _is_users(sys.modules.get(value.__module__)):
            return None
        return value.__defaults__, value.__kwdefaults__, value.__closure__, vars(value)
    if isinstance(value, CellType):
        with suppress(ValueError):  # The variable has no value yet.
            return [value.cell_contents]
    if isinstance(value, GeneratorType):
        frame = value.gi_frame
        return (frame.f_lasti, dict(frame.f_locals), value.gi_yieldfrom) if frame else None
    if isinstance(value, itertools.count):
        return repr(value)
    if isinstance(value, queue.Queue):
        return value.queue
    if type(value).__module__ == "sqlite3" and hasattr(type(value), "total_changes"):
        return _database_changes(value)
    if type(value).__module__.partition(".")[0] in _DATA_PACKAGES or _is_users(sys.modules.get(type(value).__module__)):
        try:
            _, *parts = value.__reduce_ex__(4)
        except Exception:
            return None  # Modules and open files cannot be pickled.
        return [*parts[:2], *(list(items or ()) for items in parts[2:4])]
    return None


def _database_changes(connection: Any) -> int | None:
    try:
        return int(connection.total_changes) or None
    except Exception:
        return None  # It is closed.


def _hash_of(value: Any) -> bytes:
    """Empty if the value is too large."""
    hasher = _StateHasher()
    is_plain = value is None or isinstance(value, str | bytes | int | float | list | dict | set | tuple)
    try:
        # An ignored object hashes like None, so that a client may be made at its first use.
        hasher.dump(value if is_plain else _state_of(value))
    except (_TooLarge, RecursionError):
        return b""
    except RuntimeError:
        return b"changing"  # Another thread is adding to it.
    return hasher.hash.digest()


def _is_users(module: ModuleType | None) -> bool:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return isinstance(file, str) and not audit.is_library_file(file)


class _Globals:
    """The global variables of the user's modules, as they were when each had been imported."""

    def __init__(self) -> None:
        self._hashes: dict[ModuleType, dict[str, bytes]] = {}
        self._modules_seen = 0
        self._changed = ""
        self._seconds = 0.0
        self._add_new_modules()

    def _add_new_modules(self) -> None:
        modules = list(sys.modules.values())
        if len(modules) == self._modules_seen:
            return
        self._modules_seen = len(modules)
        for module in filter(_is_users, modules):
            if getattr(module.__spec__, "_initializing", False):
                self._modules_seen = 0  # Another thread is importing it, so look again next time.
            elif module not in self._hashes:
                self._hashes[module] = {name: _hash_of(value) for name, value in _variables(module)}

    def changed_name(self, only_if_quick: bool) -> str:
        """Once a variable has changed, no later episode can be trusted in this worker."""
        with _lock:
            if not self._changed and not (only_if_quick and self._seconds > _QUICK_SECONDS):
                began = time.thread_time()
                self._changed = self._compare()
                self._seconds = time.thread_time() - began
                self._add_new_modules()
        return self._changed

    def _compare(self) -> str:
        unset = _hash_of(None)
        for module, hashes in self._hashes.items():
            for name, value in _variables(module):
                before = hashes.get(name, unset)
                if before and _hash_of(value) != before:
                    return f"`{name}` in {module.__file__}"
        return ""


def _variables(module: ModuleType) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in list(vars(module).items()) if not name.startswith("__")]


@cache
def _globals() -> _Globals:
    return _Globals()
