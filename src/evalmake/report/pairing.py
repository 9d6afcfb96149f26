"""The paired test of each metric, on the questions that two models' scores share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from evalmake.lmeval.scorer import recorded_formula
from evalmake.report.aggregates import aggregate_test
from evalmake.report.classes import class_tests
from evalmake.report.comparisons import Comparison, holm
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

    def __init__(self, scores: PairedScores, resamples: Resamples | None = None) -> None:
        self._scores = scores
        self._resamples = resamples or Resamples()
        self._a = scores.a
        self._b = scores.b
        self._primary = scores.b.entry.metrics[0].metric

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
        if not classes or not overall or self._scores.stopped:
            return []
        both = self._scores.scored_by_both(classes.metric)
        counts_a, counts_b = (counts[both] for counts in self._scores.counts(classes.metric))
        clusters, subsets, weights = self._scores.design(classes.metric, both)
        if subsets is not None:
            weights = intervals.shares_of_mean(len(subsets), subsets, None)
        ids = [self._a.ids[index] for index in self._scores.in_a[both].tolist()]
        return list(class_tests(overall, classes.labels, ids, counts_a, counts_b, clusters, weights))

    def subset_comparisons(self, comparisons: list[Comparison]) -> dict[str, Comparison]:
        """By subset, the test of the primary metric, given the pair's `comparisons`. They are corrected together."""
        overall = next((each for each in comparisons if each.primary), None)
        if not overall:
            return {}
        metric = overall.metric
        values_a, values_b = self._scores.values(metric)
        gains = self._scores.gains(metric)
        scored = np.flatnonzero(~np.isnan(gains))
        if metric in self._a.counts:
            counts_a, counts_b = self._scores.counts(metric)
            bootstraps = self._bootstraps_of(metric)
        by_subset = {}
        for places in intervals.indices_by_label(self._scores.subsets[scored]):
            chosen = scored[places]
            clusters = intervals.renumbered(self._scores.clusters[chosen])
            if metric not in self._a.counts:
                test = paired.of_means(values_a[chosen], values_b[chosen], clusters)
            elif _is_empty_ratio(counts_a[chosen]) == _is_empty_ratio(counts_b[chosen]):
                test = paired.of_corpora(
                    counts_a[chosen], counts_b[chosen], bootstraps.formula, clusters, bootstraps=bootstraps
                )
            else:
                continue
            in_a = self._scores.in_a[chosen]
            by_subset[self._a.subset(in_a[0])] = replace(overall, note="", **self._findings(test, in_a, gains[chosen]))
        holm(list(by_subset.values()))
        return by_subset

    def cluster_differences(self, metric: str) -> Floats | None:
        """What each cluster adds to B minus A, without the zeros. A user's `aggregate` function has no such parts.

        Nor has a dataset with `until`, for which a test of their sum would not hold.
        """
        if metric in self._b.inputs or self._scores.stopped:
            return None
        values_a, values_b = self._scores.values(metric)
        both = self._scores.scored_by_both(metric)
        clusters, subsets, weights = self._scores.design(metric, both)
        if metric in self._a.counts:
            counts_a, counts_b = (counts[both] for counts in self._scores.counts(metric))
            formula = self._bootstraps_of(metric).formula
            differences = paired.linearized_differences(counts_a, counts_b, formula, subsets, weights)
        else:
            differences = (values_b - values_a)[both] * intervals.shares_of_mean(len(clusters), subsets, weights)
        sums = np.asarray(np.bincount(clusters, differences), np.float64)
        return sums[np.flatnonzero(sums)]

    def _compare(self, metric: str, name_a: str, name_b: str) -> Comparison | None:
        both = self._scores.scored_by_both(metric)
        test = self._test(metric, both) if both.any() else None
        if not test:
            return None
        return self._comparison(metric, name_a, name_b, test, self._scores.in_a[both], self._scores.gains(metric)[both])

    def _test(self, metric: str, both: Chosen) -> paired.PairedTest | None:
        scores = self._scores
        if scores.stopped:
            return sequential_test(scores, scores.stopped, metric)
        design = scores.design(metric, both)
        if metric not in self._a.counts:
            values_a, values_b = scores.values(metric)
            return paired.of_means(values_a[both], values_b[both], *design)
        counts_a, counts_b = (counts[both] for counts in scores.counts(metric))
        if _is_empty_ratio(counts_a) != _is_empty_ratio(counts_b):
            return None
        bootstraps = self._bootstraps_of(metric)
        return paired.of_corpora(counts_a, counts_b, bootstraps.formula, *design, bootstraps)

    def _compare_aggregate(self, metric: str, name_a: str, name_b: str) -> Comparison | None:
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
        return self._comparison(metric, name_a, name_b, test, in_a, np.zeros(len(in_a))) if test else None

    def _comparison(
        self, metric: str, name_a: str, name_b: str, test: paired.PairedTest, in_a: Labels, gains: Floats
    ) -> Comparison:
        return Comparison(
            dataset=self._a.entry.dataset,
            metric=metric,
            lower_is_better=self._scores.lower_is_better(metric),
            primary=metric == self._primary,
            model_a=name_a,
            model_b=name_b,
            note=self._note(metric, name_a, name_b),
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

    def _note(self, metric: str, name_a: str, name_b: str) -> str:
        a, b = self._a, self._b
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
