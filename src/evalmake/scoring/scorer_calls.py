"""Calling a user's scoring function, and reading what it returns. This runs in a worker."""

import inspect
import math
from functools import cache
from typing import Any

from evalmake.errors import UserError, suggest
from evalmake.workers.loading import finished, load

GIVEN = ("response", "target", "row", "choices", "reasoning", "metadata", "state", "sample", "prediction")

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


@cache
def aggregate_arguments(reference: str) -> list[str]:
    """The arguments without a default that an `aggregate` function takes."""
    parameters = inspect.signature(load(reference)).parameters.values()
    named = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    if required := [each.name for each in named if each.default is each.empty]:
        return required
    raise UserError("it takes no argument. Name one after each number that it needs from the scorer's dict.")


def call_with_inputs(
    reference: str, aggregate: str, arguments: dict[str, Any]
) -> tuple[dict[str, float | None], dict[str, str | None], list[float]]:
    """Like `call_scorer`, but the numbers that `aggregate` takes are returned apart. There are none if one is None."""
    scores, texts = call_scorer(reference, arguments)
    if not scores:
        return scores, texts, []
    inputs = []
    for name in aggregate_arguments(aggregate):
        if name not in scores:
            raise UserError(f"it gave no number '{name}', which `aggregate` takes. {suggest(name, scores)}")
        value = scores.pop(name)
        if value is not None and not math.isfinite(value):
            raise UserError(f"it gave {value} as '{name}'. To leave a row out, give None.")
        inputs.append(value)
    known = [value for value in inputs if value is not None]
    return scores, texts, known if len(known) == len(inputs) else []
