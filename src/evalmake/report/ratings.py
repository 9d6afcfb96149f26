"""The `bt_rating` metric: a pairwise judge's verdicts, read from every model's scores and turned into ratings."""

from functools import reduce

import numpy as np

from evalmake.files import read_lines
from evalmake.plan.paths import ResultPaths
from evalmake.records import Metric, ScoreRow
from evalmake.scoring.aggregate import as_metric, design_of
from evalmake.scoring.questions import QuestionScores, by_question
from evalmake.stats.bradley_terry import ratings_with_intervals
from evalmake.stats.design import merge_clusters


def ratings(results: ResultPaths, dataset: str, models: list[str], rivals: dict[str, str], rows: int) -> list[Metric]:
    """Each model's rating. `rivals` has the metric against each. `rows` is the dataset's size before any `limit`."""
    scores = [_read_scores(results, model, dataset) for model in models]
    designs = [design_of(own, rows) for own in scores]
    clusters = reduce(merge_clusters, (design.clusters for design in designs))
    wins = np.zeros((len(clusters), len(models), len(models)))
    for i, model in enumerate(models):
        for rival in set(rivals) - {model}:
            j = models.index(rival)
            metric = rivals[rival]
            scores[i].pad([metric])
            win_shares = np.asarray(scores[i].values[metric])
            judged = ~np.isnan(win_shares)
            # If both models list a game, it is the same game, so it is set and not added.
            wins[judged, i, j] = win_shares[judged]
            wins[judged, j, i] = 1 - win_shares[judged]
    weights = designs[0].weights
    if weights is not None:
        wins *= (weights / weights.mean())[:, None, None]
    return [as_metric("bt_rating", rating, len(wins), {}) for rating in ratings_with_intervals(wins, clusters)]


def _read_scores(results: ResultPaths, model: str, dataset: str) -> QuestionScores:
    scores = QuestionScores()
    for rows in by_question(read_lines(results.scores(model, dataset), ScoreRow)):
        scores.add(rows)
    return scores
