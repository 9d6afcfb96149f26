"""Intervals of F1, precision and recall, which must allow for classes with only a few rows.

A bootstrap sees no error in a rare class whose rows were all right, or all wrong. The Wilson interval of that class
does.
"""

import numpy as np

from evalmake.stats import intervals
from evalmake.stats.intervals import Estimate, Floats, Labels


def with_interval(
    estimate: Estimate,
    metric: str,
    counts: Floats,
    clusters: Labels,
    subsets: Labels | None = None,
    weights: Floats | None = None,
) -> Estimate:
    """The estimate of `intervals.corpus`, with an interval from those of the classes."""
    interval = {"macro_f1": _macro_f1, "f1": _f1, "precision": proportion, "recall": proportion}[metric]
    weights = np.ones(len(counts)) if weights is None else weights
    strata = intervals.indices_by_stratum(len(counts), subsets)
    combined = intervals.average([interval(counts[rows], clusters[rows], weights[rows]) for rows in strata])
    ends = [combined.low, combined.high]
    if metric == "macro_f1":
        # The classes are not independent, since one wrong label lowers two of them. The bootstrap sees that.
        ends += [estimate.low, estimate.high]
    known = [end for end in ends if end is not None]
    return Estimate(estimate.value, estimate.stderr, min(known), max(known))


def proportion(counts: Floats, clusters: Labels, weights: Floats) -> Estimate:
    """`counts` has each question's part of the numerator and of the denominator. With no denominator, it is unknown."""
    rows = counts[:, 1] > 0
    if not rows.any():
        return Estimate(0.0, None, 0.0, 1.0)
    right, total = counts[rows].T
    shares = total * weights[rows]
    return intervals.mean(right / total, clusters[rows], weights=shares if np.ptp(shares) else None)


def _f1(counts: Floats, clusters: Labels, weights: Floats) -> Estimate:
    """`counts` are those of 2 * right / (wanted + answered).

    F1 rises with the Jaccard index, which is a proportion: the right replies among those that want or give the label.
    """
    right = counts[:, 0] / 2
    jaccard = proportion(np.column_stack([right, counts[:, 1] - right]), clusters, weights)
    assert jaccard.low is not None and jaccard.high is not None
    value, low, high = (2 * each / (1 + each) for each in (jaccard.value, jaccard.low, jaccard.high))
    return Estimate(value, None, low, high)


def _macro_f1(counts: Floats, clusters: Labels, weights: Floats) -> Estimate:
    """`counts` has three blocks with a column for each class: right, wanted and answered."""
    right, wanted, answered = np.hsplit(counts, 3)
    present = np.flatnonzero(wanted.any(axis=0) | answered.any(axis=0))
    classes = (np.column_stack([2 * right[:, each], wanted[:, each] + answered[:, each]]) for each in present)
    return intervals.average([_f1(class_counts, clusters, weights) for class_counts in classes])
