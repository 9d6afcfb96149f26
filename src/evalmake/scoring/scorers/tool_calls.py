"""The calls that a model makes, against the expected ones."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, Self

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import Scorer, targets


class ToolCalls(Scorer, frozen=True, kw_only=True):
    """The calls have the expected names and arguments (`accuracy`), or at least the names (`name_accuracy`).
    The target is `{"name": ..., "arguments": {...}}` or a list of these; `[]` expects no call."""

    ordered: bool = False
    """Whether several calls must come in the target's order."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        if task.turns:
            raise UserError(
                f"{where}: a call ends a conversation, so give the earlier turns as `messages`, not `turns`."
            )
        if not (task.tools or task.functions or "tools" in task.params):
            raise UserError(f"{where}: the model is offered nothing to call. Give the dataset `tools` or `functions`.")
        return self

    def metrics(self) -> list[str]:
        return ["accuracy", "name_accuracy"]

    def check(self, sample: Sample) -> None:
        _expected(sample)

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        made = [_call(call.name, call.arguments) for call in prediction.tool_calls]
        expected = _expected(sample)
        if not made and not prediction.response:
            return Score(answer=None, scores=dict.fromkeys(self.metrics(), 0.0))
        same_names = self._same([name for name, _ in made], [name for name, _ in expected])
        return Score(
            answer="; ".join(f"{name}({arguments})" for name, arguments in made) or "no call",
            scores={"accuracy": float(self._same(made, expected)), "name_accuracy": float(same_names)},
        )

    def _same(self, made: list[Any], expected: list[Any]) -> bool:
        return made == expected if self.ordered else Counter(made) == Counter(expected)


def _call(name: str, arguments: object) -> tuple[str, str]:
    """The call in a normal form: keys are sorted, and 2.0 becomes 2. True still differs from 1, and "2" from 2."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    try:
        value = json.loads(text, parse_float=_number)
    except (ValueError, RecursionError):
        return name, text
    return name, json.dumps(value or {}, sort_keys=True, ensure_ascii=False)


def _number(digits: str) -> int | float:
    number = float(digits)
    return int(number) if number.is_integer() else number


def _expected(sample: Sample) -> list[tuple[str, str]]:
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


def _expected_call(call: dict[str, Any]) -> tuple[str, str]:
    call = call.get("function", call)  # OpenAI's format has the call under this key.
    if unknown := call.keys() - {"name", "arguments", "id", "type"}:
        raise KeyError(unknown)
    return _call(call["name"], call.get("arguments") or {})


SCORER = ToolCalls
