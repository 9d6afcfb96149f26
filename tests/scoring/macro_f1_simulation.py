"""How often the interval of macro F1 holds the truth: `python tests/scoring/macro_f1_simulation.py TRIALS`."""

import sys
from functools import partial

import numpy as np

from evalmake.scoring.scorers.classify import Classify
from evalmake.stats import classification, intervals

CASES = {
    # The expected rows of each class, and its recall. A wrong reply picks another class by its size.
    "one rare class": ([58, 40, 2], [0.9, 0.9, 0.7]),
    "two rare classes": ([56, 40, 2, 2], [0.9, 0.9, 0.7, 0.7]),
    "a rare class that is mostly missed": ([58, 40, 2], [0.9, 0.9, 0.3]),
    "a rare class in 24 rows": ([12, 10, 2], [0.85, 0.85, 0.7]),
    "nearly perfect": ([58, 40, 2], [0.99, 0.99, 0.9]),
    "no rare class": ([50, 50, 50], [0.8, 0.8, 0.8]),
}


formula = partial(Classify().corpus, "macro_f1")


def simulate(sizes, recalls, trials):
    """The share of intervals that hold the truth, and their mean width. Each class has at least one row."""
    rng = np.random.default_rng(0)
    sizes, recalls = np.array(sizes), np.array(recalls)
    one_hot = np.eye(len(sizes))
    others = (1 - one_hot) * sizes
    confusion = np.diag(recalls) + others * ((1 - recalls) / others.sum(1))[:, None]
    cells = confusion * sizes[:, None] / sizes.sum()
    truth = formula([*cells.diagonal(), *cells.sum(1), *cells.sum(0)])
    clusters = np.arange(sizes.sum())
    held, widths = [], []
    while len(held) < trials:
        drawn = rng.choice(cells.size, len(clusters), p=cells.ravel())
        wanted, answered = one_hot[drawn // len(sizes)], one_hot[drawn % len(sizes)]
        if wanted.any(axis=0).all():
            counts = np.hstack([wanted * answered, wanted, answered])
            bootstrap = intervals.corpus(counts, clusters, formula)
            estimate = classification.with_interval(bootstrap, "macro_f1", counts, clusters)
            held.append(estimate.low <= truth <= estimate.high)
            widths.append(estimate.high - estimate.low)
    return np.mean(held), np.mean(widths)


if __name__ == "__main__":
    for name, case in CASES.items():
        print("{}: holds {:.1%}, width {:.2f}".format(name, *simulate(*case, int(sys.argv[1]))))
