"""Estimates with a standard error and a 95% interval. Every array has one entry for each question."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from evalmake.stats import ALPHA

Floats = NDArray[np.float64]
Labels = NDArray[np.int64]
CorpusFormula = Callable[[list[float]], float]
"""The formula of a corpus metric, from the sums of its counts."""

Z = 1.959963984540054
"""The critical value of the normal distribution for a two-sided 95% interval."""
RESAMPLES = 1000
_MAX_BOOTSTRAP_BLOCKS = 4000
"""A bootstrap over more clusters than this resamples random blocks of them, which has the same variance."""
_MIN_BOOTSTRAP_CLUSTERS = 30
"""With fewer clusters than this, the percentiles of a bootstrap lie too close together."""
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Estimate:
    value: float
    stderr: float | None = None
    low: float | None = None
    high: float | None = None

    def within(self, lowest: float, highest: float) -> "Estimate":
        """The same estimate, with its interval clipped to the values that the metric can take."""
        if self.low is None or self.high is None:
            return self
        return Estimate(
            self.value, self.stderr, max(self.low, min(lowest, self.value)), min(self.high, max(highest, self.value))
        )


def t_critical(degrees_of_freedom: float) -> float:
    if degrees_of_freedom > 1000:
        return Z
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, 1 - ALPHA / 2))


def wilson(share: float, n: float) -> tuple[float, float]:
    """The Wilson score interval of a proportion."""
    centre = share + Z * Z / (2 * n)
    half_width = Z * math.sqrt(share * (1 - share) / n + Z * Z / (4 * n * n))
    denominator = 1 + Z * Z / n
    low = (centre - half_width) / denominator if share > 0 else 0.0
    high = (centre + half_width) / denominator if share < 1 else 1.0
    return low, high


def mean(
    values: Floats,
    clusters: Labels,
    subsets: Labels | None = None,
    share: bool = True,
    weights: Floats | None = None,
    scale: tuple[float, float] | None = None,
) -> Estimate:
    """The weighted mean, or with `subsets` the mean of their means. Questions in one cluster may be correlated.

    Values from 0 to 1 are taken for shares, unless `share` says that they are not. Other values may have a `scale`.
    """
    share = share and bool(0 <= values.min() <= values.max() <= 1)
    clusters = renumbered(clusters)
    strata = _strata(len(values), subsets)
    raw_weights = np.ones(len(values)) if weights is None else weights
    stratum_means = _sums_by(strata, raw_weights * values) / _sums_by(strata, raw_weights)
    value = float(stratum_means.mean())
    if clusters.max() == 0:  # One cluster gives no standard error.
        return Estimate(value, None, *wilson(value, 1)) if share else Estimate(value)

    question_weights = shares_of_mean(len(values), subsets, weights)
    stderr, degrees_of_freedom = _clustered_stderr(values, question_weights, clusters, strata, stratum_means)
    effective_clusters = effective_size(_sums_by(clusters, question_weights))
    if share and np.isin(values, (0, 1)).all():
        max_size = len(values) if weights is None else effective_size(weights)
        low, high = _share_interval(value, stderr, degrees_of_freedom, effective_clusters, max_size)
        return Estimate(value, stderr, low, high)
    if share:
        low, high = _share_interval(value, stderr, degrees_of_freedom, effective_clusters, math.inf)
        return _allow_for_unseen(Estimate(value, stderr, low, high), effective_clusters, 0, 1)
    half_width = t_critical(degrees_of_freedom) * stderr
    estimate = Estimate(value, stderr, value - half_width, value + half_width)
    if scale:
        return _allow_for_unseen(estimate, effective_clusters, *scale).within(*scale)
    # If all values are equal, they say nothing about how much others would differ.
    return estimate if stderr > _ROUNDING * float(np.abs(values).max()) else Estimate(value)


def _clustered_stderr(
    values: Floats, weights: Floats, clusters: Labels, strata: Labels, stratum_means: Floats
) -> tuple[float, float]:
    """The cluster-robust standard error of a mean, and its degrees of freedom. The weights add up to 1."""
    cluster_weights = _sums_by(clusters, weights)
    residuals = (values - float(stratum_means.mean())) * _small_sample_correction(cluster_weights)[clusters]
    # Satterthwaite's approximation. For n equal weights, it is n - 1.
    degrees_of_freedom = effective_size(np.square(cluster_weights)) - 1
    if len(stratum_means) > 1:
        cluster_counts = _clusters_per_stratum(strata, clusters)[strata]
        bessel = cluster_counts / np.maximum(cluster_counts - 1, 1)
        # A stratum within one cluster shows no spread of its own, so its distance from the overall mean is used.
        residuals = np.where(cluster_counts > 1, (values - stratum_means[strata]) * np.sqrt(bessel), residuals)
        welch = np.square(cluster_weights).sum() ** 2 / (cluster_weights**3 @ _sums_by(clusters, weights * bessel))
        degrees_of_freedom = min(degrees_of_freedom, float(welch))
    stderr = float(np.linalg.norm(_sums_by(clusters, residuals * weights)))
    return stderr, max(degrees_of_freedom, 1)


def _strata(n: int, subsets: Labels | None) -> Labels:
    """The groups whose means are averaged: the subsets for a macro average, and otherwise one group of everything."""
    return np.zeros(n, np.int64) if subsets is None else renumbered(subsets)


def indices_by_stratum(n: int, subsets: Labels | None) -> list[Labels]:
    return [np.arange(n)] if subsets is None else indices_by_label(subsets)


def _sums_by(labels: Labels, values: Floats) -> Floats:
    return np.asarray(np.bincount(labels, values), np.float64)


def _allow_for_unseen(estimate: Estimate, n: float, lowest: float, highest: float) -> Estimate:
    """The rule of three: a kind of question that makes up 3 in n may be missing from a sample of n.

    It might score at either end of the scale, so the interval is at least wide enough for that.
    """
    assert estimate.low is not None and estimate.high is not None
    value = estimate.value
    unseen = 3 / (n + 3)
    low = min(estimate.low, value - unseen * (value - lowest))
    high = max(estimate.high, value + unseen * (highest - value))
    return Estimate(value, estimate.stderr, low, high)


def shares_of_mean(n: int, subsets: Labels | None, weights: Floats | None) -> Floats:
    """What each of n questions counts for in `mean`. They add up to 1."""
    strata = _strata(n, subsets)
    weights = np.ones(n) if weights is None else weights
    totals = _sums_by(strata, weights)
    shares: Floats = weights / (totals[strata] * len(totals))
    return shares


def effective_size(weights: Floats) -> float:
    """Kish's effective sample size: how many equally weighted values would give a mean that is as precise."""
    return round(float(weights.sum() ** 2 / np.square(weights).sum()), 6)


