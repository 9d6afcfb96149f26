"""A version of a function in memory: a hash of its code, and of all that it reaches through its variables.

The user's own functions, classes and modules count by their code. A library's count by their names. Any other object
counts by what pickle would save of it, and by its type alone if that is nothing, as for a lock or a socket.
"""

import copyreg
import hashlib
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from evalmake.notebook.bookkeeping import PLAIN_TYPES, Uses, instructions_of, uses_in
from evalmake.workers.audit import is_library_file

_MAX_DEPTH = 100
_SIMPLE_TYPES = (type(None), bool, int, float, complex, str)
_CLASS_INTERNALS = ("__module__", "__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "__annotations__")


def version_of(function: object) -> str:
    """What the code only adds to and never reads, such as a log of its calls, is left out."""
    hasher = _Hasher(set())
    version = hasher.hash(function)
    if unread := hasher.uses.unread_attributes():  # These are known only when all code has been seen.
        version = _Hasher(unread).hash(function)
    return version.hex()[:32]


class _Hasher:
    def __init__(self, ignored_attributes: set[str]) -> None:
        self.uses = Uses()
        self._ignored_attributes = ignored_attributes
        self._known: dict[int, tuple[object, bytes]] = {}
        """By id, the hash of each object that was seen. Holding the object keeps its id from being used again."""
        self._depth = 0

    def hash(self, value: Any) -> bytes:
        if type(value) in _SIMPLE_TYPES:
            return _sha256(repr(value).encode())
        if type(value) in (bytes, bytearray, memoryview):
            return _sha256(value)
        if id(value) in self._known:
            return self._known[id(value)][1]
        of_type = _sha256(_name_of(type(value)).encode())
        if self._depth > _MAX_DEPTH:
            return of_type
        self._known[id(value)] = (value, of_type + bytes([self._depth]))  # What a cycle back to it finds.
        self._depth += 1
        hashes = [self.hash(part) for part in self._parts_to_hash(value)]
        self._depth -= 1
        if isinstance(value, set | frozenset):
            hashes.sort()
        self._known[id(value)] = (value, _sha256(b"".join([of_type, *hashes])))
        return self._known[id(value)][1]

    def _parts_to_hash(self, value: Any) -> Iterable[Any]:
        if isinstance(value, FunctionType):
            if is_library_file(value.__code__.co_filename) or value.__code__.co_filename.startswith("<frozen"):
                # It may be a decorator's wrapper, with the user's function in its closure.
                return [_name_of(value), _closure(value)]
            uses = uses_in(value.__code__)
            self.uses.update(uses)
            return _function_parts(value, uses)
        parts = list(_parts_of(value))
        if self._ignored_attributes and _is_users(sys.modules.get(type(value).__module__)):
            return [self._without_ignored(part) if type(part) is dict else part for part in parts]
        return parts

    def _without_ignored(self, attributes: dict[str, Any]) -> dict[str, Any] | None:
        """None if nothing is left, which is what pickle saves for an object without attributes."""
        ignored = [name for name in self._ignored_attributes if type(attributes.get(name)) in PLAIN_TYPES]
        return {name: value for name, value in attributes.items() if name not in ignored} or None


def _sha256(data: Any) -> bytes:
    return hashlib.sha256(data).digest()


def _name_of(kind: Any) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _parts_of(value: Any) -> Iterable[Any]:
    if type(value) in (list, tuple, set, frozenset):
        return list(value)
    if type(value) is dict:
        return [*value, *value.values()]
    if isinstance(value, CodeType):
        # File names and line numbers are left out, since a notebook's differ each time that a cell is run.
        counts = (value.co_argcount, value.co_kwonlyargcount, value.co_flags)
        return [value.co_code, value.co_exceptiontable, value.co_consts, value.co_names, value.co_varnames, counts]
    if isinstance(value, ModuleType):
        if not _is_users(value):
            return [value.__name__]
        return [{name: item for name, item in vars(value).items() if not name.startswith("__")}]
    if isinstance(value, type):
        if not _is_users(sys.modules.get(value.__module__)):
            return [_name_of(value)]
        return [value.__bases__, {name: item for name, item in vars(value).items() if name not in _CLASS_INTERNALS}]
    return _object_parts(value)


def _is_users(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return True
    file = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), "")
    return bool(file) and not is_library_file(file)


def _closure(function: FunctionType) -> dict[str, Any]:
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            variables[name] = cell.cell_contents
    return variables


def _function_parts(function: FunctionType, uses: Uses) -> Iterator[Any]:
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function))
    variables = list(_closure(function).items())
    for instruction in instructions_of(function.__code__):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            variables.append((instruction.argval, function.__globals__.get(instruction.argval)))
        elif instruction.opname == "IMPORT_NAME":
            yield _import_if_users(instruction.argval)
    yield [(name, value) for name, value in variables if name in uses.read_variables or type(value) not in PLAIN_TYPES]


def _import_if_users(name: str) -> ModuleType | None:
    """A module that the function imports when it is called. If that fails, the call will report it."""
    with suppress(Exception):
        spec = importlib.util.find_spec(name.partition(".")[0])
        if spec and not (spec.has_location and is_library_file(spec.origin or "")):
            return importlib.import_module(name)
    return None


def _object_parts(value: Any) -> Iterable[Any]:
    torch = sys.modules.get("torch")
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    try:
        if torch and isinstance(value, torch.Tensor):  # Its pickle holds a memory address.
            return [value.shape, _sha256(value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy())]
        reduced = copyreg.dispatch_table.get(type(value), lambda _: value.__reduce_ex__(4))(value)
    except Exception:
        reduced = ""
    if isinstance(reduced, str):  # Pickle would save a name or nothing. A cached function is one of these.
        return [reduced, type(value), getattr(value, "__dict__", None)]
    # A constructor, its arguments and the state. Then come iterators over the items of a list or a dict.
    return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]
