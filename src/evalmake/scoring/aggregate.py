"""From a dataset's score rows to the metrics of its summary.

1. `MetricAggregator.take` receives each row, and `questions.py` reduces a question's rows to one value per metric.
2. `design_of` says how the questions were sampled: their subsets, clusters and weights.
3. `_MetricValues.summarize` has `stats/intervals.py` estimate the mean and its interval, and adds notes and bounds.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from msgspec.structs import asdict, replace

from evalmake.errors import UserError
from evalmake.records import UNSCORED, Classes, Metric, ScoreRow
from evalmake.scoring.base import without_turn
from evalmake.scoring.classes import confusion_counter
from evalmake.scoring.metrics import as_metric, with_notes
from evalmake.scoring.primary import primary_first
from evalmake.scoring.questions import QuestionScores, is_derived
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.scoring.scorers.classify import Classify
from evalmake.scoring.whole_dataset import summarize_aggregate
from evalmake.stats import classification, intervals
from evalmake.stats.design import SamplingDesign, sampling_design
from evalmake.stats.intervals import Estimate, Floats, Labels

_MAX_POSITION_BIAS = 0.9
"""A judge that picks the same position in both orders for this share of the pairs gives no score."""


class MetricAggregator:
    def __init__(self, scorers: ScorerSet, dataset_rows: int) -> None:
        """`dataset_rows` is the size of the whole dataset, before any `limit`."""
        self._scorers = scorers
        self._dataset_rows = dataset_rows
        self.questions = QuestionScores(scorers.ks, scorers.vote, scorers.is_lower_better, scorers.all_pass_ks)
        self._current_rows: list[ScoreRow] = []
        self._outcomes: dict[str, Counter[str]] = defaultdict(Counter)
        """By subset."""
        self._with_value: dict[str, Counter[str]] = defaultdict(Counter)
        self._with_none: dict[str, Counter[str]] = defaultdict(Counter)
        """By metric and subset, the samples to which a scorer gave a value, and those to which it gave None."""
        self._swaps = Counter[str]()
        self._confusion = confusion_counter(scorers)

    def take(self, row: ScoreRow) -> None:
        """Add the next row. Rows must come in the dataset's order, in which a question's rows are together."""
        if self._current_rows and row.id != self._current_rows[0].id:
            self._end_question()
        self._current_rows.append(row)
        self._outcomes[row.subset][row.outcome] += 1
        if self._confusion:
            self._confusion.take(row)
        if row.swaps:
            self._swaps.update(row.swaps)
        if row.outcome not in UNSCORED:
            for name, value in row.scores.items():
                counts = self._with_none if value is None else self._with_value
                counts[name][row.subset] += 1
            for name, inputs in row.inputs.items():
                self._with_value[name][row.subset] += bool(inputs)

    def _end_question(self) -> None:
        self.questions.accuracy = self._scorers.accuracy  # A user's function names its metrics when it runs.
        self.questions.add(self._current_rows)
        self._current_rows = []

    @property
    def outcomes(self) -> Counter[str]:
        return sum(self._outcomes.values(), Counter())

    def finish(self) -> tuple[list[Metric], list[Metric]]:
        """Returns the headline metrics, and the details: each subset's metrics, and the micro and macro averages."""
        self._end_question()
        given = dict.fromkeys([*self._scorers.aggregates, *self.questions.values, *self._with_none])
        if self._scorers.task.pass_at and self._scorers.accuracy not in given:
            raise UserError("`pass_at` needs a scorer that says right or wrong, or a function that returns a bool.")
        self._check_position_bias()

        declared = [name for name in self._scorers.names if name in given]
        names = primary_first(self._scorers, dict.fromkeys([*declared, *given]))
        self.questions.pad(names)
        design = design_of(self.questions, self._dataset_rows)
        lower_is_better = set(self._scorers.lower_is_better())
        headlines, details = [], []
        for name in names:
            headline, by_subset = self._summarize(name, design)
            lower = name in lower_is_better
            headlines.append(replace(headline, lower_is_better=lower, scale=self._scale(name, lower)))
            details += by_subset
        return headlines, details

    def classes(self) -> Classes | None:
        """The results for each class, if a scorer classifies. Call it after `finish`."""
        if not self._confusion:
            return None
        design = design_of(self.questions, self._dataset_rows)
        scored = ~np.isnan(np.asarray(self.questions.values[self._confusion.metric]))
        weights = None if design.weights is None else design.weights[scored]
        if self._scorers.task.average == "macro":
            weights = intervals.shares_of_mean(int(scored.sum()), design.subsets[scored], None)
        counts = question_counts(self.questions, self._confusion.metric)[scored]
        return self._confusion.classes(counts, design.clusters[scored], weights)

    def _scale(self, name: str, lower_is_better: bool) -> tuple[float | None, float | None]:
        """Without a stated range, values in 0 to 1 are a proportion. Lower-is-better ones may be small counts."""
        if bounds := self._scorers.bounds(name):
            low, high = (float(end) if math.isfinite(end) else None for end in bounds)
            return low, high
        values = np.asarray(self.questions.values[name])
        is_mean = name not in self.questions.counts and name not in self._scorers.aggregates
        if lower_is_better or not is_mean or ((values < 0) | (values > 1)).any():
            return None, None
        return 0.0, 1.0

    def _check_position_bias(self) -> None:
        if self._swaps and self._swaps["position"] >= _MAX_POSITION_BIAS * self._swaps.total():
            raise UserError(
                f"the judge picked the same position in both orders for {self._swaps['position']} of "
                f"{self._swaps.total()} pairs, so it follows the order and not the responses. Use another judge."
            )

    def _summarize(self, name: str, design: SamplingDesign) -> tuple[Metric, list[Metric]]:
        """One metric's headline, and its details if there are subsets."""
        left_out = self._left_out(name)
        if name in self._scorers.aggregates:
            return self._summarize_aggregate(name, design, left_out.total())
        values = self._values(name, design, left_out.total())
        everything = np.arange(len(design.subsets))
        notes = [_left_out_note(left_out.total()), *self._sampling_notes(name, design)]
        micro = values.summarize(everything, self.outcomes, left_out.total(), design.weights)
        if len(self._outcomes) < 2:
            return with_notes(micro, *notes), []

        subsets = []
        indices_by_subset = intervals.indices_by_label(design.subsets)
        for subset, indices in zip(self.questions.subset_numbers, indices_by_subset, strict=True):
            metric = values.summarize(indices, self._outcomes[subset], left_out[subset])
            subsets.append(with_notes(replace(metric, subset=subset, kind="subset"), _left_out_note(left_out[subset])))
        if empty := sum(metric.value is None for metric in subsets):
            notes.append(f"{empty} of {len(subsets)} subsets have no scored sample and are left out")

        macro = values.summarize(everything, self.outcomes, left_out.total(), macro=True)
        if values.needs_bounds:
            low = fmean(metric.bound_low or 0 for metric in subsets)
            high = fmean(metric.bound_high or 0 for metric in subsets)
            macro = _with_bounds(macro, low, high)
        micro = with_notes(replace(micro, subset="micro", kind="micro"), *notes)
        macro = with_notes(replace(macro, subset="macro", kind="macro"), *notes)

        headline = macro if self._scorers.task.average == "macro" else micro
        averages = [micro, macro]
        if design.unreached:
            # Subsets were drawn with the chances that suit the headline, and those would bias the other average.
            averages = [metric if metric is headline else _withheld(metric) for metric in averages]
        return headline, subsets + averages

    def _summarize_aggregate(self, name: str, design: SamplingDesign, left_out: int) -> tuple[Metric, list[Metric]]:
        options = asdict(self._scorers.scorers[self._scorers.aggregates[name]])
        macro = self._scorers.task.average == "macro"
        headline, subsets = summarize_aggregate(name, options, self.questions, design, macro)
        subsets = [replace(metric, outcomes=dict(self._outcomes[metric.subset])) for metric in subsets]
        headline = replace(headline, outcomes=dict(self.outcomes))
        return with_notes(headline, _left_out_note(left_out), *self._sampling_notes(name, design)), subsets

    def _left_out(self, name: str) -> Counter[str]:
        """By subset, the samples for which the scorer gave None, as this metric's value or for the whole row."""
        if name != without_turn(name):
            return self._with_none[name]  # A row without this metric may simply have fewer turns.
        if is_derived(name) and name not in self._with_value:
            name = self._scorers.accuracy
        left_out = Counter[str]()
        for subset, outcomes in self._outcomes.items():
            left_out[subset] = outcomes.total() - _unscored(outcomes) - self._with_value[name][subset]
        return left_out

    def _values(self, name: str, design: SamplingDesign, left_out: int) -> "_MetricValues":
        values = np.array(self.questions.values[name])
        known = values[~np.isnan(values)]
        counts = question_counts(self.questions, name) if name in self.questions.counts else None
        is_share = counts is None and self._scorers.may_be_share(name) and bool(((known >= 0) & (known <= 1)).all())
        needs_bounds = is_share and len(known) > 0 and _unscored(self.outcomes) + left_out > 0
        return _MetricValues(name, self._scorers, design, values, counts, is_share, needs_bounds)

    def _sampling_notes(self, name: str, design: SamplingDesign) -> list[str]:
        notes = []
        if design.duplicates:
            notes.append(f"{design.duplicates} of {len(design.subsets)} rows repeat a prompt and share its one reply")
        if self._scorers.greedy and self._scorers.task.repeats > 1:
            notes.append("these repeats are not samples (decoding is greedy) and give no pass@k")
        if is_derived(name) and self._scorers.accuracy != "accuracy":
            notes.append(f"of {self._scorers.accuracy}")
        if self._swaps and "win_rate" in self._scorers.metric_of(name):
            flipped = 1 - self._swaps["same"] / self._swaps.total()
            notes.append(f"{flipped:.0%} of the judge's verdicts flip with the order")
        return notes


