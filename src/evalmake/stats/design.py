"""How a dataset's questions were sampled: their subsets, clusters and weights."""

from dataclasses import dataclass

import numpy as np

from evalmake.stats.intervals import Floats, Labels, renumbered

_GRID_POINTS = 2000


@dataclass(frozen=True)
class SamplingDesign:
    """Each array has one entry for each question."""

    subsets: Labels
    clusters: Labels
    """Questions with the same number are not independent."""
    weights: Floats | None
    """None if all questions count alike."""
    unreached: int
    """The rows of the subsets from which `limit` drew nothing."""
    duplicates: int
    """The questions that were answered by an earlier question's reply."""


def sampling_design(
    subsets: Labels, subset_sizes: Labels, clusters: Labels, prompts: Labels, dataset_rows: int
) -> SamplingDesign:
    """`prompts` is equal for questions that share one reply, or empty. `dataset_rows` is the size before `limit`."""
    duplicates = 0
    if len(prompts):
        duplicates = len(prompts) - len(np.unique(prompts))
        clusters = merge_clusters(clusters, prompts)
    unreached = dataset_rows - int(subset_sizes.sum()) if subset_sizes.all() else 0
    weights = sampling_weights(subsets, subset_sizes, unreached)
    return SamplingDesign(subsets, clusters, weights, unreached, duplicates)


def merge_clusters(one: Labels, other: Labels) -> Labels:
    """Clusters in which questions are together if either labelling puts them together."""
    one, other = renumbered(one), renumbered(other)
    # If one labelling puts every question in a cluster of its own, the other decides.
    if other.max() + 1 == len(other) or np.array_equal(one, other):
        return one
    if one.max() + 1 == len(one):
        return other
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = len(one)
    graph = coo_array((np.ones(size), (one, other + size)), shape=(2 * size, 2 * size))
    components: Labels = connected_components(graph, directed=False)[1].astype(np.int64)
    return components[one]


def sampling_weights(subsets: Labels, sizes: Labels, unreached: int) -> Floats | None:
    """`limit` draws more than their share of rows from small subsets, so those rows must count for less.

    `subsets` gives each question's subset as an index into `sizes`, which holds the subsets' rows in the whole dataset.
    """
    if not sizes.all():
        return None
    shares = _murthy_weights(sizes, unreached) if unreached > 0 else sizes / sizes.sum()
    weights: Floats = shares[subsets] / np.bincount(subsets)[subsets]
    return None if np.allclose(weights, weights[0], rtol=1e-9, atol=0) else weights


def _murthy_weights(sizes: Labels, unreached: int) -> Floats:
    """Unbiased weights for subsets drawn without replacement, with chances in proportion to size (Murthy 1957).

    A subset's weight is the chance that it was drawn first, given which ones were drawn. To compute that, let each
    subset arrive after an exponential wait at the rate of its size, and integrate over the first arrival of the rest.
    """
    distinct, which, counts = np.unique(sizes, return_inverse=True, return_counts=True)
    times = np.geomspace(1e-6 / (sizes.sum() + unreached), (2 * len(sizes) + 30) / unreached, _GRID_POINTS)
    arrived = -np.expm1(-np.outer(distinct, times))
    log_density = counts @ np.log(arrived) - unreached * times + np.log(times)  # The last term is the grid's spacing.
    density = np.exp(log_density - log_density.max())
    weights: Floats = (distinct * (density / arrived).sum(1))[which]
    return weights / float(weights.sum())
