"""The paired test of two models on a group: the mean of their differences on its datasets."""

from collections import defaultdict
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

import numpy as np

from evalmake.records import Metric
from evalmake.report.comparisons import Comparison, holm
from evalmake.report.pairing import Pairing
from evalmake.report.summary import Group, Summary, SummaryEntry
from evalmake.stats import intervals, paired
from evalmake.stats.intervals import Estimate, Floats


class _Part(NamedTuple):
    """What one dataset adds to a group's test."""

    value_a: float
    value_b: float
    n: int
    difference: Estimate
    cluster_differences: Floats
    only_a: list[str | int]
    only_b: list[str | int]

    def swapped(self) -> "_Part":
        low, high = self.difference.low, self.difference.high
        difference = Estimate(-self.difference.value)
        if low is not None and high is not None:
            difference = Estimate(-self.difference.value, None, -high, -low)
        return _Part(
            self.value_b, self.value_a, self.n, difference, -self.cluster_differences, self.only_b, self.only_a
        )


class GroupTests:
    """Keeps what the tests need from each pairing, so that only one dataset's scores are in memory at a time."""

    def __init__(self, summary: Summary) -> None:
        self._entries = {(entry.model, entry.dataset, entry.variant): entry for entry in summary.entries}
        first_rows: dict[tuple[str, str], Group] = {}
        for group in summary.groups:
            first_rows.setdefault((group.name, group.label), group)
        self._groups = [group for group in first_rows.values() if group.metric.value is not None]
        self._needed = {
            (entry.dataset, metric.metric) for group in self._groups for entry, metric in self._members(group)
        }
        self._parts: dict[tuple[str, str, str, str], _Part] = {}
        """By dataset, metric, and the labels of A and B."""

    def add(self, pairing: Pairing, comparisons: list[Comparison]) -> None:
        for each in comparisons:
            if (each.dataset, each.metric) not in self._needed:
                continue
            differences = pairing.cluster_differences(each.metric)
            if differences is not None:
                difference = Estimate(each.difference, None, each.ci_low, each.ci_high)
                part = _Part(each.value_a, each.value_b, each.n, difference, differences, each.only_a, each.only_b)
                self._parts[each.dataset, each.metric, each.model_a, each.model_b] = part

    def comparisons(self) -> list[Comparison]:
        """One for each group and pair of models, on the group's first metric. They are corrected among themselves."""
        by_name: dict[tuple[str, str], list[Group]] = defaultdict(list)
        for group in self._groups:
            by_name[group.name, group.metric.metric].append(group)
        tested = [self._compare(a, b) for groups in by_name.values() for a, b in combinations(groups, 2)]
        comparisons = [each for each in tested if each]
        holm(comparisons)
        return comparisons

    def _members(self, group: Group) -> list[tuple[SummaryEntry, Metric]]:
        """The entry on each dataset, and its metric that the group averages. `mean` averages the primary ones."""
        name = group.metric.metric
        members = []
        for dataset, variant in group.datasets.items():
            entry = self._entries[group.model, dataset, variant]
            members.append((entry, entry.metric(name) or entry.primary))
        return members

    def _part(self, a: SummaryEntry, b: SummaryEntry, metric: Metric) -> _Part | None:
        if a is b:  # Two prompt variants share their entry on a dataset without `prompts`.
            value = metric.value or 0
            return _Part(value, value, metric.n, Estimate(0, None, 0, 0), np.zeros(0), [], [])
        if reverse := self._parts.get((a.dataset, metric.metric, b.label, a.label)):
            return reverse.swapped()
        return self._parts.get((a.dataset, metric.metric, a.label, b.label))

    def _compare(self, a: Group, b: Group) -> Comparison | None:
        parts = []
        for (entry_a, metric), (entry_b, _) in zip(self._members(a), self._members(b), strict=True):
            part = self._part(entry_a, entry_b, metric)
            if part is None:
                return None
            parts.append(part)
        difference = intervals.average([part.difference for part in parts])
        differences = np.concatenate([part.cluster_differences for part in parts])
        return Comparison(
            dataset=a.name,
            metric=a.metric.metric,
            model_a=a.label,
            model_b=b.label,
            value_a=fmean(part.value_a for part in parts),
            value_b=fmean(part.value_b for part in parts),
            n=sum(part.n for part in parts),
            difference=difference.value,
            ci_low=difference.low,
            ci_high=difference.high,
            p_value=paired.permutation(differences, np.arange(len(differences))),
            test="permutation",
            only_a=[name for part in parts for name in part.only_a],
            only_b=[name for part in parts for name in part.only_b],
            note="",
            lower_is_better=a.metric.lower_is_better,
            primary=True,
        )
