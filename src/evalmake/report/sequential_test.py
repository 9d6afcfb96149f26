"""The paired test on a dataset with `until`."""

import numpy as np

from evalmake.report.comparisons import SEQUENTIAL
from evalmake.report.paired_scores import PairedScores, scored_shares
from evalmake.report.score_table import ScoreTable
from evalmake.report.thresholds import exceeds
from evalmake.scoring.stopped import bounded_scale, question_weights
from evalmake.stats import intervals, paired, sequential
from evalmake.stats.sequential import Scores


def sequential_test(scores: PairedScores, stopped: ScoreTable, metric: str) -> paired.PairedTest | None:
    """The test that holds although `until` looked along the way. Only means of bounded values have one."""
    stopping = stopped.entry.stopping
    scale = next((bounded_scale(each, stopped) for each in stopped.entry.metrics if each.metric == metric), None)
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
    a = Scores(sequential.unit_scores(values_a, scale), scored_shares(scores.a, metric)[scores.in_a])
    b = Scores(sequential.unit_scores(values_b, scale), scored_shares(scores.b, metric)[scores.in_b])
    shares = intervals.shares_of_mean(int(both.sum()), *scores.design(metric, both)[1:])
    mean_a, mean_b = float(values_a[both] @ shares), float(values_b[both] @ shares)
    span = scale[1] - scale[0]
    difference, p_value = sequential.paired(a, b, mean_b - mean_a, span, weights, scores.clusters)
    return paired.PairedTest(mean_a, mean_b, difference, p_value, SEQUENTIAL)
