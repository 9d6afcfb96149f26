"""A question's rows, over its repeats and rotations, reduced to one value for each metric."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import repeat
from statistics import fmean

from evalmake.records import ScoreRow


class Columns:
    """A few numbers for each question, so that a million of them fit in memory."""

    def __init__(self, ks: Sequence[int], vote: str) -> None:
        self._ks, self._vote = ks, vote
        self.values: dict[str, array[float]] = defaultdict(lambda: array("d"))
        """By metric. After `pad`, NaN where a question has no score."""
        self.counts: dict[str, array[float]] = defaultdict(lambda: array("d"))
        """For a metric of the whole corpus, the counts of the questions that have a value, end to end."""
        self.subsets, self.clusters = array("q"), array("q")
        self.subset_numbers: dict[str, int] = {}
        self.subset_sizes = array("q")
        """By subset number, its rows in the whole dataset. 0 unless `limit` drew a random part of them."""
        self.prompt_hashes = array("q")
        """Under greedy decoding, equal for questions that share one reply. Otherwise empty."""
        self._cluster_numbers: dict[str, int] = {}

    def add(self, rows: Sequence[ScoreRow]) -> None:
        """All the rows of the next question."""
        number, first = len(self.subsets), rows[0]
        reduced = reduce_question(rows, self._ks, self._vote)
        for name, value in reduced.items():
            if len(self.values[name]) < number:
                self.pad([name])
            self.values[name].append(value)
        for name in first.counts if len(rows) == 1 else {name for row in rows for name in row.counts}:
            if name in reduced:
                counts = (row.counts[name] for row in rows if name in row.counts)
                self.counts[name].extend(map(fmean, zip(*counts, strict=True)))
        if first.subset not in self.subset_numbers:
            self.subset_numbers[first.subset] = len(self.subset_numbers)
            self.subset_sizes.append(first.subset_size)
        self.subsets.append(self.subset_numbers[first.subset])
        if first.prompt_hash:
            # The lowest of the rotations, which is the same whichever of them comes first.
            self.prompt_hashes.append(first.prompt_hash if len(rows) == 1 else min(row.prompt_hash for row in rows))
        self.clusters.append(self._cluster_numbers.setdefault(first.cluster, number) if first.cluster else number)

    def pad(self, names: Iterable[str]) -> None:
        for name in names:
            self.values[name].extend(repeat(math.nan, len(self.subsets) - len(self.values[name])))


def pass_at(k: int, right: int, tries: int) -> float:
    """The chance that k of the tries, drawn without replacement, hold a right one (Chen et al. 2021)."""
    return 1 - math.comb(tries - right, k) / math.comb(tries, k)


def reduce_question(rows: Sequence[ScoreRow], ks: Sequence[int] = (), vote: str = "") -> dict[str, float]:
    """Metrics that have no value, as after a failure, are left out. `vote` names the metric of the majority vote."""
    if len(rows) == 1 and not ks and not vote:
        return {name: value for name, value in rows[0].scores.items() if value is not None}
    repeats: dict[int, list[ScoreRow]] = defaultdict(list)
    for row in rows:
        repeats[row.repeat].append(row)
    tries: dict[str, list[float]] = defaultdict(list)
    for rotations in repeats.values():
        for name in rotations[0].scores:
            # With rotated choices, a try is only as good as its worst order.
            values = [value for row in rotations if (value := row.scores.get(name)) is not None]
            if len(values) == len(rotations):
                tries[name].append(min(values))
    reduced = {name: fmean(values) for name, values in tries.items()}
    if verdicts := tries.get("accuracy"):
        reduced |= {f"pass@{k}": pass_at(k, verdicts.count(1), len(verdicts)) for k in ks if k <= len(verdicts)}
        if vote:
            reduced[vote] = min(
                _majority([row for row in rows if row.rotation == r]) for r in {r.rotation for r in rows}
            )
    return reduced


def _majority(rows: list[ScoreRow]) -> float:
    """Whether the commonest answer is right. A tie counts as the chance that drawing lots would pick a right one."""
    verdicts = [(row.answer, value) for row in rows if row.answer and (value := row.scores.get("accuracy")) is not None]
    votes = Counter(answer for answer, _ in verdicts)
    most = max(votes.values(), default=0)
    return fmean([value for answer, value in verdicts if votes[answer] == most] or [0])