def renumbered(labels: Labels) -> Labels:
    """The same grouping, numbered from 0 without gaps."""
    return np.unique(labels, return_inverse=True)[1]


def _clusters_per_stratum(strata: Labels, clusters: Labels) -> Labels:
    count = int(clusters.max()) + 1
    return np.bincount(np.unique(strata * count + clusters) // count)


def _small_sample_correction(weights: Floats) -> Floats:
    """A factor for each cluster's residual, which is too small because the cluster pulls the mean towards itself.

    For equal weights, this is Bessel's correction.
    """
    others = np.square(weights).sum() - np.square(weights)
    correction: Floats = 1 / np.sqrt(np.square(1 - weights) + np.maximum(others, 0))
    return correction


def _share_interval(
    value: float, stderr: float, degrees_of_freedom: float, min_size: float, max_size: float
) -> tuple[float, float]:
    """The Wilson interval at the effective sample size (Korn and Graubard 1998), which is held between two limits.

    `min_size` is the size in the worst case, in which each cluster is all right or all wrong.
    """
    if stderr < _ROUNDING or min_size >= max_size:
        return wilson(value, min_size)
    size = min(value * (1 - value) / stderr**2, max_size) * (Z / t_critical(degrees_of_freedom)) ** 2
    return wilson(value, max(size, min_size))


def resampled_sums(counts: Floats, clusters: Labels) -> Floats:
    """A seeded bootstrap, over clusters, of the sums of `counts`, which has a row for each question."""
    clusters = renumbered(clusters)
    cluster_count = int(clusters.max()) + 1
    if cluster_count == 1:
        return np.array([])
    block_of_cluster, times_drawn = _bootstrap_draws(cluster_count)
    block_sums = np.zeros((times_drawn.shape[1], counts.shape[1]))
    np.add.at(block_sums, block_of_cluster[clusters], counts)
    return np.array([times @ block_sums for times in times_drawn])


@lru_cache(maxsize=1)
def _bootstrap_draws(cluster_count: int) -> tuple[Labels, Floats]:
    """Each cluster's block, and how often each resample draws each block. All pairs of models use the same draws."""
    rng = np.random.default_rng(0)
    blocks = min(cluster_count, _MAX_BOOTSTRAP_BLOCKS)
    block_of_cluster = rng.permutation(cluster_count) % blocks
    times_drawn = np.empty((RESAMPLES, blocks))
    for times in times_drawn:
        times[:] = np.bincount(rng.integers(blocks, size=blocks), minlength=blocks)
    return block_of_cluster, times_drawn


def bootstrap_interval(value: float, resampled: Floats) -> Estimate:
    """The percentile interval of a bootstrap. There is none if all the resamples agree."""
    if not len(resampled):
        return Estimate(value)
    low, high = np.quantile(resampled, [ALPHA / 2, 1 - ALPHA / 2])
    if math.isclose(low, high, abs_tol=_ROUNDING):
        return Estimate(value)
    scale = float(np.abs(resampled).max())  # A perplexity can be too large to square.
    return Estimate(value, float((resampled / scale).std(ddof=1)) * scale, float(low), float(high))


def suits_bootstrap(clusters: Labels, subsets: Labels | None, weights: Floats | None) -> bool:
    return subsets is None and weights is None and len(np.unique(clusters)) >= _MIN_BOOTSTRAP_CLUSTERS


def corpus(
    counts: Floats,
    clusters: Labels,
    formula: CorpusFormula,
    subsets: Labels | None = None,
    weights: Floats | None = None,
) -> Estimate:
    """A metric of the whole corpus, from counts that are summed over its questions; or its mean over `subsets`."""
    if suits_bootstrap(clusters, subsets, weights):
        resampled = [formula(sums) for sums in resampled_sums(counts, clusters).tolist()]
        return bootstrap_interval(formula(counts.sum(0).tolist()), np.array(resampled))
    value, pseudo_values = jackknife(counts, formula, subsets, weights)
    return jackknife_interval(value, pseudo_values, clusters, subsets, weights)


def jackknife(
    counts: Floats, formula: CorpusFormula, subsets: Labels | None, weights: Floats | None
) -> tuple[float, Floats]:
    """A corpus metric, and the jackknife's pseudo-values: one for each question, whose mean has the same error."""
    weights = np.ones(len(counts)) if weights is None else weights
    values = []
    pseudo_values = np.zeros(len(counts))
    for part in indices_by_stratum(len(counts), subsets):
        relative = weights[part] / weights[part].mean()
        weighted = counts[part] * relative[:, None]
        sums = weighted.sum(0)
        value = formula(sums.tolist())
        leave_one_out = np.array([formula((sums - own).tolist()) for own in weighted]) if len(part) > 1 else value
        pseudo_values[part] = value + (value - leave_one_out) * (len(part) / relative - 1)
        values.append(value)
    return float(np.mean(values)), pseudo_values


def jackknife_interval(
    value: float, pseudo_values: Floats, clusters: Labels, subsets: Labels | None, weights: Floats | None
) -> Estimate:
    """The value, with the standard error and the width of interval that the mean of `pseudo_values` has."""
    scale = float(np.abs(pseudo_values).max()) or 1.0  # A perplexity can be too large to square.
    scaled = mean(pseudo_values / scale, clusters, subsets, share=False, weights=weights)
    if scaled.stderr is None or scaled.high is None:
        return Estimate(value)
    half_width = (scaled.high - scaled.value) * scale
    return Estimate(value, scaled.stderr * scale, value - half_width, value + half_width)


def indices_by_label(labels: Labels) -> list[Labels]:
    """For each label in rising order, the indices that have it."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def average(parts: Sequence[Estimate]) -> Estimate:
    """The unweighted mean of independent estimates. Each side of its interval is built from that side of theirs."""

    def combined(distances: list[float | None]) -> float | None:
        return None if None in distances else math.hypot(*filter(None, distances)) / len(parts)

    value = sum(part.value for part in parts) / len(parts)
    below = combined([None if part.low is None else part.value - part.low for part in parts])
    above = combined([None if part.high is None else part.high - part.value for part in parts])
    stderr = combined([part.stderr for part in parts])
    if below is None or above is None:
        return Estimate(value, stderr)
    return Estimate(value, stderr, value - below, value + above)
