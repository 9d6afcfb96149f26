"""The metrics of a dataset's tasks and groups. Each value is lm-eval's own, and each interval is ours."""

import math
from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.errors import UserError, suggest
from evalmake.lmeval.records import Aggregate, Build, MetricInfo
from evalmake.lmeval.scorer import LmEvalScorer, headline_label, scorer_of
from evalmake.records import UNSCORED, Metric, ScoreRow
from evalmake.scoring.aggregate import MetricAggregator
from evalmake.scoring.metrics import as_metric
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.stats import intervals
from evalmake.stats.intervals import Estimate

_CUSTOM_NOTE = "no interval or paired test: the task's own function aggregates this metric"
_COMBINED_NOTE = "no paired test: a mean of the tasks' values"


@dataclass
class ScoredSubtask:
    scorers: ScorerSet
    metrics: dict[str, MetricInfo]
    custom: dict[str, float]
    """The values of the metrics that have no value for a single document."""
    with_gaps: set[str]
    """The metrics for which some document has no value."""
    unanswered: dict[str, set[tuple[int, int]]]
    """By filter, the document and the repeat of each reply in which it found no answer."""
    rows: list[ScoreRow] = field(default_factory=list)

    def outcomes(self, label: str) -> Counter[str]:
        """A row's `no_answer` is that of the primary filter. Each metric counts those of its own filter."""
        unanswered = self.unanswered.get(label.partition(",")[2] or "none")
        counts = Counter[str]()
        for row in self.rows:
            if unanswered is None or row.outcome not in ("ok", "no_answer"):
                counts[row.outcome] += 1
            else:
                counts["no_answer" if (document_of(row.id), row.repeat) in unanswered else "ok"] += 1
        return counts


def document_of(sample_id: object) -> int:
    return int(str(sample_id).rpartition("/")[2])


def is_estimated_from_rows(aggregate: Aggregate, label: str, subtasks: dict[str, ScoredSubtask]) -> bool:
    """Whether our own average over the rows is lm-eval's figure. Only then can there be a paired test.

    A group's figure is a mean of its tasks' values. Weighted by size, that is the figure of all rows together only
    for a mean to which each row contributes.
    """
    members = [subtasks[name] for name in aggregate.subtasks if label in subtasks[name].metrics]
    aggregations = {member.metrics[label].aggregation for member in members}
    if len(aggregations) != 1 or aggregations == {"custom"}:
        return False
    if len(members) == 1 or not (aggregate.weighted and aggregate.weighted[label]):
        return True
    return aggregations == {"mean"} and not any(label in member.with_gaps for member in members)


def summarize(task: Task, built: Build, subtasks: dict[str, ScoredSubtask]) -> tuple[list[Metric], list[Metric]]:
    """Returns the headline metrics, and as details those of each task and inner group."""
    of_subtasks = {name: _subtask_metrics(each, built.subtasks[name].size) for name, each in subtasks.items()}
    headlines: list[Metric] = []
    details: list[Metric] = []
    for aggregate in built.aggregates:
        metrics = of_subtasks.get(aggregate.name, {})
        if aggregate.weighted:
            metrics = _group_metrics(aggregate, built, subtasks, of_subtasks)
        for label, metric in metrics.items():
            if aggregate.is_headline:
                headlines.append(replace(metric, metric=headline_label(built, aggregate, label)))
            else:
                details.append(replace(metric, subset=aggregate.name, kind="subset"))
    labels = [metric.metric for metric in headlines]
    if not labels:
        raise UserError("lm-eval gave no metric that is a number.")
    if task.primary and task.primary not in labels:
        raise UserError(f"`primary` names '{task.primary}', which lm-eval never gave. {suggest(task.primary, labels)}")
    declared = [label for label in scorer_of(built).declared if label in labels]
    primary = task.primary or [*declared, *labels][0]
    return sorted(headlines, key=lambda metric: metric.metric != primary), details


