"""The scores of a dataset with `until`: what decides the stop, and intervals that are valid after it."""

import numpy as np
from msgspec.structs import replace

from evalmake.errors import UserError
from evalmake.records import Classes, Metric, ScoreRow, Stopping
from evalmake.scoring.aggregate import design_of
from evalmake.scoring.primary import primary_first, primary_so_far
from evalmake.scoring.questions import QuestionScores, is_derived, scores_of_repeats
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.stats import sequential
from evalmake.stats.intervals import Floats
from evalmake.stats.sequential import Scores

_NO_INTERVAL = "no interval, since none is valid under stopping"
_ROUNDING = 1e-6


def primary_scores(questions: list[list[ScoreRow]], scorers: ScorerSet, scale: tuple[float, float]) -> Scores:
    """Each question's score on the primary metric, from its rows."""
    primary = primary_so_far(scorers)
    table = QuestionScores(scorers.ks, scorers.vote, scorers.is_lower_better, scorers.all_pass_ks)
    table.accuracy = scorers.accuracy
    for rows in questions:
        _check_rows(rows, primary, scale)
        table.add(rows)
    if table.values:
        # A user's function has now named its metrics, so a misspelt `primary` can be refused.
        primary_first(scorers, {*table.values, *scorers.names, *scorers.names_of_first_scorer()})
    table.pad([primary])
    values = np.array(table.values[primary])
    shares = np.where(np.isnan(values), 0.0, 1.0)
    for index, rows in enumerate(questions):
        if len(rows) > 1 and (scored := scores_of_repeats(rows, scorers.is_lower_better).get(primary)):
            shares[index] = len(scored) / scorers.task.repeats
    return oriented_scores(values, shares, scale, scorers.is_lower_better(primary))


def _check_rows(rows: list[ScoreRow], primary: str, scale: tuple[float, float]) -> None:
    for row in rows:
        if primary in row.counts:
            raise UserError(f"`until` needs a mean over questions, and {primary} is not one. Choose another `primary`.")
        value = row.scores.get(primary)
        if value is not None and not scale[0] - _ROUNDING <= value <= scale[1] + _ROUNDING:
            raise UserError(f"{primary} is {value:g} for id {row.id}, outside the `scale` under `until`. Widen it.")


def oriented_scores(values: Floats, shares: Floats, scale: tuple[float, float], lower_is_better: bool) -> Scores:
    """The values as scores from 0, the worst, to 1, the best."""
    scores = sequential.unit_scores(values, scale)
    return Scores(1 - scores if lower_is_better else scores, shares)


def question_weights(questions: QuestionScores, stopping: Stopping) -> Floats:
    by_number = np.array([stopping.subset_weights[name] for name in questions.subset_numbers])
    weights: Floats = by_number[np.asarray(questions.subsets)]
    return weights


def bounded_scale(metric: Metric, questions: QuestionScores) -> tuple[float, float] | None:
    """The metric's scale, if it is a mean of values between known ends. Only those have sequential tests."""
    low, high = metric.scale
    if low is None or high is None or metric.metric in questions.counts:
        return None
    return low, high


def without_intervals(classes: Classes) -> Classes:
    return replace(classes, metrics=[_without_interval(metric) for metric in classes.metrics])


def _without_interval(metric: Metric) -> Metric:
    return replace(metric, stderr=None, ci_low=None, ci_high=None)


def _with_stated_scale(metric: Metric, scorers: ScorerSet) -> Metric:
    """A few values between 0 and 1 do not show that no later one is far larger."""
    if scorers.bounds(metric.metric) or is_derived(metric.metric) or metric.metric == scorers.accuracy:
        return metric
    return replace(metric, scale=(None, None))


def with_sequential_intervals(
    headlines: list[Metric], details: list[Metric], questions: QuestionScores, scorers: ScorerSet, stopping: Stopping
) -> tuple[list[Metric], list[Metric]]:
    """Takes and returns what `MetricAggregator.finish` gives."""
    primary, *others = headlines
    headlines = [replace(primary, scale=stopping.scale), *(_with_stated_scale(each, scorers) for each in others)]
    headline_of = {metric.metric: metric for metric in headlines}
    clusters = design_of(questions, 0).clusters
    subsets = np.asarray(questions.subsets)
    reached_all_subsets = len(questions.subset_numbers) == len(stopping.subset_weights)

    def with_interval(metric: Metric) -> Metric:
        headline = headline_of[metric.metric]
        scale = bounded_scale(headline, questions)
        bare = _without_interval(metric)
        if metric.kind == "macro" and not reached_all_subsets:
            return replace(bare, value=None, n=0, note="some subsets were not reached")
        if metric.value is None:
            return bare
        if not scale or metric.kind not in ("subset", headline.kind):
            return replace(bare, note=", ".join(filter(None, [metric.note, _NO_INTERVAL])))
        if metric.kind == "subset":
            weights = (subsets == questions.subset_numbers[metric.subset]) / stopping.largest_cluster
        else:
            weights = question_weights(questions, stopping)
        scores = sequential.unit_scores(np.asarray(questions.values[metric.metric]), scale)
        low, high = (scale[0] + end * (scale[1] - scale[0]) for end in sequential.interval(scores, weights, clusters))
        return replace(bare, ci_low=min(low, metric.value), ci_high=max(high, metric.value))

    return list(map(with_interval, headlines)), list(map(with_interval, details))
