"""The paired test of each metric, on the questions that two models' scores share."""

from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from evalmake.lmeval.scorer import recorded_formula
from evalmake.report.aggregates import aggregate_test
from evalmake.report.classes import class_tests
from evalmake.report.comparisons import Comparison, findings, holm
from evalmake.report.paired_scores import Chosen, PairedScores
from evalmake.report.sequential_test import sequential_test
from evalmake.scoring.formulas import corpus_formula
from evalmake.scoring.whole_dataset import Aggregate, why_no_bootstrap
from evalmake.stats import intervals, paired
from evalmake.stats.intervals import Floats, Labels


@dataclass
class Resamples:
    """By metric, what the pairs of one run's dataset share, so that each model is resampled only once."""

    corpora: dict[str, paired.Bootstraps] = field(default_factory=dict)
    aggregates: dict[str, Aggregate] = field(default_factory=dict)


class Pairing:
    """The tests of two models on one dataset."""

    def __init__(self, scores: PairedScores, name_a: str, name_b: str, resamples: Resamples | None = None) -> None:
        self._scores = scores
        self._name_a = name_a
        self._name_b = name_b
        self._resamples = resamples or Resamples()
        self._a = scores.a
        self._b = scores.b
        self._primary = scores.b.entry.primary.metric

    def comparisons(self) -> list[Comparison]:
        """One for each metric that both sides have on some shared question."""
        comparisons = []
        for metric in self._a.entry.metrics:
            name = metric.metric
            if name not in self._b.values or (name in self._a.counts) != (name in self._b.counts):
                continue
            if name in ("pass@1", "pass^1") and name != self._primary:
                continue  # It equals `accuracy`, and would only make the correction harsher.
            compare = self._compare_aggregate if name in self._b.inputs else self._compare
            if comparison := compare(name):
                comparisons.append(comparison)
        return comparisons

    def class_comparisons(self, comparisons: list[Comparison]) -> list[Comparison]:
        """One for each class's precision and recall, given the pair's `comparisons`. Both sides are from one run."""
        classes = self._a.entry.classes
        overall = next((each for each in comparisons if classes and each.metric == classes.metric), None)
        if not classes or not overall or self._scores.stopped:
            return []
        both = self._scores.scored_by_both(classes.metric)
        counts_a, counts_b = self._scores.observations(classes.metric)
        clusters, subsets, weights = self._scores.design(classes.metric, both)
        if subsets is not None:
            weights = intervals.shares_of_mean(len(subsets), subsets, None)
        ids = self._scores.ids(both)
        return list(class_tests(overall, classes.labels, ids, counts_a[both], counts_b[both], clusters, weights))

    def subset_comparisons(self, comparisons: list[Comparison]) -> dict[str, Comparison]:
        """By subset, the test of the primary metric, given the pair's `comparisons`. They are corrected together."""
        overall = next((each for each in comparisons if each.primary), None)
        if not overall:
            return {}
        metric = overall.metric
        a, b = self._scores.observations(metric)
        gains = self._scores.gains(metric)
        scored = np.flatnonzero(~np.isnan(gains))
        by_subset = {}
        for places in intervals.indices_by_label(self._scores.subsets[scored]):
            chosen = scored[places]
            if test := self._test(metric, a[chosen], b[chosen], intervals.renumbered(self._scores.clusters[chosen])):
                subset = self._a.subset(self._scores.in_a[chosen[0]])
                by_subset[subset] = replace(overall, note="", **findings(test, self._scores.ids(chosen), gains[chosen]))
        holm(list(by_subset.values()))
        return by_subset

    def cluster_differences(self, metric: str) -> Floats | None:
        """What each cluster adds to B minus A, without the zeros. A user's `aggregate` function has no such parts.

        Nor has a dataset with `until`, for which a test of their sum would not hold.
        """
        if metric in self._b.inputs or self._scores.stopped:
            return None
        both = self._scores.scored_by_both(metric)
        a, b = (side[both] for side in self._scores.observations(metric))
        clusters, subsets, weights = self._scores.design(metric, both)
        if metric in self._a.counts:
            differences = paired.linearized_differences(a, b, self._bootstraps_of(metric).formula, subsets, weights)
        else:
            differences = (b - a) * intervals.shares_of_mean(len(clusters), subsets, weights)
        sums = np.asarray(np.bincount(clusters, differences), np.float64)
        return sums[np.flatnonzero(sums)]

    def _compare(self, metric: str) -> Comparison | None:
        scores = self._scores
        both = scores.scored_by_both(metric)
        if not both.any():
            return None
        if scores.stopped:
            test = sequential_test(scores, scores.stopped, metric)
        else:
            a, b = scores.observations(metric)
            test = self._test(metric, a[both], b[both], *scores.design(metric, both))
        return self._comparison(metric, test, both, scores.gains(metric)) if test else None

    def _test(
        self,
        metric: str,
        a: Floats,
        b: Floats,
        clusters: Labels,
        subsets: Labels | None = None,
        weights: Floats | None = None,
    ) -> paired.PairedTest | None:
        """`a` and `b` are the observations of the questions to test."""
        if metric not in self._a.counts:
            return paired.of_means(a, b, clusters, subsets, weights)
        if _is_empty_ratio(a) != _is_empty_ratio(b):
            return None
        bootstraps = self._bootstraps_of(metric)
        return paired.of_corpora(a, b, bootstraps.formula, clusters, subsets, weights, bootstraps)

    def _compare_aggregate(self, metric: str) -> Comparison | None:
        """No single question has a value for such a metric, so none is listed as better or worse."""
        shares_a, shares_b = self._scores.scored_shares(metric)
        both = shares_a * shares_b > 0
        if metric not in self._a.inputs or not both.any() or self._scores.stopped:
            return None
        in_a, in_b = self._scores.in_a[both], self._scores.in_b[both]
        clusters, subsets, weights = self._scores.design(metric, both)
        if why_no_bootstrap(clusters, subsets is not None, weights):
            return None
        test = aggregate_test(metric, self._a, self._b, in_a, in_b, clusters, self._resamples.aggregates)
        return self._comparison(metric, test, both, np.zeros(len(both))) if test else None

    def _comparison(self, metric: str, test: paired.PairedTest, chosen: Chosen, gains: Floats) -> Comparison:
        return Comparison(
            dataset=self._a.entry.dataset,
            metric=metric,
            lower_is_better=self._scores.lower_is_better(metric),
            primary=metric == self._primary,
            model_a=self._name_a,
            model_b=self._name_b,
            note=self._note(metric),
            **findings(test, self._scores.ids(chosen), gains[chosen]),
        )

    def _bootstraps_of(self, metric: str) -> paired.Bootstraps:
        if metric not in self._resamples.corpora:
            self._resamples.corpora[metric] = paired.Bootstraps(self._formula(metric))
        return self._resamples.corpora[metric]

    def _formula(self, metric: str) -> intervals.CorpusFormula:
        entry = self._a.entry
        if "lm_eval" in entry.provenance["task"]:
            return recorded_formula(entry.provenance, metric)
        return corpus_formula(metric, entry.dataset, entry.provenance, self._b.entry.provenance)

    def _note(self, metric: str) -> str:
        a, b = self._a, self._b
        name_a, name_b = self._name_a, self._name_b
        notes = []
        if self._scores.is_macro(metric):
            notes.append("macro average")
        if self._scores.stopped:
            notes.append("valid under stopping")
        elif len(self._scores.in_a) < max(len(a.ids), len(b.ids)):
            notes.append(f"{len(self._scores.in_a)} shared, of {len(a.ids)} and {len(b.ids)} questions")
        # The models are named, because the page can swap A and B.
        lost_by_a, lost_by_b = self._scores.questions_with_lost_scores(metric)
        for lost, name, other in ((lost_by_a, name_a, name_b), (lost_by_b, name_b, name_a)):
            if lost:
                notes.append(f"{name} lacks scores that {other} has, on {lost} of {len(self._scores.in_a)} questions")
        if a.entry.provenance["evalmake"] != b.entry.provenance["evalmake"]:
            notes.append("scored by different versions of evalmake")
        return "; ".join(notes)


def _is_empty_ratio(counts: Floats) -> bool:
    """Such as the precision of a class that is never answered. A test of it would find no difference from any value."""
    return counts.shape[1] == 2 and not counts.any()
