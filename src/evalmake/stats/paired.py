"""Whether two models differ on the same questions. Differences are the second less the first."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from evalmake.stats import intervals
from evalmake.stats.intervals import Estimate, Floats, Labels, OfSums

_MOST_EXACT = 16
_FLIPS = 9999
_MOST_FLIPPED = 256


@dataclass(frozen=True)
class PairedTest:
    a: float
    b: float
    difference: Estimate
    p_value: float
    test: str


def mcnemar(only_a: int, only_b: int) -> float:
    """The exact two-sided p-value: twice the tail of a fair coin, tossed once for each question that flipped."""
    n, k = only_a + only_b, min(only_a, only_b)
    edge = math.exp(math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) - n * math.log(2))
    heads = np.arange(k, 0, -1)
    return 1.0 if n - 2 * k <= 1 else 2 * edge * (1 + float(np.cumprod(heads / (n - heads + 1)).sum()))


def bonett_price(only_a: int, only_b: int, n: int) -> Estimate:
    """The interval of a difference of paired shares (Bonett and Price 2012). It holds when few questions flip."""
    a, b = (only_a + 1) / (n + 2), (only_b + 1) / (n + 2)
    half = intervals.Z * math.sqrt((a + b - (b - a) ** 2) / (n + 2))
    return Estimate((only_b - only_a) / n, None, max(-1.0, b - a - half), min(1.0, b - a + half))


@cache
def _signs() -> tuple[Floats, Floats]:
    dice = np.random.default_rng(0)
    return dice.integers(2, size=(_MOST_FLIPPED, _FLIPS), dtype=np.int8) * 2.0 - 1, dice.standard_normal(_FLIPS)


def permutation(differences: Floats, clusters: Labels) -> float:
    """The two-sided p-value of their sum, when the models are swapped at random within whole clusters."""
    units = np.bincount(clusters, differences)
    if not (scale := np.abs(units).sum()):
        return 1.0
    sizes = np.sort(np.abs(units[units != 0]))[::-1] / scale
    seen = max(0.0, abs(float(units.sum() / scale)) - 1e-10)  # Rounding must not break a tie.
    if len(sizes) <= _MOST_EXACT:
        sums = np.zeros(1)
        for size in sizes:
            sums = np.concatenate([sums - size, sums + size])
        return float(np.mean(np.abs(sums) >= seen))
    # Random swaps cannot tell a p-value below one in their number, which a correction for many comparisons needs.
    hoeffding = 2 * math.exp(-(seen**2) / (2 * np.square(sizes).sum()))
    if hoeffding < 1 / (_FLIPS + 1):
        return hoeffding
    # Each of the smaller units is too small to matter alone, so together they are drawn as one normal number.
    (signs, normal), large, small = _signs(), sizes[:_MOST_FLIPPED], sizes[_MOST_FLIPPED:]
    # Not `@`: its threads wait for each other, and on a busy machine that made it thirty times slower.
    sums = np.einsum("i,ij", large, signs[: len(large)]) + math.sqrt(np.square(small).sum()) * normal
    return (1 + int(np.count_nonzero(np.abs(sums) >= seen))) / (_FLIPS + 1)


def of_means(
    a: Floats, b: Floats, clusters: Labels, subsets: Labels | None = None, weights: Floats | None = None
) -> PairedTest:
    """For a weighted mean over questions, or with `subsets` the mean of their means."""
    n, units = len(a), int(np.count_nonzero(np.bincount(clusters)))
    alike = subsets is None and weights is None
    binary = all(((each == 0) | (each == 1)).all() for each in (a, b))
    if alike and units == n and binary:
        only_a, only_b = int((a > b).sum()), int((b > a).sum())
        interval = bonett_price(only_a, only_b, n)
        return PairedTest(float(a.mean()), float(b.mean()), interval, mcnemar(only_a, only_b), "mcnemar")
    shares = intervals.shares_of_mean(n, subsets, weights)
    difference = intervals.mean(b - a, clusters, subsets, share=False, weights=weights)
    if units > 1 and (binary or (not alike and min(a.min(), b.min()) >= 0 and max(a.max(), b.max()) <= 1)):
        difference = _with_two_flips(difference, intervals.effective_size(shares))
    p_value = permutation((b - a) * shares, clusters)
    return PairedTest(float(a @ shares), float(b @ shares), difference, p_value, "permutation")


def _with_two_flips(difference: Estimate, n: float) -> Estimate:
    """A wider interval for a difference of shares, as if one more question had flipped each way (Bonett and Price).

    Without that, a large subset in which no drawn question happened to flip would seem to be known exactly.
    """
    observed = 0 if difference.high is None else difference.high - difference.value
    half = math.hypot(observed, intervals.Z * math.sqrt(2) / (n + 2))
    return Estimate(difference.value, None, difference.value - half, difference.value + half).within(-1, 1)


def of_corpora(
    a: Floats,
    b: Floats,
    of_sums: OfSums,
    clusters: Labels,
    subsets: Labels | None = None,
    weights: Floats | None = None,
) -> PairedTest:
    """For a metric of summed counts, which have a row for each question; or with `subsets`, its mean over them."""
    if intervals.suits_bootstrap(clusters, subsets, weights):
        value_a, value_b = of_sums(a.sum(0).tolist()), of_sums(b.sum(0).tolist())
        width, draws = a.shape[1], intervals.resampled_sums(np.hstack([a, b]), clusters).tolist()
        resampled = np.array([of_sums(sums[width:]) - of_sums(sums[:width]) for sums in draws])
        difference = intervals.bootstrap_interval(value_b - value_a, resampled)
    else:
        value_a, pseudo_a = intervals.jackknife(a, of_sums, subsets, weights)
        value_b, pseudo_b = intervals.jackknife(b, of_sums, subsets, weights)
        difference = intervals.with_error_of(value_b - value_a, pseudo_b - pseudo_a, clusters, subsets, weights)

    shifts = np.zeros(len(a))
    for part in intervals.places_by_label(np.zeros(len(a), np.int64) if subsets is None else subsets):
        relative = np.ones(len(part)) if weights is None else weights[part] / weights[part].mean()
        # No swap moves the midpoint, so weighing counts by the metric's slope there keeps the test exact.
        slopes = _slopes(of_sums, relative @ (a[part] + b[part]) / 2)
        shifts[part] = relative * ((b[part] - a[part]) @ slopes)
    return PairedTest(value_a, value_b, difference, permutation(shifts, clusters), "permutation")


def _slopes(of_sums: OfSums, sums: Floats) -> Floats:
    steps, level = sums * 1e-6, of_sums(sums.tolist())
    rises = np.array([of_sums(moved) - level for moved in (sums + np.diag(steps)).tolist()])
    slopes: Floats = np.divide(rises, steps, out=np.zeros(len(sums)), where=steps != 0)
    return slopes
