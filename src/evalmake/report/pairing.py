"""The paired test of each metric, on the questions that two models' scores share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from evalmake.lmeval.scorer import recorded_formula
from evalmake.report.aggregates import aggregate_test
from evalmake.report.classes import class_tests
from evalmake.report.comparisons import SEQUENTIAL, SIGNIFICANT, Comparison, holm
from evalmake.report.matching import shared_questions
from evalmake.report.score_table import ScoreTable
from evalmake.report.thresholds import exceeds, worst_of_scale
from evalmake.scoring.aggregate import design_of, question_counts
from evalmake.scoring.formulas import corpus_formula
from evalmake.scoring.stopped import bounded_scale, question_weights
from evalmake.scoring.whole_dataset import Aggregate, why_no_bootstrap
from evalmake.stats import intervals, paired, sequential
from evalmake.stats.design import SamplingDesign, merge_clusters, sampling_weights
from evalmake.stats.intervals import Floats, Labels
from evalmake.stats.sequential import Scores


@dataclass
class Resamples:
    """By metric, what the pairs of one run's dataset share, so that each model is resampled only once."""

    corpora: dict[str, paired.Bootstraps] = field(default_factory=dict)
    aggregates: dict[str, Aggregate] = field(default_factory=dict)


class Pairing:
    """Two models' scores on one dataset. Every array here has one entry for each question that they share."""

    def __init__(self, a: ScoreTable, b: ScoreTable, resamples: Resamples | None = None) -> None:
        self._resamples = resamples or Resamples()
        self._a = a
        self._b = b
        self._primary = b.entry.metrics[0].metric
        stopped = [table for table in (a, b) if table.entry.is_sequential]
        self._stopped = min(stopped, key=lambda table: len(table.ids), default=None)
        """The side on which `until` stopped first."""
        self._in_a, self._in_b = shared_questions(a, b)
        if not len(self._in_a):
            return  # There will be no comparison, so no design is needed.
        design_a = design_of(a, a.entry.provenance["of"])
        design_b = design_of(b, b.entry.provenance["of"])
        self._subsets = design_a.subsets[self._in_a]
        self._clusters = merge_clusters(design_a.clusters[self._in_a], design_b.clusters[self._in_b])
        self._weights = _shared_weights((a, design_a, self._in_a), (b, design_b, self._in_b))

    def comparisons(self, name_a: str, name_b: str) -> list[Comparison]:
        """One for each metric that both sides have on some shared question."""
        comparisons = []
        for metric in self._a.entry.metrics:
            name = metric.metric
            if name not in self._b.values or (name in self._a.counts) != (name in self._b.counts):
                continue
            if name in ("pass@1", "pass^1") and name != self._primary:
                continue  # It equals `accuracy`, and would only make the correction harsher.
            compare = self._compare_aggregate if name in self._b.inputs else self._compare
            if comparison := compare(name, name_a, name_b):
                comparisons.append(comparison)
        return comparisons

    def class_comparisons(self, comparisons: list[Comparison]) -> list[Comparison]:
        """One for each class's precision and recall, given the pair's `comparisons`. Both sides are from one run."""
        classes = self._a.entry.classes
        overall = next((each for each in comparisons if classes and each.metric == classes.metric), None)
        if not classes or not overall or self._stopped:
            return []
        values_a, values_b = self._values(classes.metric)
        both = ~np.isnan(values_a + values_b)
        counts_a = question_counts(self._a, classes.metric)[self._in_a[both]]
        counts_b = question_counts(self._b, classes.metric)[self._in_b[both]]
        clusters, subsets, weights = self._design(classes.metric, both)
        if subsets is not None:
            weights = intervals.shares_of_mean(len(subsets), subsets, None)
        ids = [self._a.ids[index] for index in self._in_a[both].tolist()]
        return list(class_tests(overall, classes.labels, ids, counts_a, counts_b, clusters, weights))

    def subset_comparisons(self, comparisons: list[Comparison]) -> dict[str, Comparison]:
        """By subset, the test of the primary metric, given the pair's `comparisons`. They are corrected together."""
        overall = next((each for each in comparisons if each.primary), None)
        if not overall:
            return {}
        metric = overall.metric
        values_a, values_b = self._values(metric)
        gains = values_a - values_b if overall.lower_is_better else values_b - values_a
        scored = np.flatnonzero(~np.isnan(gains))
        if metric in self._a.counts:
            counts_a = question_counts(self._a, metric)[self._in_a]
            counts_b = question_counts(self._b, metric)[self._in_b]
            bootstraps = self._bootstraps_of(metric)
        by_subset = {}
        for places in intervals.indices_by_label(self._subsets[scored]):
            chosen = scored[places]
            clusters = intervals.renumbered(self._clusters[chosen])
            if metric not in self._a.counts:
                test = paired.of_means(values_a[chosen], values_b[chosen], clusters)
            elif _is_empty_ratio(counts_a[chosen]) == _is_empty_ratio(counts_b[chosen]):
                test = paired.of_corpora(
                    counts_a[chosen], counts_b[chosen], bootstraps.formula, clusters, bootstraps=bootstraps
                )
            else:
                continue
            in_a = self._in_a[chosen]
            by_subset[self._a.subset(in_a[0])] = replace(overall, note="", **self._findings(test, in_a, gains[chosen]))
        holm(list(by_subset.values()))
        return by_subset

    def cluster_differences(self, metric: str) -> Floats | None:
        """What each cluster adds to B minus A, without the zeros. A user's `aggregate` function has no such parts.

        Nor has a dataset with `until`, for which a test of their sum would not hold.
        """
        if metric in self._b.inputs or self._stopped:
            return None
        values_a, values_b = self._values(metric)
        both = ~np.isnan(values_a + values_b)
        clusters, subsets, weights = self._design(metric, both)
        if metric in self._a.counts:
            counts_a = question_counts(self._a, metric)[self._in_a[both]]
            counts_b = question_counts(self._b, metric)[self._in_b[both]]
            formula = self._bootstraps_of(metric).formula
            differences = paired.linearized_differences(counts_a, counts_b, formula, subsets, weights)
        else:
            differences = (values_b - values_a)[both] * intervals.shares_of_mean(len(clusters), subsets, weights)
        sums = np.asarray(np.bincount(clusters, differences), np.float64)
        return sums[np.flatnonzero(sums)]

    def questions_with_lost_scores(self, metric: str) -> int:
        return int(np.count_nonzero(self._lost_shares(metric)))

    def lost_scores_could_hide_drop(self, metric: str, tolerated: float) -> bool:
        """Whether B would be significantly worse, beyond `tolerated`, if each lost score had the worst value.

        A corpus metric is tested on its values for single questions here, because lost scores have no counts. Those
        do not give the size of its drop, so none is tolerated.
        """
        lost = self._lost_shares(metric)
        if not lost.any():
            return False
        if metric in self._a.inputs:
            return True  # What would be worst for a user's `aggregate` function is not known.
        values_a, values_b = self._values(metric)
        lower_is_better = self._lower_is_better(metric)
        worst = next((worst_of_scale(each) for each in self._b.entry.metrics if each.metric == metric), None)
        if worst is None:
            worst = _worst_value(np.concatenate([values_a, values_b]), lower_is_better)
        worst_case_b = np.nan_to_num(values_b) * (1 - lost) + worst * lost
        scored = ~np.isnan(values_a)
        clusters, subsets, weights = self._design(metric, scored)
        differences = (worst_case_b - values_a)[scored] * intervals.shares_of_mean(len(clusters), subsets, weights)
        drop = float(differences.sum() if lower_is_better else -differences.sum())
        is_worse = exceeds(drop, 0 if metric in self._a.counts else tolerated)
        return is_worse and paired.permutation(differences, clusters) < SIGNIFICANT

    def _compare(self, metric: str, name_a: str, name_b: str) -> Comparison | None:
        values_a, values_b = self._values(metric)
        both = ~np.isnan(values_a + values_b)
        if not both.any():
            return None
        in_a, in_b = self._in_a[both], self._in_b[both]
        design = self._design(metric, both)
        if self._stopped:
            sequential_test = self._sequential_test(self._stopped, metric, both)
            if not sequential_test:
                return None
            test = sequential_test
        elif metric in self._a.counts:
            counts_a = question_counts(self._a, metric)[in_a]
            counts_b = question_counts(self._b, metric)[in_b]
            if _is_empty_ratio(counts_a) != _is_empty_ratio(counts_b):
                return None
            bootstraps = self._bootstraps_of(metric)
            test = paired.of_corpora(counts_a, counts_b, bootstraps.formula, *design, bootstraps)
        else:
            test = paired.of_means(values_a[both], values_b[both], *design)
        gains = (values_a - values_b if self._lower_is_better(metric) else values_b - values_a)[both]
        return self._comparison(metric, name_a, name_b, test, in_a, gains)

    def _sequential_test(self, stopped: ScoreTable, metric: str, both: NDArray[np.bool_]) -> paired.PairedTest | None:
        """The test that holds although `until` looked along the way. Only means of bounded values have one."""
        stopping = stopped.entry.stopping
        scale = next((bounded_scale(each, stopped) for each in stopped.entry.metrics if each.metric == metric), None)
        if not stopping or not scale:
            return None
        values_a, values_b = self._values(metric)
        known = np.concatenate([values_a[both], values_b[both]])
        if exceeds(scale[0], known.min()) or exceeds(known.max(), scale[1]):
            return None
        weights = question_weights(stopped, stopping)[self._in_a if stopped is self._a else self._in_b]
        if stopping.goal == "baseline" and stopped is self._b:
            weights = weights * ~np.isnan(values_a)  # As when it stopped, what the baseline lacks is left out.
        a = Scores(sequential.unit_scores(values_a, scale), scored_shares(self._a, metric)[self._in_a])
        b = Scores(sequential.unit_scores(values_b, scale), scored_shares(self._b, metric)[self._in_b])
        shares = intervals.shares_of_mean(int(both.sum()), *self._design(metric, both)[1:])
        mean_a, mean_b = float(values_a[both] @ shares), float(values_b[both] @ shares)
        span = scale[1] - scale[0]
        difference, p_value = sequential.paired(a, b, mean_b - mean_a, span, weights, self._clusters)
        return paired.PairedTest(mean_a, mean_b, difference, p_value, SEQUENTIAL)

    def _compare_aggregate(self, metric: str, name_a: str, name_b: str) -> Comparison | None:
        """No single question has a value for such a metric, so none is listed as better or worse."""
        both = scored_shares(self._a, metric)[self._in_a] * scored_shares(self._b, metric)[self._in_b] > 0
        if metric not in self._a.inputs or not both.any() or self._stopped:
            return None
        in_a, in_b = self._in_a[both], self._in_b[both]
        clusters, subsets, weights = self._design(metric, both)
        if why_no_bootstrap(clusters, subsets is not None, weights):
            return None
        test = aggregate_test(metric, self._a, self._b, in_a, in_b, clusters, self._resamples.aggregates)
        return self._comparison(metric, name_a, name_b, test, in_a, np.zeros(len(in_a))) if test else None

    def _comparison(
        self, metric: str, name_a: str, name_b: str, test: paired.PairedTest, in_a: Labels, gains: Floats
    ) -> Comparison:
        return Comparison(
            dataset=self._a.entry.dataset,
            metric=metric,
            lower_is_better=self._lower_is_better(metric),
            primary=metric == self._primary,
            model_a=name_a,
            model_b=name_b,
            note=self._note(metric),
            **self._findings(test, in_a, gains),
        )

    def _findings(self, test: paired.PairedTest, in_a: Labels, gains: Floats) -> dict[str, Any]:
        """A comparison's numbers. `gains` says how much better B did on each of A's questions `in_a`."""
        return {
            "value_a": test.a,
            "value_b": test.b,
            "n": len(in_a),
            "difference": test.difference.value,
            "ci_low": test.difference.low,
            "ci_high": test.difference.high,
            "p_value": test.p_value,
            "test": test.test,
            "only_a": [self._a.ids[index] for index in in_a[gains < 0].tolist()],
            "only_b": [self._a.ids[index] for index in in_a[gains > 0].tolist()],
        }

    def _bootstraps_of(self, metric: str) -> paired.Bootstraps:
        if metric not in self._resamples.corpora:
            self._resamples.corpora[metric] = paired.Bootstraps(self._formula(metric))
        return self._resamples.corpora[metric]

    def _formula(self, metric: str) -> intervals.CorpusFormula:
        entry = self._a.entry
        if "lm_eval" in entry.provenance["task"]:
            return recorded_formula(entry.provenance, metric)
        return corpus_formula(metric, entry.dataset, entry.provenance, self._b.entry.provenance)

    def _values(self, metric: str) -> tuple[Floats, Floats]:
        return np.asarray(self._a.values[metric])[self._in_a], np.asarray(self._b.values[metric])[self._in_b]

    def _design(self, metric: str, chosen: NDArray[np.bool_]) -> tuple[Labels, Labels | None, Floats | None]:
        """The clusters, subsets and weights of the chosen questions, as the paired tests take them."""
        if self._is_macro(metric):
            return self._clusters[chosen], self._subsets[chosen], None
        return self._clusters[chosen], None, None if self._weights is None else self._weights[chosen]

    def _lost_shares(self, metric: str) -> Floats:
        """The share of A's scores on each question that B lacks. With repeats, it can lie between 0 and 1."""
        scored_a = scored_shares(self._a, metric)[self._in_a]
        scored_b = scored_shares(self._b, metric)[self._in_b]
        lost: Floats = np.divide(scored_a - scored_b, scored_a, out=np.zeros(len(scored_a)), where=scored_a > scored_b)
        return lost

    def _is_macro(self, metric: str) -> bool:
        return any(each.kind == "macro" for each in self._a.entry.metrics if each.metric == metric)

    def _lower_is_better(self, metric: str) -> bool:
        metrics = self._a.entry.metrics + self._b.entry.metrics
        return any(each.lower_is_better for each in metrics if each.metric == metric)

    def _note(self, metric: str) -> str:
        a, b = self._a, self._b
        notes = []
        if self._is_macro(metric):
            notes.append("macro average")
        if self._stopped:
            notes.append("valid under stopping")
        elif len(self._in_a) < max(len(a.ids), len(b.ids)):
            notes.append(f"{len(self._in_a)} shared, of {len(a.ids)} and {len(b.ids)} questions")
        if lost := self.questions_with_lost_scores(metric):
            notes.append(f"B lacks scores that A has, on {lost} of {len(self._in_a)} questions")
        if a.entry.provenance["evalmake"] != b.entry.provenance["evalmake"]:
            notes.append("scored by different versions of evalmake")
        return "; ".join(notes)


