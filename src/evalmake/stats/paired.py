"""Whether two models differ on the same questions. Differences are B minus A."""

import hashlib
import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from evalmake.stats import intervals
from evalmake.stats.intervals import CorpusFormula, Estimate, Floats, Labels

_MAX_EXACT_CLUSTERS = 16
_PERMUTATIONS = 9999
_MAX_PERMUTED_CLUSTERS = 256


@dataclass(frozen=True)
class PairedTest:
    a: float
    b: float
    difference: Estimate
    p_value: float
    test: str


def mcnemar(only_a: int, only_b: int) -> float:
    """McNemar's exact test: the two-sided binomial p-value of the questions that only one model got right."""
    n = only_a + only_b
    k = min(only_a, only_b)
    if n - 2 * k <= 1:
        return 1.0
    probability_of_k = math.exp(math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) - n * math.log(2))
    # The rest of the tail follows from P(i - 1) / P(i) = i / (n - i + 1).
    i = np.arange(k, 0, -1)
    return 2 * probability_of_k * (1 + float(np.cumprod(i / (n - i + 1)).sum()))


def bonett_price(only_a: int, only_b: int, n: int) -> Estimate:
    """The interval of a difference of paired shares (Bonett and Price 2012). It holds when few questions flip."""
    a, b = (only_a + 1) / (n + 2), (only_b + 1) / (n + 2)
    half_width = intervals.Z * math.sqrt((a + b - (b - a) ** 2) / (n + 2))
    return Estimate((only_b - only_a) / n, None, max(-1.0, b - a - half_width), min(1.0, b - a + half_width))


@cache
def _random_draws() -> tuple[Floats, Floats]:
    """For each permutation, a sign for each large cluster, and one normal number for all the small ones."""
    rng = np.random.default_rng(0)
    signs = rng.integers(2, size=(_MAX_PERMUTED_CLUSTERS, _PERMUTATIONS), dtype=np.int8) * 2.0 - 1
    return signs, rng.standard_normal(_PERMUTATIONS)


def permutation(differences: Floats, clusters: Labels) -> float:
    """A sign-flip permutation test: the two-sided p-value of the sum, if the models are swapped in random clusters."""
    cluster_sums = np.bincount(clusters, differences)
    scale = np.abs(cluster_sums).sum()
    if not scale:
        return 1.0
    sizes = np.sort(np.abs(cluster_sums[cluster_sums != 0]))[::-1] / scale
    observed = max(0.0, abs(float(cluster_sums.sum() / scale)) - 1e-10)  # Rounding must not break a tie.
    if len(sizes) <= _MAX_EXACT_CLUSTERS:
        sums = np.zeros(1)
        for size in sizes:
            sums = np.concatenate([sums - size, sums + size])
        return float(np.mean(np.abs(sums) >= observed))
    # N random permutations cannot show a p-value below 1/N. Holm's correction needs those, so use Hoeffding's bound.
    hoeffding = 2 * math.exp(-(observed**2) / (2 * np.square(sizes).sum()))
    if hoeffding < 1 / (_PERMUTATIONS + 1):
        return hoeffding
    # No small cluster matters alone, so their sum is drawn from a normal distribution.
    signs, normal = _random_draws()
    large, small = sizes[:_MAX_PERMUTED_CLUSTERS], sizes[_MAX_PERMUTED_CLUSTERS:]
    # einsum uses one thread. `@` uses several, which made it thirty times slower on a busy machine.
    sums = np.einsum("i,ij", large, signs[: len(large)]) + math.sqrt(np.square(small).sum()) * normal
    return (1 + int(np.count_nonzero(np.abs(sums) >= observed))) / (_PERMUTATIONS + 1)


