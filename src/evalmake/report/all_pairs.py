"""Tests every pair of a run's models: on each metric, class, subset and group."""

from itertools import combinations

from evalmake.report.comparisons import RunComparisons, adjust_p_values, holm
from evalmake.report.group_tests import GroupTests
from evalmake.report.paired_scores import PairedScores
from evalmake.report.pairing import Pairing, Resamples
from evalmake.report.score_table import ScoreTable
from evalmake.report.summary import Summary

MAX_SUBSET_TESTS = 12_000
"""For one dataset: its subsets times the pairs of models. That is enough for 20 models on MMLU's 57 subjects."""
MAX_CORPUS_SUBSET_TESTS = 500
"""The same for a corpus metric, each of whose tests needs a bootstrap."""


class AllPairs:
    def __init__(self, summary: Summary) -> None:
        self._found = RunComparisons()
        self._group_tests = GroupTests(summary)

    def add(self, tables: list[ScoreTable]) -> None:
        """Compare the models on one dataset, from each one's scores on it."""
        found = self._found
        pairs = list(combinations(tables, 2))
        by_subset = len(tables[0].subset_numbers) > 1
        if by_subset and (reason := _why_no_subset_tests(tables[0], len(pairs))):
            found.untested_subsets[tables[0].entry.dataset] = reason
            by_subset = False
        resamples = Resamples()
        for a, b in pairs:
            pairing = Pairing(PairedScores(a, b), a.entry.label, b.entry.label, resamples)
            of_pair = pairing.comparisons()
            found.metrics += of_pair
            found.classes += pairing.class_comparisons(of_pair)
            if by_subset:
                found.subsets += pairing.subset_comparisons(of_pair).items()
            self._group_tests.add(pairing, of_pair)

    def finish(self, datasets: list[str]) -> RunComparisons:
        """Correct the p-values, and put the comparisons in the order of `datasets`."""
        found = self._found
        places = {dataset: place for place, dataset in enumerate(datasets)}
        found.metrics.sort(key=lambda each: places[each.dataset])
        adjust_p_values(found.metrics, one_run=True)
        holm(found.classes)
        found.groups = self._group_tests.comparisons()
        return found


def _why_no_subset_tests(table: ScoreTable, pairs: int) -> str:
    primary = table.entry.primary.metric
    if table.entry.is_sequential:
        return "The dataset has `until`, which decides on all subsets together. To compare subsets, run it in full."
    if primary in table.inputs:
        return f"{primary} comes from an `aggregate` function, which is tested only on the whole dataset."
    limit = MAX_CORPUS_SUBSET_TESTS if primary in table.counts else MAX_SUBSET_TESTS
    tests = pairs * len(table.subset_numbers)
    if tests > limit:
        return f"They would need {tests:,} tests, and the limit is {limit:,}. Run fewer models, or use larger subsets."
    return ""
