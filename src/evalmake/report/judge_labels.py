"""A judge against the user's own labels: the corrected score, and their agreement."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from evalmake.config.variants import split_dataset
from evalmake.files import digest, read_json, read_lines, write_json
from evalmake.plan.plan import Plan
from evalmake.records import UNSCORED, HumanLabel, Metric, ScoreRow
from evalmake.scoring.aggregate import design_of
from evalmake.scoring.judge.labels import in_metadata
from evalmake.scoring.metrics import as_metric, with_notes
from evalmake.scoring.questions import QuestionScores, by_question
from evalmake.stats import intervals, judge_errors
from evalmake.stats.design import SamplingDesign
from evalmake.stats.intervals import Estimate, Floats, Labels

_MIN_LABELS = 2


class _Labelled(NamedTuple):
    """One labelled reply."""

    question: int
    row: ScoreRow
    label: HumanLabel


class _SeenReplies(Struct):
    """The replies that a column of labels has been used with."""

    by_row: dict[str, set[str]] = {}
    """Hashes of the replies, by a hash of the row's data. Equal rows may have different replies."""
    ids: set[str] = set()
    """A hash of each row's id and label. By this, a row is still known after a column was added or edited."""


def with_label_metrics(plan: Plan, model: str, dataset: str, metrics: list[Metric], dataset_rows: int) -> list[Metric]:
    """The metrics, followed by those from labels. A judge's metric gets a note if its labels cannot be used."""
    questions = QuestionScores()
    labelled: dict[str, list[_Labelled]] = defaultdict(list)
    for index, rows in enumerate(by_question(read_lines(plan.results.scores(model, dataset), ScoreRow))):
        questions.add(rows)
        for row in rows:
            if row.outcome in UNSCORED:
                continue
            for name, label in row.human_labels.items():
                labelled[name].append(_Labelled(index, row, label))
    design = design_of(questions, dataset_rows)

    scorer_set = plan.config.scorer_set(model, dataset)
    by_name = {metric.metric: metric for metric in metrics}
    for name, source in scorer_set.human_label_sources(model, dataset).items():
        if problem := _why_unusable(plan, dataset, source, labelled[name]):
            by_name[name] = with_notes(by_name[name], problem)
            continue
        questions.pad([name])
        scale = scorer_set.bounds(name)
        assert scale, "Each mode that takes labels has a range."
        added = _label_metrics(by_name[name], np.array(questions.values[name]), design, labelled[name], scale)
        by_name |= {metric.metric: metric for metric in added}
    return list(by_name.values())


def _why_unusable(plan: Plan, dataset: str, source: str, labelled: list[_Labelled]) -> str:
    if len(labelled) < _MIN_LABELS:
        return f"not checked against labels: '{source}' has {len(labelled)} for these replies"
    if not in_metadata(source) and (changed := _count_changed_replies(plan, dataset, source, labelled)):
        return (
            f"not checked against labels: {changed} of the replies labelled in '{source}' have changed since. "
            "Label the new replies in a new column"
        )
    return ""


def _count_changed_replies(plan: Plan, dataset: str, column: str, labelled: list[_Labelled]) -> int:
    """How many labelled replies differ from those that the labels were first used with, which this records.

    A label stays in its column when the model, and so the reply, changes. It would then grade another reply.
    """
    path = plan.results.labelled_replies(digest(split_dataset(dataset)[0], column))
    seen = read_json(path, _SeenReplies) or _SeenReplies()
    replies = [digest(each.label.response, each.label.contexts) for each in labelled]
    rows = [digest(each.row.hashes) for each in labelled]
    ids = [digest(each.row.id, each.label.label) for each in labelled]
    all_seen = set().union(*seen.by_row.values())
    changed = 0
    for reply, row, row_id in zip(replies, rows, ids, strict=True):
        if row in seen.by_row:
            changed += reply not in seen.by_row[row]
        elif row_id in seen.ids:  # The row was edited, or it took the number of a row that has moved.
            changed += reply not in all_seen
    if not changed:
        for reply, row in zip(replies, rows, strict=True):
            seen.by_row.setdefault(row, set()).add(reply)
        seen.ids.update(ids)
        write_json(path, seen)
    return changed


def _label_metrics(
    metric: Metric, judged: Floats, design: SamplingDesign, labelled: list[_Labelled], scale: tuple[float, float]
) -> list[Metric]:
    """`judged` is the judge's score for each question, or NaN."""
    scored = np.flatnonzero(~np.isnan(judged))
    if metric.kind == "macro":
        shares = intervals.shares_of_mean(len(scored), design.subsets[scored], None)
    else:
        shares = intervals.shares_of_mean(len(scored), None, None if design.weights is None else design.weights[scored])
    clusters = design.clusters[scored]
    places = np.searchsorted(scored, [each.question for each in labelled])
    labels = [each.label for each in labelled]
    judge_scores = np.array([each.row.scores[metric.metric] for each in labelled], float)
    human_scores = np.array([label.score for label in labels])

    corrected = judge_errors.corrected_mean(
        judged[scored], clusters, shares, places, human_scores - judge_scores, scale
    )
    agrees = np.array([label.label == label.verdict for label in labels], float)
    agreement = intervals.mean(agrees, clusters[places], weights=shares[places])
    if labels[0].is_rating:
        span = scale[1] - scale[0]
        kappa = judge_errors.quadratic_kappa(judge_scores, human_scores, clusters[places], shares[places], span)
    else:
        kappa = judge_errors.kappa(*_numbered_verdicts(labels), clusters[places], shares[places])

    def from_labels(suffix: str, estimate: Estimate, n: int, note: str) -> Metric:
        return replace(
            as_metric(f"{metric.metric}_{suffix}", estimate, n, metric.outcomes), note=note, from_labels=True
        )

    note = f"{len(labels) - int(agrees.sum())} of {len(labels)} differ: see disagreements.csv"
    if not kappa:
        note += ", no kappa: all labels and verdicts are the same"
    added = [
        from_labels("corrected", corrected, metric.n, f"by {len(labels)} labels, which must be a random sample"),
        from_labels("agreement", agreement, len(labels), note),
    ]
    if kappa:
        added.append(from_labels("kappa", kappa, len(labels), "quadratic weights" if labels[0].is_rating else ""))
    return added


def _numbered_verdicts(labels: list[HumanLabel]) -> tuple[Labels, Labels]:
    """The judge's verdicts and the user's, with one number for each word."""
    words = [label.verdict for label in labels] + [label.label for label in labels]
    numbers = np.unique(words, return_inverse=True)[1]
    return numbers[: len(labels)], numbers[len(labels) :]
