"""A dataset's score rows, gathered by question and reduced to its metrics."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from evalmake.errors import UserError
from evalmake.records import UNSCORED, Metric, ScoreRow
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.stats import intervals
from evalmake.stats.design import Design, design_of
from evalmake.stats.intervals import Estimate, Floats, Labels
from evalmake.stats.questions import Columns

_MOST_FLIPS = 0.9
"""A judge that picks the same position in both orders for this share of the pairs gives no score."""


class MetricAggregator(Columns):
    def __init__(self, card: ScorerSet, rows: int) -> None:
        """`rows` is the size of the whole dataset, before any `limit`."""
        super().__init__(card.ks, card.vote)
        self._card = card
        self._dataset_rows = rows
        self._rows: list[ScoreRow] = []
        self._outcomes: dict[str, Counter[str]] = defaultdict(Counter)
        self._left_out: dict[str, Counter[str]] = defaultdict(Counter)
        """By metric and subset, the samples to which the scorer gave None."""
        self._swaps = Counter[str]()

    def take(self, row: ScoreRow) -> None:
        """Rows come in the dataset's order, so a question's are together."""
        if self._rows and row.id != self._rows[0].id:
            self.add(self._rows)
            self._rows = []
        self._rows.append(row)
        self._outcomes[row.subset][row.outcome] += 1
        if row.swaps:
            self._swaps.update(row.swaps)
        if None in row.scores.values() and row.outcome not in UNSCORED:
            for name, value in row.scores.items():
                self._left_out[name][row.subset] += value is None

    @property
    def outcomes(self) -> Counter[str]:
        return sum(self._outcomes.values(), Counter())

    def finish(self) -> tuple[list[Metric], list[Metric]]:
        """The headline metrics; and where there are subsets, theirs and both averages."""
        self.add(self._rows)
        given = dict.fromkeys([*self.values, *self._left_out])
        if self._card.task.pass_at and "accuracy" not in given:
            raise UserError("`pass_at` needs a scorer that says right or wrong, or a function that returns a bool.")
        if self._swaps and self._swaps["position"] >= _MOST_FLIPS * self._swaps.total():
            raise UserError(
                f"the judge picked the same position in both orders for {self._swaps['position']} of "
                f"{self._swaps.total()} pairs, so it follows the order and not the responses. Use another judge."
            )
        names = dict.fromkeys([*(name for name in self._card.names if name in given), *given])
        self.pad(names)
        design = design_of(self, self._dataset_rows)
        found = [self._metrics(name, design) for name in names]
        lower = set(self._card.lower_is_better())
        headlines = [replace(metric, lower_is_better=metric.metric in lower) for metric, _ in found]
        return headlines, [metric for _, details in found for metric in details]

    def _metrics(self, name: str, design: Design) -> tuple[Metric, list[Metric]]:
        column, outcomes = self._column(name, design), self.outcomes
        everything, notes = np.arange(len(column.values)), self._notes(name, design)
        micro = column.metric(everything, outcomes, design.weights)
        if len(self.subset_numbers) < 2:
            return _noted(micro, *notes), []

        details = []
        for subset, places in zip(self.subset_numbers, intervals.places_by_label(design.subsets), strict=True):
            metric = replace(column.metric(places, self._outcomes[subset]), subset=subset, kind="subset")
            details.append(_noted(metric, _left_out_note(self._left_out[name][subset])))
        if gaps := sum(metric.value is None for metric in details):
            notes.append(f"{gaps} of {len(details)} subsets have no scored sample and are left out")
        macro = column.metric(everything, outcomes, macro=True)
        if micro.bound_low is not None:
            macro = _bounded(macro, fmean(m.bound_low or 0 for m in details), fmean(m.bound_high or 0 for m in details))
        averages = {
            "micro": _noted(replace(micro, subset="micro", kind="micro"), *notes),
            "macro": _noted(replace(macro, subset="macro", kind="macro"), *notes),
        }
        headline = averages[self._card.task.average]
        if design.unreached:
            # Subsets were drawn with the chances that suit the headline, and those would bias the other average.
            note = "`limit` is below the number of subsets: raise it, or choose this average with `average`"
            for kind, metric in averages.items():
                if metric is not headline:
                    averages[kind] = Metric(
                        metric=name, outcomes=metric.outcomes, subset=kind, kind=metric.kind, note=note
                    )
        return headline, [*details, *averages.values()]

    def _column(self, name: str, design: Design) -> "_Column":
        values = np.array(self.values[name])
        known = values[~np.isnan(values)]
        counts = question_counts(self, name) if name in self.counts else None
        share = counts is None and self._card.may_be_share(name) and bool(((known >= 0) & (known <= 1)).all())
        bounded = share and any(self.outcomes[outcome] for outcome in UNSCORED)
        return _Column(name, self._card, design, values, counts, share, bounded)

    def _notes(self, name: str, design: Design) -> list[str]:
        notes = [_left_out_note(self._left_out[name].total())]
        if design.duplicates:
            notes.append(f"{design.duplicates} of {len(design.subsets)} rows repeat a prompt and share its one reply")
        if self._card.greedy and self._card.task.repeats > 1:
            notes.append("these repeats are not samples (decoding is greedy) and give no pass@k")
        if self._swaps and "win_rate" in name:
            flipped = 1 - self._swaps["same"] / self._swaps.total()
            notes.append(f"{flipped:.0%} of the judge's verdicts flip with the order")
        return notes


def question_counts(columns: Columns, metric: str) -> Floats:
    """The counts of a corpus metric, with a row for each question. Rows of questions without a value mean nothing."""
    known = ~np.isnan(np.asarray(columns.values[metric]))
    counts: Floats = np.asarray(columns.counts[metric]).reshape(int(known.sum()), -1)[np.cumsum(known) - 1]
    return counts


@dataclass(frozen=True)
class _Column:
    """One metric's value for each question."""

    name: str
    card: ScorerSet
    design: Design
    values: Floats
    counts: Floats | None
    share: bool
    bounded: bool
    """Whether to say what the value would be with the samples that have no score."""

    def metric(
        self, places: Labels, outcomes: Counter[str], weights: Floats | None = None, macro: bool = False
    ) -> Metric:
        """Over the questions at `places`. `weights` has an entry for every question."""
        missing = np.isnan(self.values[places])
        known = places[~missing]
        metric = Metric(metric=self.name, outcomes=dict(outcomes))
        if len(known):
            estimate = self._estimate(known, None if weights is None else weights[known], macro)
            metric = estimate.metric(self.name, len(known), dict(outcomes))
            if estimate.low is None and len(known) > 1:
                metric = _noted(metric, "no interval: the values show no spread to estimate it from")
        if not self.bounded:
            return metric
        unscored = sum(outcomes[outcome] for outcome in UNSCORED) / outcomes.total()
        lacking = max(unscored, float(np.average(missing, weights=None if weights is None else weights[places])))
        low = (metric.value or 0) * (1 - lacking)
        return _bounded(metric, low, low + lacking)

    def _estimate(self, known: Labels, weights: Floats | None, macro: bool) -> Estimate:
        clusters = self.design.clusters[known]
        subsets = self.design.subsets[known] if macro else None
        bounds = self.card.bounds(self.name)
        if self.counts is None:
            scale = bounds if bounds and math.isfinite(bounds[1]) else None
            return intervals.mean(self.values[known], clusters, subsets, self.share, weights, scale)
        estimate = intervals.corpus(self.counts[known], clusters, self.card.corpus(self.name), subsets, weights)
        return estimate.within(*bounds) if bounds else estimate


def _left_out_note(samples: int) -> str:
    return f"{samples} left out by the scorer" if samples else ""


def _noted(metric: Metric, *notes: str) -> Metric:
    return replace(metric, note=", ".join(filter(None, [*notes, metric.note])))


def _bounded(metric: Metric, low: float, high: float) -> Metric:
    return replace(metric, bound_low=round(low, 12), bound_high=round(high, 12))
