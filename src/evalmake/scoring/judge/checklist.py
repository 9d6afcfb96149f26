"""`mode: checklist`: weighted criteria, each judged on its own, as in HealthBench (Arora et al. 2025)."""

import math
import re
from collections.abc import Mapping

from msgspec.structs import replace

from evalmake.config.settings import Settings
from evalmake.data.fields import value_of
from evalmake.data.templates import render
from evalmake.data.values import Row, text
from evalmake.errors import UserError
from evalmake.models.base import gather_all
from evalmake.records import Score
from evalmake.scoring.base import PROPORTION, MetricSpec
from evalmake.scoring.judge.ask import JudgeCall
from evalmake.scoring.reason_wording import ON_CRITERION

METRIC = "checklist"
_WEIGHT_KEYS = ("weight", "points")


class Criterion(Settings, frozen=True, kw_only=True):
    """One item of a judge's checklist."""

    criterion: str
    """What the response should do. A template over the row."""
    weight: float = 1
    """Its points. A negative weight describes something that the response should not do."""


Criteria = str | dict[str, str | Criterion] | None
"""As the config gives them: a column, or criteria by name."""


def configured(criteria: Mapping[str, str | Criterion]) -> dict[str, Criterion]:
    return {name: Criterion(criterion=each) if isinstance(each, str) else each for name, each in criteria.items()}


def check_config(criteria: Criteria, where: str) -> None:
    if not criteria:
        raise UserError(f"{where}: `mode: checklist` needs `criteria`.")
    if isinstance(criteria, str):
        return
    for name in criteria:
        if name == METRIC or not re.fullmatch(r"\w+", name):
            raise UserError(f"{where}.criteria: '{name}' cannot name a metric. Use another word, such as `is_polite`.")
    try:
        _check_weights(configured(criteria))
    except UserError as error:
        raise UserError(f"{where}.criteria: {error}") from None


def _check_weights(criteria: Mapping[str, Criterion]) -> None:
    for each in criteria.values():
        if not math.isfinite(each.weight) or each.weight == 0:
            raise UserError(f"the weight of {each.criterion!r:.60} must be a number other than 0.")
    if not any(each.weight > 0 for each in criteria.values()):
        raise UserError("a checklist needs a criterion with a positive weight, since its score is a share of those.")


def metrics(criteria: Criteria) -> list[MetricSpec]:
    """Criteria from a column differ from row to row. So they get no metrics, and the lowest score is not known."""
    if not isinstance(criteria, dict):
        return [MetricSpec(METRIC)]
    weights = {name: each.weight for name, each in configured(criteria).items()}
    lowest = sum(min(weight, 0) for weight in weights.values()) / sum(max(weight, 0) for weight in weights.values())
    parts = [MetricSpec(name, PROPORTION, lower_is_better=weight < 0) for name, weight in weights.items()]
    return [MetricSpec(METRIC, (lowest, 1)), *parts]


def criteria_of(criteria: Criteria, row: Row) -> dict[str, Criterion]:
    """A row's criteria by name. Those from a column are numbered."""
    if isinstance(criteria, dict):
        named = configured(criteria)
        found = {name: replace(each, criterion=render(each.criterion, row)) for name, each in named.items()}
    else:
        items = value_of(criteria or "", row)
        if not isinstance(items, list):
            raise UserError(f"`criteria`: '{criteria}' must hold a list of criteria, but holds {items!r:.80}.")
        found = {str(number): _parse_item(item) for number, item in enumerate(items, 1)}
        _check_weights(found)
    for name, each in found.items():
        if not each.criterion.strip():
            raise UserError(f"`criteria`: the criterion '{name}' is empty.")
    return found


def _parse_item(item: object) -> Criterion:
    if isinstance(item, str):
        return Criterion(criterion=item)
    # An object must state its weight. Otherwise a weight under another name would be taken for 1.
    weights = [item[key] for key in _WEIGHT_KEYS if key in item] if isinstance(item, dict) else []
    if not isinstance(item, dict) or "criterion" not in item or len(weights) != 1:
        raise UserError(f"`criteria`: expected text, or `criterion` with `weight` or `points`, got {item!r:.120}.")
    try:
        return Criterion(criterion=text(item["criterion"]), weight=float(text(weights[0])))
    except ValueError:
        raise UserError(f"`criteria`: the weight {weights[0]!r:.40} is not a number.") from None


async def grade(
    call: JudgeCall, criteria: dict[str, Criterion], sections: dict[str, str], turn: int, metric_for_each: bool
) -> Score:
    """The judge never sees a weight. So new weights cost no request, and a new criterion costs only its own."""
    questions = [call.ask(sections | {"criterion": each.criterion}, turn) for each in criteria.values()]
    judgements = dict(zip(criteria, await gather_all(questions), strict=True))
    words = {1.0: "met", 0.0: "not met", None: "unreadable"}
    overview = [
        f"{name} ({each.weight:+g}): {words[judgements[name].value]}. {each.criterion}"
        for name, each in criteria.items()
    ]
    details = [ON_CRITERION.format(criterion=name) + judgement.reason for name, judgement in judgements.items()]
    reason = "\n\n".join(["\n".join(overview), *details])
    met = {name: judgement.value for name, judgement in judgements.items() if judgement.value is not None}
    if len(met) < len(criteria):
        return Score(answer=sections["response"], scores={}, reason=reason, unjudged=True)
    earned = sum(each.weight * met[name] for name, each in criteria.items())
    possible = sum(max(each.weight, 0) for each in criteria.values())
    scores = {METRIC: earned / possible}
    if metric_for_each:
        scores |= met
    return Score(answer=sections["response"], scores=scores, reason=reason)
