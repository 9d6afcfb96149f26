"""Tests and intervals that stay valid whenever the asking stops (Waudby-Smith and Ramdas 2024).

A gambler bets a fixed fraction of their wealth, on each cluster of questions, that its mean score is above a null
value. If the true mean is not, the wealth reaches 1/alpha with probability at most alpha, however long the game goes on
(Ville's inequality). The best fraction is unknown, so the wealth is averaged over several. The result depends on which
questions were asked, and not on their order.

Scores lie between 0 and 1 here. No cluster may weigh more than 1, or one bet could lose more than all the wealth.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from evalmake.stats import ALPHA
from evalmake.stats.intervals import Estimate, Floats, Labels, renumbered

_FRACTIONS = ((np.arange(24) + 0.5) / 24) ** 2
"""They lie closer together near 0, where the best bets on small differences are."""
_BISECTIONS = 30


@dataclass(frozen=True)
class Observations:
    """Clusters of questions. Those with the same mean and weight are listed once, with their count."""

    means: Floats
    weights: Floats
    counts: Labels

    @classmethod
    def of(cls, scores: Floats, weights: Floats, clusters: Labels) -> "Observations":
        """Each argument has an entry for each question. A question of weight 0 is left out."""
        totals = np.bincount(clusters, weights)
        used = totals > 0
        means = np.bincount(clusters, weights * scores)[used] / totals[used]
        # As complex numbers, the pairs sort far faster than as the rows of a matrix.
        distinct, counts = np.unique(means + 1j * np.minimum(totals[used], 1), return_counts=True)
        return cls(distinct.real, distinct.imag, counts)

    def mirrored(self) -> "Observations":
        return Observations(1 - self.means, self.weights, self.counts)


class BettingTest:
    """A one-sided test that the mean is above `null`."""

    def __init__(self, null: float) -> None:
        self._null = null
        self._log_wealth = np.zeros(len(_FRACTIONS))

    def add(self, observations: Observations) -> None:
        payoffs = observations.weights * (observations.means / self._null - 1)
        self._log_wealth += observations.counts @ np.log1p(np.outer(payoffs, _FRACTIONS))

    @property
    def p_value(self) -> float:
        log_mean_wealth = float(np.logaddexp.reduce(self._log_wealth)) - math.log(len(_FRACTIONS))
        return math.exp(-max(0.0, log_mean_wealth))


def p_value(observations: Observations, null: float) -> float:
    test = BettingTest(null)
    test.add(observations)
    return test.p_value


def lower_bound(observations: Observations) -> float:
    """The lower end of a 95% confidence sequence: the highest mean that the test rejects."""
    rejected, kept = 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (rejected + kept) / 2
        if p_value(observations, middle) < ALPHA / 2:
            rejected = middle
        else:
            kept = middle
    return rejected


def interval(scores: Floats, weights: Floats, clusters: Labels) -> tuple[float, float]:
    """The 95% confidence sequence of the weighted mean. A score of NaN is left out."""
    known = ~np.isnan(scores)
    observations = Observations.of(scores[known], weights[known], clusters[known])
    return lower_bound(observations), 1 - lower_bound(observations.mirrored())


@dataclass(frozen=True)
class Scores:
    """One model's score on each question."""

    measured: Floats
    """NaN where no reply has a score."""
    scored_shares: Floats
    """The share of the question's repeats that have a score."""

    @property
    def unknown(self) -> NDArray[np.bool_]:
        return np.isnan(self.measured)

    @property
    def low(self) -> Floats:
        """The score if each missing one is 0."""
        return np.where(self.unknown, 0, self.measured) * self.scored_shares

    @property
    def high(self) -> Floats:
        """The score if each missing one is 1."""
        return self.low + 1 - self.scored_shares


def paired_differences(ahead: Scores, behind: Scores, weights: Floats, clusters: Labels) -> Observations:
    """`ahead` minus `behind`, moved from between -1 and 1 to between 0 and 1. So 0.5 means a tie.

    A missing score counts against the lead, so a test of it holds whatever the cause. A question for which neither
    side has a score is left out.
    """
    differences = ahead.low - behind.high
    return Observations.of((1 + differences) / 2, weights * ~(ahead.unknown & behind.unknown), clusters)


def paired(
    a: Scores, b: Scores, difference: float, span: float, weights: Floats, clusters: Labels
) -> tuple[Estimate, float]:
    """The interval around the measured `difference`, B minus A, and its two-sided p-value.

    The difference and its interval are in the metric's own units, in which the scale is `span` wide.
    """
    clusters = renumbered(clusters)
    lead_of_a = paired_differences(a, b, weights, clusters)
    lead_of_b = paired_differences(b, a, weights, clusters)
    low = span * (2 * lower_bound(lead_of_b) - 1)
    high = span * (1 - 2 * lower_bound(lead_of_a))
    one_sided = p_value(lead_of_b if difference > 0 else lead_of_a, 0.5)
    return Estimate(difference, None, min(low, difference), max(high, difference)), min(1.0, 2 * one_sided)


def unit_scores(values: Floats, scale: tuple[float, float]) -> Floats:
    """Values moved from their metric's scale to between 0 and 1."""
    low, high = scale
    return np.clip((values - low) / (high - low), 0, 1)


def average_of_ends(parts: Sequence[Estimate]) -> Estimate:
    """The mean of several estimates. Stopping may bias them all one way, so their errors are not taken to cancel."""
    value = fmean(part.value for part in parts)
    lows = [part.low for part in parts if part.low is not None]
    highs = [part.high for part in parts if part.high is not None]
    if len(lows) < len(parts):
        return Estimate(value)
    return Estimate(value, None, fmean(lows), fmean(highs))
