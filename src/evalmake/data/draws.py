"""Seeded draws. Each thing's luck depends on that thing alone, so a change to one row leaves the others' as it was."""

import hashlib
import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

_PLACE_BITS = 40
_LUCK_BITS = 64


def stable_hash(*keys: object) -> int:
    """A number that is the same in every process and every version of Python."""
    return int.from_bytes(hashlib.blake2b("\0".join(map(str, keys)).encode(), digest_size=8).digest())


class Draw(NamedTuple):
    """The rows that `limit` keeps."""

    places: set[int]
    subset_sizes: dict[str, int]
    """The rows of each subset in the whole dataset, where the draw is a random sample that is to be weighted."""


def stratified_sample(rows: Iterable[tuple[str, object]], limit: int, seed: int, macro: bool = False) -> Draw:
    """Draw `limit` rows, each given as its subset and what identifies it.

    They are the start of one order of all rows: one row of each subset, then the rest in proportion to its size.
    The subsets' first rows come with a chance in proportion to size too, or for a `macro` average with equal chances.
    stats/design.py relies on these chances.
    """
    subsets: dict[str, list[int]] = defaultdict(list)
    for place, (subset, key) in enumerate(rows):
        subsets[subset].append(stable_hash(seed, "limit", subset, key) << _PLACE_BITS | place)
    if macro and limit < len(subsets):
        drawn = [min(tickets) for tickets in heapq.nsmallest(limit, subsets.values(), key=_rank_whatever_the_size)]
    else:
        order = (
            ((rank + 0.5) / len(tickets) if rank else 0, ticket)
            for tickets in subsets.values()
            for rank, ticket in enumerate(sorted(tickets)[:limit])
        )
        drawn = [ticket for _, ticket in heapq.nsmallest(limit, order)]
    sizes = {subset: len(tickets) for subset, tickets in subsets.items()}
    weighted = len(sizes) > 1 and limit < sum(sizes.values())
    return Draw({ticket % (1 << _PLACE_BITS) for ticket in drawn}, sizes if weighted else {})


def _rank_whatever_the_size(tickets: list[int]) -> float:
    """The lowest of n uniform numbers, transformed so that it has the same exponential distribution for every n."""
    lowest = min(tickets) / (1 << _LUCK_BITS + _PLACE_BITS)
    return -len(tickets) * math.log1p(-lowest)


def first_of_each_subset(subsets: Iterable[str], limit: int) -> Draw:
    """`subsets` gives the subset of each row."""
    seen, places = Counter[str](), set()
    for place, subset in enumerate(subsets):
        seen[subset] += 1
        if seen[subset] <= limit:
            places.add(place)
    return Draw(places, {})
