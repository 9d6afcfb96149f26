"""A judge against people's labels: Cohen's kappa, and the score corrected by prediction-powered inference (PPI)."""

import math

import numpy as np

from evalmake.stats import intervals
from evalmake.stats.intervals import Estimate, Floats, Labels

_IMAGINED_ERRORS = 2
"""A few labels often show no error at all. So the variance counts this many more, like the Agresti-Coull interval."""


def corrected_mean(
    judged: Floats,
    clusters: Labels,
    shares: Floats,
    labelled: Labels,
    errors: Floats,
    scale: tuple[float, float],
) -> Estimate:
    """The judge's mean over all questions, plus its mean error on a random sample (Angelopoulos et al. 2023).

    `judged`, `clusters` and `shares` have an entry for each question, and `shares` add up to 1. `labelled` and `errors`
    have one for each labelled reply: the index of its question, and its label minus the judge's score.
    """
    lowest, highest = scale
    label_shares = shares[labelled] / shares[labelled].sum()
    judge_mean = float(shares @ judged)
    mean_error = float(label_shares @ errors)
    value = min(max(judge_mean + mean_error, lowest), highest)

    # The labelled replies are in both means. So each cluster's two terms are added before they are squared.
    clusters = intervals.renumbered(clusters)
    count = int(clusters.max()) + 1
    labelled_size = intervals.effective_size(np.bincount(clusters[labelled], label_shares).astype(float))
    if labelled_size <= 1:
        return Estimate(value, None, lowest, highest)
    terms = np.bincount(clusters, shares * (judged - judge_mean), count)
    terms += np.bincount(clusters[labelled], label_shares * (errors - mean_error), count)
    variance = float(terms @ terms) * labelled_size / (labelled_size - 1)

    span = highest - lowest
    imagined_error = max(float(np.abs(errors).max()), span / 2)
    imagined_variance = _IMAGINED_ERRORS * (imagined_error / (labelled_size + _IMAGINED_ERRORS)) ** 2
    half_width = intervals.t_critical(max(labelled_size - 1, 1)) * math.sqrt(variance + imagined_variance)
    # A kind of error that no label shows may still be as common as the Wilson interval of 0 in n allows.
    _, unseen_share = intervals.wilson(0, labelled_size)
    half_width = max(half_width, span * unseen_share)
    return Estimate(value, math.sqrt(variance), value - half_width, value + half_width).within(lowest, highest)


def kappa(judge: Labels, human: Labels, clusters: Labels, weights: Floats) -> Estimate | None:
    """Cohen's kappa for verdicts that are numbered from 0. None if both sides only ever gave one and the same."""
    count = max(judge.max(), human.max()) + 1
    shares = weights / weights.sum()
    by_chance = 1 - float(np.bincount(judge, shares, count) @ np.bincount(human, shares, count))
    return _kappa((judge != human).astype(float), by_chance, clusters, weights)


def quadratic_kappa(judge: Floats, human: Floats, clusters: Labels, weights: Floats, span: float) -> Estimate | None:
    """Cohen's kappa with quadratic weights, for ratings on a scale whose ends are `span` apart."""
    shares = weights / weights.sum()
    by_chance = float(shares @ (judge**2 + human**2) - 2 * (shares @ judge) * (shares @ human)) / span**2
    return _kappa(((judge - human) / span) ** 2, by_chance, clusters, weights)


def _kappa(disagreements: Floats, by_chance: float, clusters: Labels, weights: Floats) -> Estimate | None:
    """Kappa is 1 - observed / chance disagreement. As in Cohen (1960), the interval takes the second as known."""
    if by_chance < 1e-12:
        return None
    observed = intervals.mean(disagreements, clusters, weights=weights)
    assert observed.low is not None and observed.high is not None
    return Estimate(
        value=1 - observed.value / by_chance,
        stderr=None if observed.stderr is None else observed.stderr / by_chance,
        low=1 - observed.high / by_chance,
        high=1 - observed.low / by_chance,
    ).within(-1, 1)
