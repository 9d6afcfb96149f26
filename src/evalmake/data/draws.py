"""Seeded draws of rows. A row's rank is a hash of that row alone, so editing one row does not reshuffle the others."""

import hashlib
import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

_PLACE_BITS = 40
_HASH_BITS = 64


def stable_hash(*keys: object) -> int:
    """A number that is the same in every process and every version of Python."""
    return int.from_bytes(hashlib.blake2b("\0".join(map(str, keys)).encode(), digest_size=8).digest())


class Draw(NamedTuple):
    """The rows that `limit` keeps."""

    places: set[int]
    """Their positions in the dataset, from 0."""
    subset_sizes: dict[str, int]
    """The size of each subset in the whole dataset. Empty unless the scores must be weighted by it."""


def stratified_sample(rows: Iterable[tuple[str, object]], limit: int, seed: int, macro: bool = False) -> Draw:
    """Draw `limit` rows, each given as its subset and what identifies it.

    All rows are put in one order and the first `limit` are kept, so a larger limit contains a smaller one. The order
    starts with one row of each subset, and goes on in proportion to the subsets' sizes. If the limit is below the
    number of subsets, a subset's chance is in proportion to its size, or equal for a `macro` average.
    stats/design.py relies on these probabilities.
    """
    # A sort key is the row's hash with its position in the low bits. One integer takes less memory than a pair.
    subsets: dict[str, list[int]] = defaultdict(list)
    for place, (subset, key) in enumerate(rows):
        subsets[subset].append(stable_hash(seed, "limit", subset, key) << _PLACE_BITS | place)
    if macro and limit < len(subsets):
        drawn = [min(sort_keys) for sort_keys in heapq.nsmallest(limit, subsets.values(), key=_size_independent_rank)]
    else:
        order = (
            ((rank + 0.5) / len(sort_keys) if rank else 0, sort_key)
            for sort_keys in subsets.values()
            for rank, sort_key in enumerate(sorted(sort_keys)[:limit])
        )
        drawn = [sort_key for _, sort_key in heapq.nsmallest(limit, order)]
    sizes = {subset: len(sort_keys) for subset, sort_keys in subsets.items()}
    weighted = len(sizes) > 1 and limit < sum(sizes.values())
    return Draw({sort_key % (1 << _PLACE_BITS) for sort_key in drawn}, sizes if weighted else {})


def _size_independent_rank(sort_keys: list[int]) -> float:
    """The lowest of n uniform numbers, transformed so that it has the same exponential distribution for every n."""
    lowest = min(sort_keys) / (1 << _HASH_BITS + _PLACE_BITS)
    return -len(sort_keys) * math.log1p(-lowest)


def first_of_each_subset(subsets: Iterable[str], limit: int) -> Draw:
    """`subsets` gives the subset of each row."""
    seen = Counter[str]()
    places = set()
    for place, subset in enumerate(subsets):
        seen[subset] += 1
        if seen[subset] <= limit:
            places.add(place)
    return Draw(places, {})