def _subtask_metrics(subtask: ScoredSubtask, size: int) -> dict[str, Metric]:
    if not subtask.metrics:
        return {}  # `limit` drew none of its documents.
    from_rows = _aggregated(subtask.scorers, subtask.rows, size)
    scored = len({row.id for row in subtask.rows if row.outcome not in UNSCORED})
    metrics = {}
    for label, info in subtask.metrics.items():
        outcomes = dict(subtask.outcomes(label))
        if label in from_rows:
            metrics[label] = replace(from_rows[label], outcomes=outcomes)
            continue
        metric = Metric(metric=label, n=scored, outcomes=outcomes, lower_is_better=info.lower_is_better)
        if math.isfinite(subtask.custom[label]):
            metrics[label] = replace(metric, value=subtask.custom[label], note=_CUSTOM_NOTE)
        else:
            metrics[label] = replace(metric, note="the task's own function gave no finite number")
    return metrics


def _aggregated(scorers: ScorerSet, rows: list[ScoreRow], size: int) -> dict[str, Metric]:
    """`size` is the number of documents before `limit`."""
    aggregator = MetricAggregator(scorers, size)
    for row in rows:
        aggregator.take(row)
    headlines, _ = aggregator.finish()
    return {metric.metric: metric for metric in headlines}


def _group_metrics(
    group: Aggregate, built: Build, subtasks: dict[str, ScoredSubtask], of_subtasks: dict[str, dict[str, Metric]]
) -> dict[str, Metric]:
    metrics = {}
    for label, is_weighted in (group.weighted or {}).items():
        members = {name: subtasks[name] for name in group.subtasks if label in subtasks[name].metrics}
        if not members:
            continue
        declaring = [name for name in group.subtasks if label in built.subtasks[name].metrics]
        not_drawn = [name for name in declaring if not subtasks[name].rows]
        if is_estimated_from_rows(group, label, subtasks):
            size = sum(built.subtasks[name].size for name in [*members, *not_drawn])
            metric = _from_rows(label, list(members.values()), is_weighted, size)
        else:
            # Under a random `limit`, a task weighs as much as all its documents.
            weights = [(each.rows[0].subset_size or len(each.rows)) if is_weighted else 1 for each in members.values()]
            metric = _from_values([of_subtasks[name][label] for name in members], weights)
        if not_drawn:
            note = f"`limit` drew nothing from {len(not_drawn)} of {len(members) + len(not_drawn)} tasks"
            metric = replace(metric, note=", ".join(filter(None, [metric.note, note])))
        metrics[label] = metric
    return metrics


def _from_rows(label: str, members: list[ScoredSubtask], is_weighted: bool, size: int) -> Metric:
    first = members[0]
    task = replace(first.scorers.task, average="micro" if is_weighted else "macro")
    scorers = ScorerSet(task, [LmEvalScorer(declared={label: first.metrics[label]})], first.scorers.greedy)
    rows = [replace(row, scores={label: row.scores.get(label)}) for member in members for row in member.rows]
    outcomes = sum((member.outcomes(label) for member in members), Counter[str]())
    return replace(_aggregated(scorers, rows, size)[label], outcomes=dict(outcomes))


def _from_values(parts: list[Metric], weights: list[int]) -> Metric:
    """The weighted mean of the tasks' values. It has an interval if each of them has one."""
    outcomes = dict(sum((Counter(part.outcomes) for part in parts), Counter[str]()))
    if any(part.value is None for part in parts):
        return replace(parts[0], value=None, stderr=None, ci_low=None, ci_high=None, note="a task has no value")
    mean_weight = sum(weights) / len(weights)
    estimate = intervals.average(
        [_scaled(each, weight / mean_weight) for each, weight in zip(parts, weights, strict=True)]
    )
    metric = as_metric(parts[0].metric, estimate, sum(part.n for part in parts), outcomes)
    is_custom = any(part.note == _CUSTOM_NOTE for part in parts)
    return replace(metric, lower_is_better=parts[0].lower_is_better, note=_CUSTOM_NOTE if is_custom else _COMBINED_NOTE)


def _scaled(metric: Metric, factor: float) -> Estimate:
    assert metric.value is not None
    others = (None if each is None else each * factor for each in (metric.stderr, metric.ci_low, metric.ci_high))
    return Estimate(metric.value * factor, *others)
