"""The `bt_rating` metric: a pairwise judge's verdicts, read from every model's scores and turned into ratings."""

from functools import reduce

import numpy as np

from evalmake.records import Metric
from evalmake.report.score_table import ScoreTable
from evalmake.scoring.metrics import as_metric
from evalmake.stats.bradley_terry import ratings_with_intervals
from evalmake.stats.design import merge_clusters


def ratings(tables: list[ScoreTable], metric_by_rival: dict[str, str]) -> list[Metric]:
    """The rating of each table's model. `metric_by_rival` names the win rate against each rival."""
    models = [table.entry.model for table in tables]
    clusters = reduce(merge_clusters, (table.design.clusters for table in tables))
    wins = np.zeros((len(clusters), len(models), len(models)))
    for i, table in enumerate(tables):
        for rival in metric_by_rival.keys() - {models[i]}:
            j = models.index(rival)
            metric = metric_by_rival[rival]
            table.pad([metric])
            win_shares = np.asarray(table.values[metric])
            judged = ~np.isnan(win_shares)
            # If both models list a game, it is the same game, so it is set and not added.
            wins[judged, i, j] = win_shares[judged]
            wins[judged, j, i] = 1 - win_shares[judged]
    weights = tables[0].design.weights
    if weights is not None:
        wins *= (weights / weights.mean())[:, None, None]
    return [as_metric("bt_rating", rating, len(wins)) for rating in ratings_with_intervals(wins, clusters)]
