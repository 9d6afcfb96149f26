"""Bradley-Terry ratings from pairwise wins, on the Elo scale: 400 points are odds of ten to one."""

import numpy as np

from evalmake.stats import intervals
from evalmake.stats.intervals import Estimate, Floats, Labels

_MAX_STEPS = 100
_TOLERANCE = 1e-9


def bradley_terry(wins: Floats) -> Floats:
    """Maximum-likelihood ratings, by Newton's method. They average 1000.

    `wins[..., i, j]` is how often model i beat model j. Leading axes hold separate tournaments.
    """
    # One extra tie between any two models that met keeps the rating finite for one that never won, or never lost.
    met = wins + wins.swapaxes(-1, -2) > 0
    wins = wins + 0.5 * met
    games = wins + wins.swapaxes(-1, -2)
    models = wins.shape[-1]
    strengths = np.zeros(wins.shape[:-1])
    for _ in range(_MAX_STEPS):
        win_chances = 1 / (1 + np.exp(strengths[..., None, :] - strengths[..., :, None]))
        gradient = (wins - games * win_chances).sum(-1)
        variances = games * win_chances * (1 - win_chances)
        # Only differences of strength matter. The two small terms make the matrix invertible all the same.
        information = np.eye(models) * (variances.sum(-1)[..., None] + 1e-9) - variances + 1 / models
        step = np.linalg.solve(information, gradient[..., None])[..., 0]
        strengths += step.clip(-1, 1)
        if np.abs(step).max() < _TOLERANCE:
            break
    centred: Floats = strengths - strengths.mean(-1, keepdims=True)
    return 1000 + centred * 400 / float(np.log(10))


def ratings_with_intervals(wins: Floats, clusters: Labels) -> list[Estimate]:
    """Each model's rating, with a bootstrap interval. `wins[q, i, j]` is i's share of the win over j on question q."""
    questions, models, _ = wins.shape
    draws = intervals.resampled_sums(wins.reshape(questions, -1), clusters)
    resampled = bradley_terry(draws.reshape(-1, models, models)) if len(draws) else np.empty((0, models))
    ratings = bradley_terry(wins.sum(0))
    return [intervals.bootstrap_interval(float(ratings[model]), resampled[:, model]) for model in range(models)]
