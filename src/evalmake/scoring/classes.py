"""Each class's precision and recall, and the confusion matrix, from the counts that `classify` gives for macro F1.

Those counts are three blocks with a number for each label: answered rightly, wanted by the target, and answered.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from evalmake.records import Classes, Metric, ScoreRow
from evalmake.scoring.metrics import as_metric
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.scoring.scorers.classify import Classify
from evalmake.stats import classification
from evalmake.stats.intervals import Floats, Labels


class ConfusionCounter:
    def __init__(self, metric: str, labels: Sequence[str]) -> None:
        """`metric` is what macro F1 is called in the results."""
        self.metric = metric
        self._labels = list(labels)
        self._confusion = [[0] * (len(labels) + 1) for _ in labels]

    def take(self, row: ScoreRow) -> None:
        if counts := row.counts.get(self.metric):
            size = len(self._labels)
            target = counts[size : 2 * size].index(1)
            answer = [*counts[2 * size :], 1].index(1)  # The last column is for replies without a label.
            self._confusion[target][answer] += 1

    def classes(self, counts: Floats, clusters: Labels, weights: Floats | None) -> Classes:
        """`counts` has a row for each question that has a score."""
        fractions = class_fractions(self._labels, counts)
        metrics = [_proportion(name, parts, clusters, weights) for name, parts in fractions]
        return Classes(metric=self.metric, labels=self._labels, confusion=self._confusion, metrics=metrics)


def confusion_counter(scorers: ScorerSet) -> ConfusionCounter | None:
    """For the first scorer that classifies."""
    for scorer in scorers.scorers:
        if isinstance(scorer, Classify):
            return ConfusionCounter(scorers.name_of(scorer, "macro_f1"), scorer.label_texts())
    return None


def class_fractions(labels: Sequence[str], counts: Floats) -> Iterator[tuple[str, Floats]]:
    """The name of each class's precision and recall, with each question's part of its numerator and denominator."""
    size = len(labels)
    for number, label in enumerate(labels):
        yield f"precision_{label}", counts[:, [number, 2 * size + number]]
        yield f"recall_{label}", counts[:, [number, size + number]]


def _proportion(name: str, fractions: Floats, clusters: Labels, weights: Floats | None) -> Metric:
    counted = fractions[:, 1] > 0
    if not counted.any():
        note = "no reply gives this label" if name.startswith("precision") else "no scored row has this label"
        return Metric(metric=name, value=0.0, note=note)
    estimate = classification.proportion(fractions, clusters, np.ones(len(fractions)) if weights is None else weights)
    return as_metric(name, estimate, int(counted.sum()))
