"""Compare two models' results, from one folder or two, and say where a drop could have gone unseen."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from evalmake.errors import UserError, suggest
from evalmake.plan.paths import ResultPaths
from evalmake.report.comparisons import Comparison, adjust_p_values
from evalmake.report.lost_scores import lost_scores_could_hide_drop
from evalmake.report.paired_scores import PairedScores
from evalmake.report.pairing import Pairing
from evalmake.report.score_table import ScoreTable
from evalmake.report.scorer_differences import scorer_difference
from evalmake.report.summary import SummaryEntry, read_summary
from evalmake.scoring.questions import is_derived

_MIN_PAIRED_OF_A = 0.9
_MIN_PAIRED_OF_B = 0.5
"""With a smaller share of its questions paired, a dataset is not compared in full. B is allowed to have grown."""


@dataclass(frozen=True)
class Side:
    """One model, or one variant of it, in one results folder."""

    folder: Path
    model: str
    """`MODEL` or `MODEL/VARIANT`."""
    label: str = ""
    """What to call it in the output, if not `model`."""

    @property
    def name(self) -> str:
        return self.label or self.model

    @cached_property
    def entries(self) -> dict[str, SummaryEntry]:
        """By dataset."""
        summary = read_summary(self.folder)
        if self.model not in summary.labels:
            raise UserError(f"{self.folder} has no model '{self.model}'. {suggest(self.model, summary.labels)}")
        return {entry.dataset: entry for entry in summary.entries if entry.label == self.model}

    def scores(self, dataset: str) -> ScoreTable:
        return ScoreTable(ResultPaths(self.folder.resolve()), self.entries[dataset])


@dataclass(frozen=True)
class Rules:
    """What the gate asks of B. The numbers are by dataset, in the units of its primary metric."""

    tolerated_drops: dict[str, float] = field(default_factory=dict)
    floors: dict[str, float] = field(default_factory=dict)
    all_metrics: bool = False
    """Secondary metrics decide the gate too."""

    def tolerated_drop(self, dataset: str, primary: bool) -> float:
        return self.tolerated_drops.get(dataset, 0) if primary else 0


_DEFAULT_RULES = Rules()


class Skipped(NamedTuple):
    """Why a dataset was not compared, or not in full."""

    reason: str
    new: bool = False
    """Only B has the dataset, so it cannot have got worse there."""


def compare(a: Side, b: Side, rules: Rules = _DEFAULT_RULES) -> tuple[list[Comparison], dict[str, Skipped]]:
    """Returns the comparisons, with p-values adjusted among themselves, and the datasets not compared in full."""
    comparisons: list[Comparison] = []
    skipped: dict[str, Skipped] = {}
    for dataset in a.entries | b.entries:
        if reason := _why_missing(b, dataset) or _why_missing(a, dataset):
            skipped[dataset] = Skipped(reason, new=dataset not in a.entries)
            continue
        try:
            found, reason = _compare_dataset(a.scores(dataset), b.scores(dataset), a.name, b.name, rules)
        except FileNotFoundError as error:
            raise UserError(f"{error.filename} is needed to compare {dataset}. Keep results folders whole.") from None
        comparisons += found
        if reason:
            skipped[dataset] = Skipped(reason)
    adjust_p_values(comparisons, one_run=a.folder.resolve() == b.folder.resolve())
    return comparisons, skipped


def _why_missing(side: Side, dataset: str) -> str:
    entry = side.entries.get(dataset)
    if not entry:
        return f"not run for {side.name}"
    return f"incomplete for {side.name}" if entry.error else ""


def _compare_dataset(
    a: ScoreTable, b: ScoreTable, name_a: str, name_b: str, rules: Rules
) -> tuple[list[Comparison], str]:
    """Returns the comparisons, and why a drop could hide outside them, if it could."""
    if difference := scorer_difference(a, b):
        return [], f"the scorers differ ({difference}). Score both sides with the same ones"
    if (a.entry.is_sequential or b.entry.is_sequential) and not same_average(a.entry.provenance, b.entry.provenance):
        return [], "`until` stopped on another `average` than the other side has. Give both the same one"
    scores = PairedScores(a, b)
    comparisons = Pairing(scores, name_a, name_b).comparisons()
    primary = b.entry.primary.metric
    has_values = not all(map(math.isnan, b.values[primary]))  # An lm-eval task's own aggregation leaves none.
    if (primary in b.inputs or not has_values) and not any(comparison.metric == primary for comparison in comparisons):
        return comparisons, f"{primary} has no sound paired test on the shared questions. Choose another `primary`"
    if not comparisons:
        shared_metrics = a.values.keys() & b.values.keys()
        return [], "they share no question" if shared_metrics else "they share no metric"

    paired = {comparison.metric: comparison.n for comparison in comparisons}
    return comparisons, _why_drop_could_hide(scores, paired, rules)


def _why_drop_could_hide(scores: PairedScores, paired: dict[str, int], rules: Rules) -> str:
    """Looks at the metrics that decide the gate. `paired` has the number of questions compared for each metric."""
    a, b = scores.a.entry, scores.b.entry
    scored_in_a = {metric.metric: metric.n for metric in a.metrics if metric.n and not metric.from_labels}
    scored_in_b = {metric.metric: metric.n for metric in b.metrics}
    primary = b.primary.metric
    if primary not in scored_in_a:
        return f"A has no score for {primary}, B's primary metric. Score both sides with the same scorers"
    deciding = [primary]
    if rules.all_metrics:
        deciding += [name for name in scored_in_a if not is_derived(name) and name not in (primary, "bt_rating")]
    for name in deciding:
        if name not in scored_in_b:
            return f"B lacks the metric {name}"
        # pass@k and maj@k are made from `accuracy`, and only that shows which repeats were lost.
        source = b.accuracy_metric if is_derived(name) else name
        tolerated = rules.tolerated_drop(b.dataset, primary=source == primary)
        # A sequential test counts each lost score against B already.
        if not scores.stopped and lost_scores_could_hide_drop(scores, source, tolerated):
            _, lost = scores.questions_with_lost_scores(source)
            return (
                f"B lacks {source} scores that A has, on {lost} questions, which "
                "could hide a drop. They failed, were rejected or unjudged, or the scorer gave None: see B's summary"
            )
        if name not in paired and scores.stopped:
            return f"{name} has no test that is valid under stopping. Run both sides in full"
        n = paired.get(name, 0)
        # A side that stopped early can pair with only that share of the other's questions.
        expected_of_a = scored_in_a[name] * _share_asked(b)
        expected_of_b = scored_in_b[name] * _share_asked(a)
        if not enough_are_paired(n, expected_of_a, expected_of_b):
            return (
                f"only {n} questions could be paired for {name}, of {scored_in_a[name]} and {scored_in_b[name]}. "
                "Run both sides on the same rows, with the same `limit`"
            )
    return ""


def same_average(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether two results weigh their subsets alike, by each one's provenance."""
    return bool(one["task"].get("average") == other["task"].get("average"))


def enough_are_paired(paired: float, of_a: float, of_b: float) -> bool:
    return paired >= _MIN_PAIRED_OF_A * of_a and paired >= _MIN_PAIRED_OF_B * of_b


def _share_asked(entry: SummaryEntry) -> float:
    return entry.stopping.questions / entry.stopping.of if entry.stopping else 1
