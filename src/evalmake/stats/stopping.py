"""When each model may stop, given its scores so far. Scores lie between 0 and 1, and higher is better."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import Protocol

import numpy as np

from evalmake.stats import ALPHA
from evalmake.stats.intervals import Floats, Labels
from evalmake.stats.sequential import BettingTest, Scores, interval, paired_differences

BASELINE = "the baseline"
"""Stands for the stored results among the models' names, none of which holds a space."""
_MIN_BLOCK = 16
_BLOCK_SHARE = 0.05
"""The scores are looked at after each block of clusters. A block is this share of those before it, or the minimum."""


def looks(clusters: int) -> Iterator[int]:
    """The number of clusters at each look. The last is all of them."""
    seen = 0
    while seen < clusters:
        seen = min(clusters, seen + max(_MIN_BLOCK, int(_BLOCK_SHARE * seen)))
        yield seen


class StoppingRule(Protocol):
    def add(self, scores: Mapping[str, Scores], weights: Floats, clusters: Labels) -> None:
        """Take in the next block of questions, from each model that has not stopped."""

    def settled(self, active: Sequence[str]) -> list[str]:
        """Those of the models that need no more questions."""

    def worse_than(self, model: str) -> list[str]: ...

    def equivalent_to(self, model: str) -> list[str]: ...


class _PairwiseTests:
    """For each ordered pair, a test that the first leads, and a test that it trails by less than the margin.

    A pair's tests use the questions that both models were asked. So they keep their result once either has stopped.
    """

    def __init__(self, models: Sequence[str], margin: float) -> None:
        pairs = list(permutations(models, 2))
        self._models = models
        self._alpha = ALPHA / len(pairs)  # Bonferroni's correction.
        self._superiority = {pair: BettingTest(0.5) for pair in pairs}
        self._non_inferiority = {pair: BettingTest((1 - margin) / 2) for pair in pairs}
        self._margin = margin

    def add(self, scores: Mapping[str, Scores], weights: Floats, clusters: Labels) -> None:
        for one, other in permutations(scores, 2):
            observations = paired_differences(scores[one], scores[other], weights, clusters)
            self._superiority[one, other].add(observations)
            if self._margin:
                self._non_inferiority[one, other].add(observations)

    def worse_than(self, model: str) -> list[str]:
        return [other for other in self._others(model) if self._superiority[other, model].p_value < self._alpha]

    def equivalent_to(self, model: str) -> list[str]:
        return [other for other in self._others(model) if self._are_equivalent(model, other)]

    def _are_equivalent(self, one: str, other: str) -> bool:
        if not self._margin:
            return False
        return max(self._non_inferiority[one, other].p_value, self._non_inferiority[other, one].p_value) < self._alpha

    def _others(self, model: str) -> list[str]:
        return [other for other in self._models if other != model]


class Best(_PairwiseTests):
    """A model stops once another is better, or once it is equivalent to all that remain."""

    def settled(self, active: Sequence[str]) -> list[str]:
        dropped = [model for model in active if self.worse_than(model)]
        remaining = {*active} - {*dropped}
        return dropped + [model for model in remaining if remaining <= {model, *self.equivalent_to(model)}]


class Ranked(_PairwiseTests):
    """A model stops once it is known to be better than, worse than or equivalent to each that is still asked."""

    def settled(self, active: Sequence[str]) -> list[str]:
        known = {model: {model, *self.worse_than(model), *self.equivalent_to(model)} for model in active}
        return [model for model in active if all(other in known[model] or model in known[other] for other in active)]


class Baseline:
    """One model stops once it is known whether it trails its stored results by more than the margin."""

    def __init__(self, model: str, margin: float, comparisons: int = 1) -> None:
        """A drop must be clear enough to stay significant after the gate's correction for all its `comparisons`."""
        self._model = model
        self._comparisons = comparisons
        self._non_inferiority = BettingTest((1 - margin) / 2)
        self._inferiority = BettingTest((1 + margin) / 2)

    def add(self, scores: Mapping[str, Scores], weights: Floats, clusters: Labels) -> None:
        ours, stored = scores[self._model], scores[BASELINE]
        weights = weights * ~stored.unknown  # The gate does not compare a question that the baseline lacks.
        self._non_inferiority.add(paired_differences(ours, stored, weights, clusters))
        self._inferiority.add(paired_differences(stored, ours, weights, clusters))

    def settled(self, active: Sequence[str]) -> list[str]:
        return [model for model in active if self.worse_than(model) or self.equivalent_to(model)]

    def worse_than(self, model: str) -> list[str]:
        return [BASELINE] if self._inferiority.p_value < ALPHA / 2 / self._comparisons else []

    def equivalent_to(self, model: str) -> list[str]:
        """Only a drop matters here, so a model that is better counts as equivalent."""
        return [BASELINE] if self._non_inferiority.p_value < ALPHA / 2 else []


class Width:
    """One model stops once its interval is narrow enough."""

    def __init__(self, model: str, width: float) -> None:
        self._model = model
        self._width = width
        self._scores = np.zeros(0)
        self._weights = np.zeros(0)
        self._clusters = np.zeros(0, np.int64)

    def add(self, scores: Mapping[str, Scores], weights: Floats, clusters: Labels) -> None:
        self._scores = np.concatenate([self._scores, scores[self._model].measured])
        self._weights = np.concatenate([self._weights, weights])
        self._clusters = np.concatenate([self._clusters, clusters + len(self._clusters)])

    def settled(self, active: Sequence[str]) -> list[str]:
        low, high = interval(self._scores, self._weights, self._clusters)
        return list(active) if high - low <= self._width else []

    def worse_than(self, model: str) -> list[str]:
        return []

    def equivalent_to(self, model: str) -> list[str]:
        return []
