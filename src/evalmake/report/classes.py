"""The paired tests of each class's precision and recall."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from evalmake.report.comparisons import Comparison, findings
from evalmake.scoring.classes import class_fractions
from evalmake.scoring.scorers.classify import ratio
from evalmake.stats import paired
from evalmake.stats.intervals import Floats, Labels

_ContingencyTable = frozenset[tuple[tuple[float, ...], int]]
"""Each combination of A's and B's numerator and denominator that occurs, with its number of questions."""


def class_tests(
    overall: Comparison,
    labels: list[str],
    ids: list[str | int],
    counts_a: Floats,
    counts_b: Floats,
    clusters: Labels,
    weights: Floats | None,
) -> Iterator[Comparison]:
    """`overall` is the comparison of macro F1. A class that one side never answers has no test of its precision."""
    are_independent = weights is None and len(np.unique(clusters)) == len(clusters)
    for (name, a), (_, b) in zip(class_fractions(labels, counts_a), class_fractions(labels, counts_b), strict=True):
        if not (a[:, 1].any() and b[:, 1].any()):
            continue
        counted = np.flatnonzero(a[:, 1] + b[:, 1])
        a, b = a[counted], b[counted]
        is_recall = name.startswith("recall")
        if are_independent:
            table = Counter(zip(*a.T.tolist(), *b.T.tolist(), strict=True))
            test = _test_of_table(is_recall, frozenset(table.items()))
        else:
            test = _test(is_recall, a, b, clusters[counted], None if weights is None else weights[counted])
        gains = b[:, 0] - a[:, 0]
        if not is_recall:
            gains = 2 * gains - (b[:, 1] - a[:, 1])  # Right answers less wrong ones.
        counted_ids = [ids[index] for index in counted.tolist()]
        yield replace(overall, metric=name, primary=False, **findings(test, counted_ids, gains))


@lru_cache(maxsize=10_000)
def _test_of_table(is_recall: bool, table: _ContingencyTable) -> paired.PairedTest:
    """For independent questions of equal weight, the table decides the test. Among many pairs, most tables recur."""
    combinations, questions = zip(*sorted(table), strict=True)
    rows = np.repeat(combinations, questions, axis=0)
    return _test(is_recall, rows[:, :2], rows[:, 2:], np.arange(len(rows)), None)


def _test(is_recall: bool, a: Floats, b: Floats, clusters: Labels, weights: Floats | None) -> paired.PairedTest:
    if is_recall:
        test = paired.of_means(a[:, 0], b[:, 0], clusters, None, weights)
    else:
        # Weights select the jackknife, which is quicker than a bootstrap.
        test = paired.of_corpora(a, b, ratio, clusters, None, np.ones(len(a)) if weights is None else weights)
    return dataclasses.replace(test, difference=test.difference.within(-1, 1))
