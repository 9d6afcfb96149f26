"""Calling a user's scoring function, and reading what it returns. This runs in a worker."""

import inspect
from functools import cache
from typing import Any

from evalmake.errors import UserError, suggest
from evalmake.workers.loading import finished, load

GIVEN = ("response", "target", "row", "choices", "reasoning", "metadata", "sample", "prediction")

Returned = tuple[dict[str, float | None], dict[str, str | None]]
"""The metrics, and whichever of `answer` and `reason` the function gave."""

_TEXTS = ("answer", "reason")


@cache
def wanted_arguments(reference: str) -> list[str]:
    """The arguments in `GIVEN` that the function takes."""
    parameters = inspect.signature(load(reference)).parameters
    for name, parameter in parameters.items():
        is_required = parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD
        if is_required and name not in GIVEN:
            raise UserError(f"it takes '{name}', which scorers are not given. {suggest(name, GIVEN)}")
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        return list(GIVEN)
    return [name for name in GIVEN if name in parameters]


def call_scorer(reference: str, arguments: dict[str, Any]) -> Returned:
    result = finished(load(reference)(**arguments))
    if result is None:
        return {}, {}
    if not isinstance(result, dict):
        is_boolean = type(result).__name__ in ("bool", "bool_")  # NumPy has a type of its own.
        function_name = reference.rpartition(":")[2]
        result = {"accuracy" if is_boolean else function_name: result}
    metrics = {str(name): value for name, value in result.items() if name not in _TEXTS}
    if not metrics or not all(value is None or hasattr(value, "__float__") for value in metrics.values()):
        raise UserError(f"it returned {result!r:.100}, and not true or false, a number, None, or a dict of these.")
    scores = {name: None if value is None else float(value) for name, value in metrics.items()}
    texts = {name: None if result[name] is None else str(result[name]) for name in _TEXTS if name in result}
    return scores, texts
