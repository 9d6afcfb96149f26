"""Estimates with a standard error and a 95% interval. Values are one for each question, and NaN where missing."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evalmake.records import Metric

Floats = NDArray[np.float64]
Labels = NDArray[np.int64]
OfSums = Callable[[list[float]], float]
"""The formula of a corpus metric, from the sums of its counts."""

Z = 1.959963984540054
RESAMPLES = 1000
_MOST_UNITS = 4000
"""A bootstrap over more units than this resamples random blocks of them, which has the same variance."""
_FEWEST_RESAMPLED = 30
"""With fewer clusters than this, the percentiles of a bootstrap lie too close together."""
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Estimate:
    value: float
    stderr: float | None = None
    low: float | None = None
    high: float | None = None

    def within(self, lowest: float, highest: float) -> "Estimate":
        """With the interval cut to the values that the metric can take."""
        if self.low is None or self.high is None:
            return self
        return Estimate(
            self.value, self.stderr, max(self.low, min(lowest, self.value)), min(self.high, max(highest, self.value))
        )

    def metric(self, name: str, n: int, outcomes: dict[str, int]) -> Metric:
        return Metric(
            metric=name,
            value=self.value,
            stderr=self.stderr,
            n=n,
            outcomes=outcomes,
            ci_low=self.low,
            ci_high=self.high,
        )


def t_critical(degrees: float) -> float:
    if degrees > 1000:
        return Z
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))


def wilson(share: float, n: float, z: float = Z) -> tuple[float, float]:
    centre, half = share + z * z / (2 * n), z * math.sqrt(share * (1 - share) / n + z * z / (4 * n * n))
    low, high = (centre - half) / (1 + z * z / n), (centre + half) / (1 + z * z / n)
    return (low if share > 0 else 0.0), (high if share < 1 else 1.0)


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
    clusters = _numbered(clusters)
    parts = np.zeros(len(values), np.int64) if subsets is None else _numbered(subsets)
    relative = np.ones(len(values)) if weights is None else weights
    totals = np.bincount(parts, relative)
    means = np.bincount(parts, relative * values) / totals
    value = float(means.mean())
    if clusters.max() == 0:
        return Estimate(value, None, *wilson(value, 1)) if share else Estimate(value)

    relative = shares_of_mean(len(values), subsets, weights)
    of_clusters = np.bincount(clusters, relative)
    residuals = (values - value) * _small_sample_correction(of_clusters)[clusters]
    degrees = effective_size(np.square(of_clusters)) - 1  # Satterthwaite's. For n equal weights, n - 1.
    if len(totals) > 1:
        spans = _clusters_in_part(parts, clusters)[parts]
        bessel = spans / np.maximum(spans - 1, 1)
        # A subset within one cluster shows no spread of its own, so its distance from the overall mean stands in.
        residuals = np.where(spans > 1, (values - means[parts]) * np.sqrt(bessel), residuals)
        welch = np.square(of_clusters).sum() ** 2 / (of_clusters**3 @ np.bincount(clusters, relative * bessel))
        degrees = min(degrees, float(welch))
    stderr = float(np.linalg.norm(np.bincount(clusters, residuals * relative)))
    degrees = max(degrees, 1)

    units = effective_size(of_clusters)
    if share and np.isin(values, (0, 1)).all():
        at_most = len(values) if weights is None else effective_size(weights)
        return Estimate(value, stderr, *_share_interval(value, stderr, degrees, units, at_most))
    if share:
        low, high = _share_interval(value, stderr, degrees, units, math.inf)
        return _allow_for_unseen(Estimate(value, stderr, low, high), units, 0, 1)
    half = t_critical(degrees) * stderr
    estimate = Estimate(value, stderr, value - half, value + half)
    if scale:
        return _allow_for_unseen(estimate, units, *scale).within(*scale)
    # Equal values say nothing about how much others would differ.
    return estimate if stderr > _ROUNDING * float(np.abs(values).max()) else Estimate(value)


def _allow_for_unseen(estimate: Estimate, n: float, lowest: float, highest: float) -> Estimate:
    """The rule of three: a kind of question that makes up 3 in n may be missing from a sample of n.

    It might score at either end of the scale, so the interval is at least wide enough for that.
    """
    assert estimate.low is not None and estimate.high is not None
    value, unseen = estimate.value, 3 / (n + 3)
    low = min(estimate.low, value - unseen * (value - lowest))
    high = max(estimate.high, value + unseen * (highest - value))
    return Estimate(value, estimate.stderr, low, high)


def shares_of_mean(n: int, subsets: Labels | None, weights: Floats | None) -> Floats:
    """What each of n questions counts for in `mean`. They add up to 1."""
    parts = np.zeros(n, np.int64) if subsets is None else _numbered(subsets)
    weights = np.ones(n) if weights is None else weights
    totals = np.bincount(parts, weights)
    shares: Floats = weights / (totals[parts] * len(totals))
    return shares


def effective_size(weights: Floats) -> float:
    """Kish's effective sample size: how many equally weighted values would give a mean that is as precise."""
    return round(float(weights.sum() ** 2 / np.square(weights).sum()), 6)


def _numbered(labels: Labels) -> Labels:
    """The same grouping, numbered from 0 without gaps."""
    return np.unique(labels, return_inverse=True)[1]


