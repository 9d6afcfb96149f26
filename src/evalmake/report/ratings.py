"""Bradley-Terry ratings from pairwise verdicts, on the Elo scale: 400 points are odds of ten to one."""

from functools import reduce
from itertools import groupby

import numpy as np

from evalmake.files import read_lines
from evalmake.plan.paths import ResultPaths
from evalmake.records import Metric, ScoreRow
from evalmake.stats import intervals
from evalmake.stats.design import design_of, merge_clusters
from evalmake.stats.intervals import Floats
from evalmake.stats.questions import Columns


def bradley_terry(wins: Floats) -> Floats:
    """`wins[..., i, j]` is how often i beat j. The ratings average 1000."""
    # One tie between any two who met keeps a model that never won, or never lost, at a finite rating.
    wins = wins + 0.5 * (wins + wins.swapaxes(-1, -2) > 0)
    games, size = wins + wins.swapaxes(-1, -2), wins.shape[-1]
    strengths = np.zeros(wins.shape[:-1])
    for _ in range(100):  # Newton's method.
        chances = 1 / (1 + np.exp(strengths[..., None, :] - strengths[..., :, None]))
        slope, weights = (wins - games * chances).sum(-1), games * chances * (1 - chances)
        curvature = np.eye(size) * (weights.sum(-1)[..., None] + 1e-9) - weights + 1 / size
        step = np.linalg.solve(curvature, slope[..., None])[..., 0]
        strengths += step.clip(-1, 1)
        if np.abs(step).max() < 1e-9:
            break
    centred: Floats = strengths - strengths.mean(-1, keepdims=True)
    return 1000 + centred * 400 / float(np.log(10))


def ratings(results: ResultPaths, dataset: str, models: list[str], rivals: list[str], rows: int) -> list[Metric]:
    """Each model's rating, with a bootstrap over questions. `rows` is the dataset's size before any `limit`."""
    sheets = [_read(results, model, dataset) for model in models]
    designs = [design_of(sheet, rows) for sheet in sheets]
    clusters = reduce(merge_clusters, (design.clusters for design in designs))
    wins = np.zeros((len(clusters), len(models), len(models)))
    for i, (model, sheet) in enumerate(zip(models, sheets, strict=True)):
        for rival in set(rivals) - {model}:
            sheet.pad([name := f"win_rate_vs_{rival}" if len(rivals) > 1 else "win_rate"])
            shares = np.asarray(sheet.values[name])
            judged, j = ~np.isnan(shares), models.index(rival)
            # Where both sides list a game, they list the same one.
            wins[judged, i, j] = shares[judged]
            wins[judged, j, i] = 1 - shares[judged]
    if (weights := designs[0].weights) is not None:
        wins *= (weights / weights.mean())[:, None, None]
    draws = intervals.resampled_sums(wins.reshape(len(wins), -1), clusters)
    resampled = bradley_terry(draws.reshape(-1, *wins.shape[1:])) if len(draws) else np.empty((0, len(models)))
    values = bradley_terry(wins.sum(0))
    return [
        intervals.bootstrap_interval(float(v), resampled[:, i]).metric("bt_rating", len(wins), {})
        for i, v in enumerate(values)
    ]


def _read(results: ResultPaths, model: str, dataset: str) -> Columns:
    columns = Columns((), "")
    for _, rows in groupby(read_lines(results.scores(model, dataset), ScoreRow), lambda row: row.id):
        columns.add(list(rows))
    return columns
