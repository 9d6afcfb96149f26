"""Tool calls against lists of allowed values, as in the Berkeley Function Calling Leaderboard (BFCL)."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

OMITTED = ""
"""Among an argument's allowed values, it says that the argument may be left out."""

_IGNORED_BY_BFCL = re.compile(r"[ ,./\-_*^]")


def arguments_fit(arguments: object, allowed: dict[str, Any], schema: dict[str, Any], as_bfcl: bool) -> bool:
    """`allowed` has a list of values for each argument. `schema` is that of the tool's parameters."""
    if not isinstance(arguments, dict) or not arguments.keys() >= set(schema.get("required", ())):
        return False
    if as_bfcl:
        properties = schema.get("properties", {})
        for name, value in arguments.items():
            if name not in properties or _has_wrong_type(value, allowed.get(name, []), properties[name]):
                return False
    return _fits(arguments, allowed, as_bfcl)


def _fits(value: object, allowed: object, as_bfcl: bool) -> bool:
    """Whether a value matches one allowed value. Within an allowed object, each key has a list of values again."""
    if isinstance(value, dict) and isinstance(allowed, dict):
        return value.keys() <= allowed.keys() and all(_key_fits(value, key, allowed[key], as_bfcl) for key in allowed)
    if isinstance(value, list) and isinstance(allowed, list):
        return len(value) == len(allowed) and all(_fits(a, b, as_bfcl) for a, b in zip(value, allowed, strict=True))
    if as_bfcl and isinstance(value, str) and isinstance(allowed, str):
        return _bfcl_text(value) == _bfcl_text(allowed)
    if as_bfcl and value == []:
        return allowed == OMITTED
    return value == allowed and isinstance(value, bool) == isinstance(allowed, bool)


def _key_fits(value: dict[str, Any], key: str, allowed: object, as_bfcl: bool) -> bool:
    options = allowed if isinstance(allowed, list) else [allowed]
    if key not in value:
        return OMITTED in options
    if value[key] == OMITTED and not as_bfcl and set(map(type, options)) != {str}:
        return False  # Empty text is no way to leave out a number.
    return any(_fits(value[key], option, as_bfcl) for option in options)


def _bfcl_text(text: str) -> str:
    return _IGNORED_BY_BFCL.sub("", text).lower().replace("'", '"')


def _has_wrong_type(value: object, options: list[Any], schema: dict[str, Any]) -> bool:
    """BFCL refuses 2.0 for an integer, 2 within a list of floats, and "" for anything but text.

    It lets a type pass if its own answer has it.
    """
    kind = schema.get("type")
    if not isinstance(value, list):
        is_wrong = (kind == "integer" and isinstance(value, float)) or (kind != "string" and value == OMITTED)
        return is_wrong and type(value) is not _first_type(options)
    wrong_type = {"integer": float, "number": int}.get(str(schema.get("items", {}).get("type")))
    if not any(type(item) is wrong_type for item in value):
        return False
    return all(isinstance(option, list) and _first_type(option) is not wrong_type for option in options)


def _first_type(values: list[Any]) -> type | None:
    return next((type(value) for value in values if value != OMITTED), None)


def can_pair(made: Sequence[T], expected: Sequence[T], fits: Callable[[T, T], bool]) -> bool:
    """Whether each call can have an expected call of its own: bipartite matching, by augmenting paths."""
    if len(made) != len(expected):
        return False
    candidates = [[index for index, wanted in enumerate(expected) if fits(call, wanted)] for call in made]
    holders: dict[int, int] = {}

    def place(call: int, tried: set[int]) -> bool:
        for index in candidates[call]:
            if index not in tried:
                tried.add(index)
                if index not in holders or place(holders[index], tried):
                    holders[index] = call
                    return True
        return False

    return all(place(call, set()) for call in range(len(made)))
