"""The paired test on a dataset with `until`."""

import numpy as np

from evalmake.report.comparisons import SEQUENTIAL
from evalmake.report.paired_scores import PairedScores
from evalmake.report.score_table import ScoreTable
from evalmake.report.thresholds import exceeds
from evalmake.scoring.stopped import bounded_scale, question_weights
from evalmake.stats import intervals, paired, sequential
from evalmake.stats.sequential import Scores


def sequential_test(scores: PairedScores, stopped: ScoreTable, metric: str) -> paired.PairedTest | None:
    """A test that stays valid although `until` checked the scores repeatedly. Only means of bounded values have one."""
    stopping = stopped.entry.stopping
    reported = stopped.entry.metric(metric)
    scale = bounded_scale(reported, stopped) if reported else None
    if not stopping or not scale:
        return None
    values_a, values_b = scores.values(metric)
    both = scores.scored_by_both(metric)
    known = np.concatenate([values_a[both], values_b[both]])
    if exceeds(scale[0], known.min()) or exceeds(known.max(), scale[1]):
        return None
    weights = question_weights(stopped, stopping)[scores.in_a if stopped is scores.a else scores.in_b]
    if stopping.goal == "baseline" and stopped is scores.b:
        weights = weights * ~np.isnan(values_a)  # As when it stopped, what the baseline lacks is left out.
    scored_a, scored_b = scores.scored_shares(metric)
    a = Scores(sequential.unit_scores(values_a, scale), scored_a)
    b = Scores(sequential.unit_scores(values_b, scale), scored_b)
    shares = intervals.shares_of_mean(int(both.sum()), *scores.design(metric, both)[1:])
    mean_a, mean_b = float(values_a[both] @ shares), float(values_b[both] @ shares)
    span = scale[1] - scale[0]
    difference, p_value = sequential.paired(a, b, mean_b - mean_a, span, weights, scores.clusters)
    return paired.PairedTest(mean_a, mean_b, difference, p_value, SEQUENTIAL)
