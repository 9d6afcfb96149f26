"""The bootstrap for any statistic of a table, such as a correlation, and the signs that it cannot be trusted."""

from collections.abc import Iterator

import numpy as np

from evalmake.stats import intervals
from evalmake.stats.intervals import Estimate, Floats, Labels

_MAX_UNDEFINED = 0.01
"""The share of resamples on which the statistic may have no value."""


def resampled_rows(clusters: Labels, seeds: range) -> Iterator[Labels]:
    """For each seed, the rows of a draw of clusters with replacement. Clusters are numbered from 0 without gaps."""
    count = int(clusters.max()) + 1
    for seed in seeds:
        times_drawn = np.bincount(np.random.default_rng(seed).integers(count, size=count), minlength=count)
        yield np.repeat(np.arange(len(clusters)), times_drawn[clusters])


def is_constant(value: float, resampled: Floats) -> bool:
    return np.allclose(resampled, value, rtol=1e-12, atol=0)


def why_bootstrap_fails(value: float, resampled: Floats) -> str:
    """Empty if the resamples, in which NaN stands for no value, can give an interval."""
    defined = resampled[~np.isnan(resampled)]
    if len(defined) < (1 - _MAX_UNDEFINED) * len(resampled):
        return "it has no value on some resamples"
    if is_constant(value, defined):
        return "the values show no spread to estimate it from"
    # No resample can exceed a maximum, or a count of distinct values.
    above, below = np.mean(defined > value), np.mean(defined < value)
    if min(above, below) < 0.05:
        return "its resamples lie on one side of it"
    return ""


def interval(value: float, resampled: Floats) -> Estimate:
    return intervals.bootstrap_interval(value, resampled[~np.isnan(resampled)])


def p_value(differences: Floats, difference: float, clusters: int) -> float:
    """Two-sided, for a paired difference. The larger of the percentile test's and Student's t test's."""
    from scipy.special import stdtr

    differences = differences[~np.isnan(differences)]
    beyond_zero = min(np.mean(differences <= 0), np.mean(differences >= 0))
    stderr = float(differences.std(ddof=1))
    if not stderr:
        return 1.0 if difference == 0 else 2 / (len(differences) + 1)
    return min(1.0, max(2 * float(beyond_zero), 2 * float(stdtr(clusters - 1, -abs(difference) / stderr))))
