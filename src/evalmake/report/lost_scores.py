"""Whether the scores that B lacks, as after failed requests, could hide a drop from the gate."""

import numpy as np

from evalmake.report.paired_scores import PairedScores
from evalmake.report.thresholds import exceeds, worst_of_scale
from evalmake.stats import ALPHA, intervals, paired
from evalmake.stats.intervals import Floats


def lost_scores_could_hide_drop(scores: PairedScores, metric: str, tolerated: float) -> bool:
    """Whether B would be significantly worse, beyond `tolerated`, if each lost score had the worst value.

    A corpus metric is tested on its values for single questions here, because lost scores have no counts. Those
    do not give the size of its drop, so none is tolerated.
    """
    lost = scores.lost_shares(metric)
    if not lost.any():
        return False
    if metric in scores.a.inputs:
        return True  # What would be worst for a user's `aggregate` function is not known.
    values_a, values_b = scores.values(metric)
    lower_is_better = scores.lower_is_better(metric)
    reported = scores.b.entry.metric(metric)
    worst = worst_of_scale(reported) if reported else None
    if worst is None:
        worst = _worst_value(np.concatenate([values_a, values_b]), lower_is_better)
    worst_case_b = np.nan_to_num(values_b) * (1 - lost) + worst * lost
    scored = ~np.isnan(values_a)
    clusters, subsets, weights = scores.design(metric, scored)
    differences = (worst_case_b - values_a)[scored] * intervals.shares_of_mean(len(clusters), subsets, weights)
    drop = float(differences.sum() if lower_is_better else -differences.sum())
    is_worse = exceeds(drop, 0 if metric in scores.a.counts else tolerated)
    return is_worse and paired.permutation(differences, clusters) < ALPHA


def _worst_value(values: Floats, lower_is_better: bool) -> float:
    """For a share, 0 or 1. Other metrics have no known limit, so they get a value well beyond the worst one seen."""
    lowest, highest = float(np.nanmin(values)), float(np.nanmax(values))
    if lowest >= 0 and highest <= 1:
        return 1.0 if lower_is_better else 0.0
    margin = highest - lowest or 1.0
    return highest + margin if lower_is_better else lowest - margin
