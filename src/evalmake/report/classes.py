"""The paired tests of each class's precision and recall."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from evalmake.report.comparisons import Comparison
from evalmake.scoring.classes import class_fractions
from evalmake.scoring.scorers.classify import ratio
from evalmake.stats import paired
from evalmake.stats.intervals import Floats, Labels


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
    for (name, a), (_, b) in zip(class_fractions(labels, counts_a), class_fractions(labels, counts_b), strict=True):
        if not (a[:, 1].any() and b[:, 1].any()):
            continue
        counted = np.flatnonzero(a[:, 1] + b[:, 1])
        own_weights = None if weights is None else weights[counted]
        if name.startswith("recall"):
            test = paired.of_means(a[counted, 0], b[counted, 0], clusters[counted], None, own_weights)
            gains = b[:, 0] - a[:, 0]
        else:
            if own_weights is None:
                own_weights = np.ones(len(counted))  # Weights select the jackknife, which is quicker than a bootstrap.
            test = paired.of_corpora(a[counted], b[counted], ratio, clusters[counted], None, own_weights)
            gains = (2 * b[:, 0] - b[:, 1]) - (2 * a[:, 0] - a[:, 1])  # Right answers less wrong ones.
        difference = test.difference.within(-1, 1)
        yield replace(
            overall,
            metric=name,
            primary=False,
            value_a=test.a,
            value_b=test.b,
            n=len(counted),
            difference=difference.value,
            ci_low=difference.low,
            ci_high=difference.high,
            p_value=test.p_value,
            test=test.test,
            only_a=[ids[index] for index in np.flatnonzero(gains < 0)],
            only_b=[ids[index] for index in np.flatnonzero(gains > 0)],
        )