def of_means(
    a: Floats, b: Floats, clusters: Labels, subsets: Labels | None = None, weights: Floats | None = None
) -> PairedTest:
    """The paired test of a weighted mean over questions, or with `subsets` the mean of their means."""
    n = len(a)
    cluster_count = int(np.count_nonzero(np.bincount(clusters)))
    unweighted = subsets is None and weights is None
    binary = all(((each == 0) | (each == 1)).all() for each in (a, b))
    if unweighted and cluster_count == n and binary:
        only_a, only_b = int((a > b).sum()), int((b > a).sum())
        interval = bonett_price(only_a, only_b, n)
        return PairedTest(float(a.mean()), float(b.mean()), interval, mcnemar(only_a, only_b), "mcnemar")
    shares = intervals.shares_of_mean(n, subsets, weights)
    difference = intervals.mean(b - a, clusters, subsets, share=False, weights=weights)
    between_0_and_1 = min(a.min(), b.min()) >= 0 and max(a.max(), b.max()) <= 1
    if cluster_count > 1 and (binary or (between_0_and_1 and not unweighted)):
        difference = _with_two_flips(difference, intervals.effective_size(shares))
    p_value = permutation((b - a) * shares, clusters)
    return PairedTest(float(a @ shares), float(b @ shares), difference, p_value, "permutation")


def _with_two_flips(difference: Estimate, n: float) -> Estimate:
    """A wider interval for a difference of shares, as if one more question had flipped each way (Bonett and Price).

    Without that, a large subset in which no drawn question happened to flip would seem to be known exactly.
    """
    observed = 0 if difference.high is None else difference.high - difference.value
    half_width = math.hypot(observed, intervals.Z * math.sqrt(2) / (n + 2))
    return Estimate(difference.value, None, difference.value - half_width, difference.value + half_width).within(-1, 1)


class Bootstraps:
    """A corpus metric's value on each resample. All pairs use the same draws, so each model's is computed once."""

    def __init__(self, formula: CorpusFormula) -> None:
        self.formula = formula
        self._values: dict[bytes, Floats] = {}

    def of(self, counts: Floats, clusters: Labels) -> Floats:
        key = hashlib.sha256(counts.tobytes() + clusters.tobytes()).digest()
        if key not in self._values:
            draws = intervals.resampled_sums(counts, clusters).tolist()
            self._values[key] = np.array([self.formula(sums) for sums in draws])
        return self._values[key]


def of_corpora(
    a: Floats,
    b: Floats,
    formula: CorpusFormula,
    clusters: Labels,
    subsets: Labels | None = None,
    weights: Floats | None = None,
    bootstraps: Bootstraps | None = None,
) -> PairedTest:
    """The paired test of a corpus metric, or its mean over `subsets`. `a` and `b` hold each question's counts."""
    if intervals.suits_bootstrap(clusters, subsets, weights):
        value_a, value_b = formula(a.sum(0).tolist()), formula(b.sum(0).tolist())
        bootstraps = bootstraps or Bootstraps(formula)
        resampled = bootstraps.of(b, clusters) - bootstraps.of(a, clusters)
        difference = intervals.bootstrap_interval(value_b - value_a, resampled)
    else:
        value_a, pseudo_a = intervals.jackknife(a, formula, subsets, weights)
        value_b, pseudo_b = intervals.jackknife(b, formula, subsets, weights)
        difference = intervals.jackknife_interval(value_b - value_a, pseudo_b - pseudo_a, clusters, subsets, weights)
    shifts = linearized_differences(a, b, formula, subsets, weights)
    return PairedTest(value_a, value_b, difference, permutation(shifts, clusters), "permutation")


def linearized_differences(
    a: Floats, b: Floats, formula: CorpusFormula, subsets: Labels | None, weights: Floats | None
) -> Floats:
    """What each question adds to the difference in a corpus metric, to first order."""
    strata = intervals.indices_by_stratum(len(a), subsets)
    shifts = np.zeros(len(a))
    for part in strata:
        relative = np.ones(len(part)) if weights is None else weights[part] / weights[part].mean()
        # Linearize the metric at the midpoint of A and B. No swap moves that point, so the test stays exact.
        gradient = _gradient(formula, relative @ (a[part] + b[part]) / 2)
        shifts[part] = relative * ((b[part] - a[part]) @ gradient)
    return shifts / len(strata)


def _gradient(formula: CorpusFormula, sums: Floats) -> Floats:
    """The formula's gradient at these sums, by finite differences."""
    steps = sums * 1e-6
    level = formula(sums.tolist())
    rises = np.array([formula(moved) - level for moved in (sums + np.diag(steps)).tolist()])
    gradient: Floats = np.divide(rises, steps, out=np.zeros(len(sums)), where=steps != 0)
    return gradient
