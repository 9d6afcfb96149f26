"""HumanEval+ and MBPP+. The data hold only inputs, and the makers' evaluator (evalplus 0.3.1) holds the rules below."""

import gzip
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from evalmake.data.values import Row

# Floats may differ by NumPy's `allclose`, with the problem's own absolute tolerance if it has one.
_CLOSE = """
def close(a, b, atol):
    if isinstance(b, (list, tuple)):
        return len(a) == len(b) and all(close(x, y, atol) for x, y in zip(a, b))
    return a == b or abs(a - b) <= atol + 1e-7 * abs(b)

def same(result, expected, atol):
    if result == expected:
        return True
    items = expected if isinstance(expected, (list, tuple)) else [expected]
    if type(result) is not type(expected) or not (atol or all(isinstance(item, float) for item in items)):
        return False
    return close(result, expected, atol or 1e-6)
"""
_USUAL = "same(result, expected, atol)"
# The problems that have more than one right result.
_RULES = {
    "HumanEval/32": "abs(sum(c * float(result) ** i for i, c in enumerate(arguments[0]))) <= atol",
    **{f"Mbpp/{n}": "set(result) == set(expected)" for n in (2, 7, 111, 140, 232, 579, 769)},
    # Their reference solutions return a regular expression's match, or None.
    **{
        f"Mbpp/{n}": "(result if isinstance(result, bool) else result is not None) == (expected is not None)"
        for n in (737, 787, 794)
    },
    # The shorter number may be padded with zeros.
    "Mbpp/558": "result == expected or result == "
    "sum(abs(int(a) - int(b)) for a, b in zip(*(str(n).zfill(len(str(max(arguments)))) for n in arguments)))",
    # The second argument may be the pyramid's height, and not its slant height.
    "Mbpp/581": f"{_USUAL} or result == "
    "round(arguments[0] ** 2 + 2 * arguments[0] * ((arguments[0] / 2) ** 2 + arguments[1] ** 2) ** 0.5)",
}


def _tuples_within(items: list[Any]) -> list[Any]:
    return [tuple(item) if isinstance(item, list) else item for item in items]


def _all_tuples(value: Any) -> Any:
    return tuple(map(_all_tuples, value)) if isinstance(value, list) else value


# JSON has no tuples, sets or complex numbers. These restore the arguments of the MBPP problems with these numbers.
# fmt: off
_CONVERSIONS: dict[tuple[int, ...], Callable[[list[Any]], Any]] = {
    (2, 116, 132, 143, 222, 261, 273, 394, 399, 421, 424, 429, 470, 560, 579, 596, 616, 630, 726, 740, 744, 809):
        lambda arguments: map(tuple, arguments),
    (63, 64, 70, 94, 120, 237, 272, 299, 400, 409, 417, 438, 473, 614, 780):
        lambda arguments: [list(map(tuple, rows)) for rows in arguments],
    (259, 401, 445): lambda arguments: [tuple(map(tuple, rows)) for rows in arguments],
    (75, 413, 444, 753): lambda arguments: [list(map(tuple, arguments[0])), arguments[1]],
    (106, 750): lambda arguments: [arguments[0], tuple(arguments[1])],
    (250, 307, 405, 446, 617, 720, 763, 808): lambda arguments: [tuple(arguments[0]), *arguments[1:]],
    (278,): lambda arguments: [tuple(_tuples_within(arguments[0]))],
    (580, 615, 791): _all_tuples,
    (115,): lambda arguments: [[set(item) if isinstance(item, list) and item else {} for item in arguments[0]]],
    (722,): lambda arguments: [{key: tuple(value) for key, value in arguments[0].items()}, *arguments[1:]],
    (124,): lambda arguments: [float(arguments[0]), complex(arguments[1])],
    (252,): lambda arguments: [complex(arguments[0])],
}
# fmt: on
_CONVERSION_BY_ID = {f"Mbpp/{n}": convert for numbers, convert in _CONVERSIONS.items() for n in numbers}


def problems(path: Path) -> Iterator[Row]:
    """The inputs become one JSON text for each problem, which is far quicker to carry than a million values."""
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        for line in file:
            problem = json.loads(line)
            task_id = problem["task_id"]
            rule = _RULES.get(task_id, _USUAL)
            checker = f"{_CLOSE}\ndef accepts(arguments, result, expected, atol={problem['atol']}):\n    return {rule}"
            yield {
                **{key: problem[key] for key in ("task_id", "prompt", "entry_point", "canonical_solution")},
                "base_cases": _cases(task_id, problem["base_input"]),
                "plus_cases": _cases(task_id, problem["plus_input"]),
                "checker": checker,
            }


def _cases(task_id: str, inputs: list[Any]) -> str:
    if convert := _CONVERSION_BY_ID.get(task_id):
        inputs = ["\n".join(map(_literal, convert(arguments))) for arguments in inputs]
    return json.dumps([{"input": arguments} for arguments in inputs])


def _literal(value: object) -> str:
    """JSON can spell an infinite float, and a Python literal cannot."""
    return json.dumps(value) if isinstance(value, float) else repr(value)
