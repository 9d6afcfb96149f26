"""The calls that a model makes, against the expected ones."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, Literal, Self

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.allowed_values import arguments_fit, can_pair
from evalmake.scoring.base import Scorer, TextSpan, targets, zero_scores

Call = tuple[str, str]
"""A tool's name, and its arguments in JSON."""


class ToolCalls(Scorer, frozen=True, kw_only=True):
    """The calls have the expected names and arguments (`accuracy`), or at least the names (`name_accuracy`).
    The target is `{"name": ..., "arguments": {...}}` or a list of these; `[]` expects no call."""

    ordered: bool = False
    """Whether several calls must come in the target's order."""
    allowed_values: bool = False
    """Each argument in the target is a list of allowed values. With `""` among them, it may be left out."""
    normalize: Literal["none", "bfcl"] = "none"
    """With `allowed_values`, `bfcl` compares as that benchmark does. Text ignores case, spaces and `,./-_*^`. An
    integer parameter refuses 2.0, and a list of floats refuses 2."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        if self.normalize != "none" and not self.allowed_values:
            raise UserError(f"{where}.normalize: it needs `allowed_values: true`.")
        if task.turns:
            raise UserError(
                f"{where}: a call ends a conversation, so give the earlier turns as `messages`, not `turns`."
            )
        if not (task.tools or task.functions or task.environment or "tools" in task.params):
            raise UserError(f"{where}: the model is offered nothing to call. Give the dataset `tools` or `functions`.")
        return self

    def metrics(self) -> list[str]:
        return ["accuracy", "name_accuracy"]

    def check(self, sample: Sample) -> None:
        for name, arguments in expected_calls(sample):
            if self.allowed_values and not _holds_lists(_decoded(arguments)):
                raise UserError(f"with `allowed_values`, each argument of {name}() is a list, got {arguments:.80}.")

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        written = [(call.name, call.arguments) for call in prediction.tool_calls]
        made = list(map(_normal_form, written))
        expected = expected_calls(sample)
        if not made and not prediction.response:
            return Score(answer=None, scores=zero_scores(self))
        same_names = self._same([name for name, _ in made], [name for name, _ in expected])
        if self.allowed_values:
            is_right = self._allowed(written, expected, sample)
        else:
            is_right = self._same(made, list(map(_normal_form, expected)))
        return Score(
            answer="; ".join(f"{name}({arguments})" for name, arguments in made) or "no call",
            scores={"accuracy": float(is_right), "name_accuracy": float(same_names)},
        )

    def wanted_answer(self, sample: Sample) -> str:
        return "a tool call, or a reply in words"

    def answer_spans(self, sample: Sample, prediction: Prediction, answer: str) -> list[TextSpan]:
        return []  # The answer is the calls, which are no part of the response.

    def _same(self, made: list[Any], expected: list[Any]) -> bool:
        return made == expected if self.ordered else Counter(made) == Counter(expected)

    def _allowed(self, made: list[Call], expected: list[Call], sample: Sample) -> bool:
        schemas = {tool["function"]["name"]: tool["function"].get("parameters") for tool in sample.tools}

        def fits(call: Call, wanted: Call) -> bool:
            name, arguments = call
            if name != wanted[0]:
                return False
            return arguments_fit(
                _decoded(arguments), _decoded(wanted[1]), schemas.get(name) or {}, self.normalize == "bfcl"
            )

        if self.ordered:
            return len(made) == len(expected) and all(map(fits, made, expected))
        return can_pair(made, expected, fits)


def _decoded(arguments: str) -> Any:
    """None if they are not JSON."""
    try:
        return json.loads(arguments or "{}") or {}
    except (ValueError, RecursionError):
        return None


def _holds_lists(arguments: object) -> bool:
    return isinstance(arguments, dict) and all(isinstance(values, list) for values in arguments.values())


def _normal_form(call: Call) -> Call:
    """The call in a normal form: keys are sorted, and 2.0 becomes 2. True still differs from 1, and "2" from 2."""
    name, text = call
    try:
        value = json.loads(text, parse_float=_number)
    except (ValueError, RecursionError):
        return name, text
    return name, json.dumps(value or {}, sort_keys=True, ensure_ascii=False)


def _number(digits: str) -> int | float:
    number = float(digits)
    return int(number) if number.is_integer() else number


def expected_calls(sample: Sample) -> list[Call]:
    try:
        calls = []
        for target in targets(sample):
            value = json.loads(target)
            calls += value if isinstance(value, list) else [value]
        return [_expected_call(call) for call in calls]
    except (ValueError, KeyError, AttributeError):
        raise UserError(
            f'the target {sample.target!r:.80} is not like {{"name": ..., "arguments": {{...}}}}.'
        ) from None


def _expected_call(call: dict[str, Any]) -> Call:
    call = call.get("function", call)  # OpenAI's format has the call under this key.
    if unknown := call.keys() - {"name", "arguments", "id", "type"}:
        raise KeyError(unknown)
    arguments = call.get("arguments") or {}
    return call["name"], arguments if isinstance(arguments, str) else json.dumps(arguments)


SCORER = ToolCalls