@dataclass(frozen=True)
class _MetricValues:
    """One metric's value for each question, with NaN where there is none."""

    name: str
    scorers: ScorerSet
    design: SamplingDesign
    values: Floats
    counts: Floats | None
    """For a corpus metric, a row of counts for each question."""
    is_share: bool
    needs_bounds: bool
    """Whether to say what the value would be if all samples without a score were wrong, or right."""

    def summarize(
        self, indices: Labels, outcomes: Counter[str], left_out: int, weights: Floats | None = None, macro: bool = False
    ) -> Metric:
        """The metric over the questions at `indices`. `weights` has an entry for every question of the dataset."""
        missing = np.isnan(self.values[indices])
        scored = indices[~missing]
        metric = Metric(metric=self.name, outcomes=dict(outcomes))
        if len(scored):
            estimate = self._estimate(scored, None if weights is None else weights[scored], macro)
            metric = as_metric(self.name, estimate, len(scored), dict(outcomes))
            if estimate.low is None and len(scored) > 1:
                metric = with_notes(metric, "no interval: the values show no spread to estimate it from")
        if not self.needs_bounds:
            return metric
        missing_samples = (_unscored(outcomes) + left_out) / outcomes.total()
        missing_questions = float(np.average(missing, weights=None if weights is None else weights[indices]))
        unknown = max(missing_samples, missing_questions)
        low = (metric.value or 0) * (1 - unknown)
        return _with_bounds(metric, low, low + unknown)

    def _estimate(self, indices: Labels, weights: Floats | None, macro: bool) -> Estimate:
        clusters = self.design.clusters[indices]
        subsets = self.design.subsets[indices] if macro else None
        bounds = self.scorers.bounds(self.name)
        if self.counts is None:
            scale = bounds if bounds and math.isfinite(bounds[1]) else None
            return intervals.mean(self.values[indices], clusters, subsets, self.is_share, weights, scale)
        counts = self.counts[indices]
        estimate = intervals.corpus(counts, clusters, self.scorers.corpus(self.name), subsets, weights)
        if type(self.scorers.scorer_of(self.name)) is Classify:
            metric = self.scorers.metric_of(self.name)
            estimate = classification.with_interval(estimate, metric, counts, clusters, subsets, weights)
        return estimate.within(*bounds) if bounds else estimate


