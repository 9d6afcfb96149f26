"""From score rows to questions: a question's repeats and rotations are reduced to one value for each metric."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, repeat
from operator import attrgetter
from statistics import fmean

from evalmake.records import ScoreRow
from evalmake.stats.pass_at import pass_all, pass_at

IsLowerBetter = Callable[[str], bool]


class QuestionScores:
    """A dataset's scores as compact arrays with one entry for each question, so that a million fit in memory."""

    def __init__(
        self,
        ks: Sequence[int] = (),
        vote: str = "",
        is_lower_better: IsLowerBetter = lambda name: False,
        all_pass_ks: Sequence[int] = (),
    ) -> None:
        """`ks` are the k of each pass@k. `vote` is the name of the majority vote's metric, if there is one."""
        self._ks = ks
        self._all_pass_ks = all_pass_ks
        """The k of each pass^k."""
        self._vote = vote
        self.is_lower_better = is_lower_better
        self.accuracy = "accuracy"
        """The metric from which pass@k and the vote are computed."""
        self.values: dict[str, array[float]] = defaultdict(lambda: array("d"))
        """By metric. After `pad`, NaN where a question has no score."""
        self.counts: dict[str, array[float]] = defaultdict(lambda: array("d"))
        """For each corpus metric, the counts of the questions that have a value, concatenated."""
        self.inputs: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self.input_questions: dict[str, array[int]] = defaultdict(lambda: array("q"))
        """For the metric of each `aggregate` function, its rows' inputs, concatenated, and each row's question."""
        self.subsets = array("q")
        self.clusters = array("q")
        self.subset_numbers: dict[str, int] = {}
        self.subset_sizes = array("q")
        """By subset number, its rows in the whole dataset. 0 unless `limit` drew a random part of them."""
        self.prompt_hashes = array("q")
        """Under greedy decoding, equal for questions that share one reply. Otherwise empty."""
        self._cluster_numbers: dict[str, int] = {}

    def add(self, rows: Sequence[ScoreRow]) -> None:
        """Add the next question, given all its rows."""
        index = len(self.subsets)
        first = rows[0]
        reduced = self._reduce(rows)
        for name, value in reduced.items():
            if len(self.values[name]) < index:
                self.pad([name])
            self.values[name].append(value)
        if first.counts or len(rows) > 1:
            self._add_counts(rows, reduced)
        for row in rows:
            for name, inputs in row.inputs.items():
                if inputs:
                    self.inputs[name].extend(inputs)
                    self.input_questions[name].append(index)
        if first.subset not in self.subset_numbers:
            self.subset_numbers[first.subset] = len(self.subset_numbers)
            self.subset_sizes.append(first.subset_size)
        self.subsets.append(self.subset_numbers[first.subset])
        if first.prompt_hash:
            # The lowest hash of the rotations does not depend on which of them comes first.
            self.prompt_hashes.append(first.prompt_hash if len(rows) == 1 else min(row.prompt_hash for row in rows))
        # A question without a cluster is a cluster of its own.
        self.clusters.append(self._cluster_numbers.setdefault(first.cluster, index) if first.cluster else index)

    def _reduce(self, rows: Sequence[ScoreRow]) -> dict[str, float]:
        """One question's value for each metric. Metrics that have no value, as after a failure, are left out."""
        if len(rows) == 1 and not self._ks and not self._vote:
            return {name: value for name, value in rows[0].scores.items() if value is not None}
        attempts = scores_of_repeats(rows, self.is_lower_better)
        reduced = {name: fmean(values) for name, values in attempts.items()}
        if accuracies := attempts.get(self.accuracy):
            right = accuracies.count(1)
            total = len(accuracies)
            reduced |= {f"pass@{k}": pass_at(k, right, total) for k in self._ks if k <= total}
            reduced |= {f"pass^{k}": pass_all(k, right, total) for k in self._all_pass_ks if k <= total}
            if self._vote:
                rotations = ([row for row in rows if row.rotation == each] for each in {row.rotation for row in rows})
                reduced[self._vote] = min(_majority(its_rows, self.accuracy) for its_rows in rotations)
        return reduced

    def _add_counts(self, rows: Sequence[ScoreRow], names: Iterable[str]) -> None:
        """A question's counts for a corpus metric are the means of its rows' counts."""
        for name in names:
            if counts := [row.counts[name] for row in rows if name in row.counts]:
                self.counts[name].extend(map(fmean, zip(*counts, strict=True)))

    def pad(self, names: Iterable[str]) -> None:
        """Fill these metrics' arrays with NaN, up to the number of questions."""
        for name in names:
            self.values[name].extend(repeat(math.nan, len(self.subsets) - len(self.values[name])))


def by_question(rows: Iterable[ScoreRow]) -> Iterator[list[ScoreRow]]:
    """Group the rows of a scores file, in which a question's rows are next to each other."""
    for _, group in groupby(rows, attrgetter("id")):
        yield list(group)


def is_derived(metric: str) -> bool:
    """True for pass@k, pass^k and maj@k, which no row holds: they come from `accuracy` over a question's repeats."""
    return metric.startswith(("pass@", "pass^", "maj@"))


def scores_of_repeats(rows: Sequence[ScoreRow], is_lower_better: IsLowerBetter) -> dict[str, list[float]]:
    """By metric, the score of each repeat that has one. With rotated choices, a repeat scores as its worst rotation."""
    repeats: dict[int, list[ScoreRow]] = defaultdict(list)
    for row in rows:
        repeats[row.repeat].append(row)
    scores: dict[str, list[float]] = defaultdict(list)
    for rotations in repeats.values():
        for name in rotations[0].scores:
            values = [value for row in rotations if (value := row.scores.get(name)) is not None]
            if len(values) == len(rotations):
                worst = max if len(values) > 1 and is_lower_better(name) else min
                scores[name].append(worst(values))
    return scores


def _majority(rows: list[ScoreRow], accuracy: str) -> float:
    """Whether the most common answer is right. A tie scores the chance that a random pick among the tied is right."""
    answers = [(row.answer, value) for row in rows if row.answer and (value := row.scores.get(accuracy)) is not None]
    if not answers:
        return 0.0
    votes = Counter(answer for answer, _ in answers)
    most_votes = max(votes.values())
    return fmean(value for answer, value in answers if votes[answer] == most_votes)
