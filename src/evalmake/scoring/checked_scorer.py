"""Runs one scorer on one dataset. It checks the scores, and takes the credit from missing and cut-off replies."""

import math
from collections.abc import Collection

from msgspec.structs import replace

from evalmake.errors import UserError, suggest
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import (
    MetricSpec,
    Scorer,
    ScoringContext,
    given_name,
    lists_all_metrics,
    metric_names,
    metric_spec,
    run_scorer,
    without_turn,
)
from evalmake.scoring.reason_wording import EPISODE_CUT_OFF
from evalmake.scoring.turns import at_turn, combine_turns, turn_samples

_ROUNDING = 1e-6
"""How far a value may lie outside its metric's range."""


class CheckedScorer:
    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.name = scorer.name()
        self.metric_names = metric_names(scorer)
        self._specs = {spec.name: spec for spec in map(metric_spec, scorer.metrics())}
        self.given_name = given_name(scorer)
        self._first_metric = next(iter(self.metric_names), "")
        self._uses_judge = bool(scorer.needs().judges)
        self._first_row: tuple[str | int, Collection[str]] | None = None
        """The id and the metrics of the first row that had any."""

    def spec(self, metric: str) -> MetricSpec:
        """A metric that the scorer does not list has no known range, whatever its name."""
        if spec := self._specs.get(metric) or self._specs.get(without_turn(metric)):
            return spec
        return MetricSpec(metric, lower_is_better=metric_spec(metric).lower_is_better)

    def renamed(self, metric: str) -> str:
        """With `metric: cites`, the first metric is `cites`, and another is such as `cites_f1`."""
        if not self.given_name:
            return metric
        if self._first_metric in (metric, without_turn(metric)):
            return self.given_name + metric.removeprefix(self._first_metric)
        return f"{self.given_name}_{metric}"

    def _learn_metrics(self, score: Score) -> None:
        """A user's function names its metrics when it runs. `lower_is_better` may list them as `renamed` gives them."""
        metrics = [*score.inputs, *score.scores]
        if self.metric_names or not self.given_name or not metrics:
            return
        self._first_metric = self._first_metric or metrics[0]
        for metric in metrics:
            if self.renamed(metric) in self._specs and self.renamed(metric) not in metrics:
                self._specs[metric] = self._specs.pop(self.renamed(metric))

    def first_may_be_lower_is_better(self) -> bool:
        """If its metrics are known only once it has run, any one that it describes may turn out to be the first."""
        if self.metric_names:
            return self.spec(self.metric_names[0]).lower_is_better
        return any(spec.lower_is_better for spec in self._specs.values())

    def check_all_given(self, given: Collection[str]) -> None:
        """After the last row: a metric that was described and never given is most likely misspelt."""
        missing = [name for name in self._specs if name not in given]
        if missing and not lists_all_metrics(self.scorer):
            raise UserError(
                f"`lower_is_better` names '{missing[0]}', which {self.name}() never gave. {suggest(missing[0], given)}"
            )

    async def score(self, sample: Sample, prediction: Prediction, context: ScoringContext) -> Score:
        """The score of the last turn, or with `each_turn` that of all turns."""
        if not self.scorer.each_turn:
            last = turn_samples(sample)[-1] if sample.turns else sample
            return await self._score_turn(last, at_turn(prediction, sample, len(sample.turns)), context)
        turns = [
            await self._score_turn(turn_sample, at_turn(prediction, sample, turn), context)
            for turn, turn_sample in enumerate(turn_samples(sample))
        ]
        return combine_turns(turns)

    async def _score_turn(self, sample: Sample, prediction: Prediction, context: ScoringContext) -> Score:
        score = await run_scorer(self.scorer, sample, prediction, context)
        self._check_score(score, sample)
        self._learn_metrics(score)
        if prediction.episode and prediction.outcome != "ok":
            return self._unfinished(score)
        if self._uses_judge or prediction.outcome == "ok":
            # A judge gives a missing reply the lowest grade itself. An empty reply with outcome `ok` keeps its score.
            return score
        if prediction.outcome == "truncated" and score.inferred:
            return self._without_credit(score, "The reply was cut off before it stated an answer.")
        if prediction.loglikelihoods or prediction.tool_calls or (prediction.response or "").strip():
            return score
        return self._without_credit(score, score.reason)

    def _unfinished(self, score: Score) -> Score:
        """An episode that was cut off gets no credit for its state. What counts against it, such as steps, stays."""
        kept = {metric: value for metric, value in score.scores.items() if self.spec(metric).lower_is_better}
        score = self._without_credit(score, EPISODE_CUT_OFF)
        return replace(score, scores={**score.scores, **kept})

    def _without_credit(self, score: Score, reason: str) -> Score:
        scores = dict(score.scores)
        for metric, value in score.scores.items():
            if value is not None and metric not in score.counts:
                scores[metric] = _worst_value(self.spec(metric), value)
        return replace(score, answer=None, scores=scores, reason=reason)

    def _check_score(self, score: object, sample: Sample) -> None:
        if not isinstance(score, Score):
            raise UserError(f"`{self.name}` returned {score!r:.80} for id {sample.id}. Return a Score or a `verdict`.")
        for metric, value in score.scores.items():
            if value is not None:
                self._check_value(metric, value, sample)
        for metric in score.counts:
            if metric not in self._specs:
                raise UserError(f"`{self.name}` gave counts for '{metric}'. List that metric in its `metrics()`.")
        if score.scores:
            self._check_same_metrics(score.scores.keys(), sample)

    def _check_value(self, metric: str, value: float, sample: Sample) -> None:
        if not math.isfinite(value):
            raise UserError(f"the metric '{metric}' came out as {value} for id {sample.id}.")
        spec = self._specs.get(metric)
        if not spec or not spec.range:
            return
        low, high = spec.range
        if not low - _ROUNDING <= value <= high + _ROUNDING:
            raise UserError(
                f"`{self.name}` gave {value:g} as '{metric}' for id {sample.id}, outside its range of {low:g} to "
                f"{high:g}. State the right range with a MetricSpec in its `metrics()`."
            )

    def _check_same_metrics(self, names: Collection[str], sample: Sample) -> None:
        """A metric that some rows lack would be the mean of the others alone, which are usually the good ones."""
        if self._first_row is None:
            self._first_row = (sample.id, set(names))
        first_id, first_names = self._first_row
        if names == first_names:
            return
        metric = min(set(names) ^ set(first_names))
        if sample.id == first_id and self.scorer.each_turn:
            raise UserError(f"{self.name}() must give the same metrics for every turn, and did not for id {sample.id}.")
        with_it, without_it = (sample.id, first_id) if metric in names else (first_id, sample.id)
        raise UserError(
            f"{self.name}() gave the metric '{metric}' for id {with_it} but not for id {without_it}. "
            "Return the same kind of result for every row. To leave a row out, give None."
        )


def _worst_value(spec: MetricSpec, value: float) -> float | None:
    """What a missing reply gets in place of `value`. None leaves it out of the metric."""
    low, high = spec.range or (-math.inf, math.inf)
    if not spec.lower_is_better:
        return float(low) if math.isfinite(low) else min(value, 0.0)
    if math.isfinite(high):
        return float(high)
    # Zero is the best value, and there is no worst one to give in its place.
    return value if value > 0 else None