def _is_empty_ratio(counts: Floats) -> bool:
    """Such as the precision of a class that is never answered. A test of it would find no difference from any value."""
    return counts.shape[1] == 2 and not counts.any()


def scored_shares(table: ScoreTable, metric: str) -> Floats:
    """For each question of the table, the share of its repeats that have a score."""
    if metric in table.inputs:
        rows_with_inputs = np.bincount(table.input_questions[metric], minlength=len(table.ids))
        return np.asarray(rows_with_inputs / np.diff(table.starts), np.float64)
    shares: Floats = np.where(np.isnan(np.asarray(table.values[metric])), 0.0, 1.0)
    for index, share in table.partly_scored[metric].items():
        shares[index] = share
    return shares


def _worst_value(values: Floats, lower_is_better: bool) -> float:
    """For a share, 0 or 1. Other metrics have no known limit, so they get a value well beyond the worst one seen."""
    lowest, highest = float(np.nanmin(values)), float(np.nanmax(values))
    if lowest >= 0 and highest <= 1:
        return 1.0 if lower_is_better else 0.0
    margin = highest - lowest or 1.0
    return highest + margin if lower_is_better else lowest - margin


def _shared_weights(*sides: tuple[ScoreTable, SamplingDesign, Labels]) -> Floats | None:
    """The sampling weights of the shared questions. They come from the smaller of the sides that `limit` drew."""
    drawn = [(table, design, indices) for table, design, indices in sides if all(table.subset_sizes)]
    if not drawn:
        return None
    table, design, indices = min(drawn, key=lambda side: len(side[0].ids))
    present, subsets = np.unique(design.subsets[indices], return_inverse=True)
    return sampling_weights(subsets, np.asarray(table.subset_sizes)[present], design.unreached)
