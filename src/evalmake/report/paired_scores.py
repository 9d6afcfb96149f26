"""Two models' scores on one dataset, lined up by question."""

import numpy as np
from numpy.typing import NDArray

from evalmake.report.matching import shared_questions
from evalmake.report.score_table import ScoreTable
from evalmake.scoring.aggregate import question_counts
from evalmake.stats.design import merge_clusters, sampling_weights
from evalmake.stats.intervals import Floats, Labels

Chosen = NDArray[np.bool_]
"""For each shared question, whether it counts."""


class PairedScores:
    """Every array here has one entry for each question that the two share. `in_a` and `in_b` are its indices."""

    def __init__(self, a: ScoreTable, b: ScoreTable) -> None:
        self.a = a
        self.b = b
        stopped = [table for table in (a, b) if table.entry.is_sequential]
        self.stopped = min(stopped, key=lambda table: len(table.ids), default=None)
        """The side on which `until` stopped first."""
        self.in_a, self.in_b = shared_questions(a, b)
        if not len(self.in_a):
            return  # There will be no comparison, so no design is needed.
        self.subsets = a.design.subsets[self.in_a]
        self.clusters = merge_clusters(a.design.clusters[self.in_a], b.design.clusters[self.in_b])
        self._weights = _shared_weights((a, self.in_a), (b, self.in_b))

    def values(self, metric: str) -> tuple[Floats, Floats]:
        return np.asarray(self.a.values[metric])[self.in_a], np.asarray(self.b.values[metric])[self.in_b]

    def design(self, metric: str, chosen: Chosen) -> tuple[Labels, Labels | None, Floats | None]:
        """The clusters, subsets and weights of the chosen questions, as the paired tests take them."""
        if self.is_macro(metric):
            return self.clusters[chosen], self.subsets[chosen], None
        return self.clusters[chosen], None, None if self._weights is None else self._weights[chosen]

    def scored_shares(self, metric: str) -> tuple[Floats, Floats]:
        return scored_shares(self.a, metric)[self.in_a], scored_shares(self.b, metric)[self.in_b]

    def lost_shares(self, metric: str) -> Floats:
        """The share of A's scores on each question that B lacks. With repeats, it can lie between 0 and 1."""
        scored_a, scored_b = self.scored_shares(metric)
        lost: Floats = np.divide(scored_a - scored_b, scored_a, out=np.zeros(len(scored_a)), where=scored_a > scored_b)
        return lost

    def is_macro(self, metric: str) -> bool:
        reported = self.a.entry.metric(metric)
        return bool(reported and reported.kind == "macro")

    def lower_is_better(self, metric: str) -> bool:
        metrics = self.a.entry.metrics + self.b.entry.metrics
        return any(each.lower_is_better for each in metrics if each.metric == metric)

    def questions_with_lost_scores(self, metric: str) -> tuple[int, int]:
        """On how many questions A lacks scores that B has, and on how many B lacks scores that A has."""
        scored_a, scored_b = self.scored_shares(metric)
        return int(np.count_nonzero(scored_a < scored_b)), int(np.count_nonzero(scored_b < scored_a))

    def observations(self, metric: str) -> tuple[Floats, Floats]:
        """What a test takes from each side: a row of counts for a corpus metric, and a value for any other."""
        if metric not in self.a.counts:
            return self.values(metric)
        return question_counts(self.a, metric)[self.in_a], question_counts(self.b, metric)[self.in_b]

    def ids(self, chosen: Chosen | Labels) -> list[str | int]:
        """What A calls the chosen questions."""
        return [self.a.ids[index] for index in self.in_a[chosen].tolist()]

    def scored_by_both(self, metric: str) -> Chosen:
        values_a, values_b = self.values(metric)
        return ~np.isnan(values_a + values_b)

    def gains(self, metric: str) -> Floats:
        """How much better B did. NaN where a side has no score."""
        values_a, values_b = self.values(metric)
        return values_a - values_b if self.lower_is_better(metric) else values_b - values_a


def scored_shares(table: ScoreTable, metric: str) -> Floats:
    """For each question of the table, the share of its repeats that have a score."""
    if metric in table.inputs:
        rows_with_inputs = np.bincount(table.input_questions[metric], minlength=len(table.ids))
        return np.asarray(rows_with_inputs / np.diff(table.starts), np.float64)
    shares: Floats = np.where(np.isnan(np.asarray(table.values[metric])), 0.0, 1.0)
    for index, share in table.partly_scored[metric].items():
        shares[index] = share
    return shares


def _shared_weights(*sides: tuple[ScoreTable, Labels]) -> Floats | None:
    """The sampling weights of the shared questions. They come from the smaller of the sides that `limit` drew."""
    drawn = [(table, indices) for table, indices in sides if all(table.subset_sizes)]
    if not drawn:
        return None
    table, indices = min(drawn, key=lambda side: len(side[0].ids))
    present, subsets = np.unique(table.design.subsets[indices], return_inverse=True)
    return sampling_weights(subsets, np.asarray(table.subset_sizes)[present], table.design.unreached)