def _clusters_in_part(parts: Labels, clusters: Labels) -> Labels:
    count = int(clusters.max()) + 1
    return np.bincount(np.unique(parts * count + clusters) // count)


def _small_sample_correction(weights: Floats) -> Floats:
    """A heavy cluster pulls the mean towards itself, which hides its error. For equal weights, Bessel's correction."""
    others = np.square(weights).sum() - np.square(weights)
    correction: Floats = 1 / np.sqrt(np.square(1 - weights) + np.maximum(others, 0))
    return correction


def _share_interval(
    value: float, stderr: float, degrees: float, at_least: float, at_most: float
) -> tuple[float, float]:
    """The Wilson interval at the effective sample size (Korn and Graubard 1998), which is held between two limits.

    `at_least` is the worst case, in which each cluster is all right or all wrong.
    """
    if stderr < _ROUNDING or at_least >= at_most:
        return wilson(value, at_least)
    size = min(value * (1 - value) / stderr**2, at_most) * (Z / t_critical(degrees)) ** 2
    return wilson(value, max(size, at_least))


def resampled_sums(counts: Floats, clusters: Labels) -> Floats:
    """A seeded bootstrap, over clusters, of the sums of `counts`, which has a row for each question."""
    clusters, dice = np.unique(clusters, return_inverse=True)[1], np.random.default_rng(0)
    units = int(clusters.max()) + 1
    blocks = min(units, _MOST_UNITS)
    sums = np.zeros((blocks, counts.shape[1]))
    np.add.at(sums, (dice.permutation(units) % blocks)[clusters], counts)
    draws = range(RESAMPLES if units > 1 else 0)
    return np.array([np.bincount(dice.integers(blocks, size=blocks), minlength=blocks) @ sums for _ in draws])


def bootstrap_interval(value: float, resampled: Floats) -> Estimate:
    """The percentile interval of a bootstrap. There is none if all the resamples agree."""
    if not len(resampled):
        return Estimate(value)
    low, high = np.quantile(resampled, [0.025, 0.975])
    if math.isclose(low, high, abs_tol=_ROUNDING):
        return Estimate(value)
    scale = float(np.abs(resampled).max())  # A perplexity can be too large to square.
    return Estimate(value, float((resampled / scale).std(ddof=1)) * scale, float(low), float(high))


def suits_bootstrap(clusters: Labels, subsets: Labels | None, weights: Floats | None) -> bool:
    return subsets is None and weights is None and len(np.unique(clusters)) >= _FEWEST_RESAMPLED


def corpus(
    counts: Floats, clusters: Labels, of_sums: OfSums, subsets: Labels | None = None, weights: Floats | None = None
) -> Estimate:
    """A metric of the whole corpus, from counts that are summed over its questions; or its mean over `subsets`."""
    if suits_bootstrap(clusters, subsets, weights):
        resampled = [of_sums(sums) for sums in resampled_sums(counts, clusters).tolist()]
        return bootstrap_interval(of_sums(counts.sum(0).tolist()), np.array(resampled))
    value, pseudo_values = jackknife(counts, of_sums, subsets, weights)
    return with_error_of(value, pseudo_values, clusters, subsets, weights)


def jackknife(counts: Floats, of_sums: OfSums, subsets: Labels | None, weights: Floats | None) -> tuple[float, Floats]:
    """A corpus metric, and the jackknife's pseudo-values: one for each question, whose mean has the same error."""
    weights = np.ones(len(counts)) if weights is None else weights
    values, pseudo_values = [], np.zeros(len(counts))
    for part in places_by_label(np.zeros(len(counts), np.int64) if subsets is None else subsets):
        relative = weights[part] / weights[part].mean()
        weighted = counts[part] * relative[:, None]
        sums = weighted.sum(0)
        value = of_sums(sums.tolist())
        without = np.array([of_sums((sums - own).tolist()) for own in weighted]) if len(part) > 1 else value
        pseudo_values[part] = value + (value - without) * (len(part) / relative - 1)
        values.append(value)
    return float(np.mean(values)), pseudo_values


def with_error_of(
    value: float, pseudo_values: Floats, clusters: Labels, subsets: Labels | None, weights: Floats | None
) -> Estimate:
    """The value, with the standard error and the width of interval that the mean of `pseudo_values` has."""
    scale = float(np.abs(pseudo_values).max()) or 1.0  # A perplexity can be too large to square.
    scaled = mean(pseudo_values / scale, clusters, subsets, share=False, weights=weights)
    if scaled.stderr is None or scaled.high is None:
        return Estimate(value)
    half = (scaled.high - scaled.value) * scale
    return Estimate(value, scaled.stderr * scale, value - half, value + half)


def places_by_label(labels: Labels) -> list[Labels]:
    """For each label in rising order, the places that have it."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def average(parts: Sequence[Estimate]) -> Estimate:
    """The unweighted mean of independent estimates. Each side of its interval is built from that side of theirs."""

    def combined(distances: list[float | None]) -> float | None:
        return None if None in distances else math.hypot(*filter(None, distances)) / len(parts)

    value = sum(part.value for part in parts) / len(parts)
    below = combined([None if part.low is None else part.value - part.low for part in parts])
    above = combined([None if part.high is None else part.high - part.value for part in parts])
    low, high = (None, None) if below is None or above is None else (value - below, value + above)
    return Estimate(value, combined([part.stderr for part in parts]), low, high)