def design_of(questions: QuestionScores, dataset_rows: int) -> SamplingDesign:
    return sampling_design(
        subsets=np.array(questions.subsets),
        subset_sizes=np.array(questions.subset_sizes),
        clusters=np.array(questions.clusters),
        prompts=np.array(questions.prompt_hashes),
        dataset_rows=dataset_rows,
    )


def question_counts(questions: QuestionScores, metric: str) -> Floats:
    """The counts of a corpus metric, with a row for each question. Rows of questions without a value mean nothing."""
    scored = ~np.isnan(np.asarray(questions.values[metric]))
    rows_of_scored = np.asarray(questions.counts[metric]).reshape(int(scored.sum()), -1)
    counts: Floats = rows_of_scored[np.cumsum(scored) - 1]
    return counts


def _unscored(outcomes: Counter[str]) -> int:
    return sum(outcomes[outcome] for outcome in UNSCORED)


def _left_out_note(samples: int) -> str:
    return f"{samples} left out by the scorer" if samples else ""


def _withheld(average: Metric) -> Metric:
    note = "`limit` is below the number of subsets: raise it, or choose this average with `average`"
    return Metric(metric=average.metric, outcomes=average.outcomes, subset=average.subset, kind=average.kind, note=note)


def _with_bounds(metric: Metric, low: float, high: float) -> Metric:
    return replace(metric, bound_low=round(low, 12), bound_high=round(high, 12))
