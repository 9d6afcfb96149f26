"""Compare two models' results, from one folder or two, and say where a drop could have gone unseen."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from evalmake.errors import UserError, suggest
from evalmake.plan.paths import ResultPaths
from evalmake.report.comparisons import Comparison, adjust_p_values
from evalmake.report.matching import scorer_difference
from evalmake.report.pairing import Pairing
from evalmake.report.score_table import ScoreTable
from evalmake.report.summary import SummaryEntry, read_summary
from evalmake.scoring.questions import is_derived

_MIN_PAIRED_OF_A = 0.9
_MIN_PAIRED_OF_B = 0.5
"""With a smaller share of its questions paired, a dataset is not compared in full. B is allowed to have grown."""


@dataclass(frozen=True)
class Side:
    """One model in one results folder."""

    folder: Path
    model: str
    label: str = ""

    @property
    def name(self) -> str:
        return self.label or self.model

    def entries(self) -> dict[str, SummaryEntry]:
        summary = read_summary(self.folder)
        if self.model not in summary.models:
            raise UserError(f"{self.folder} has no model '{self.model}'. {suggest(self.model, summary.models)}")
        return {entry.dataset: entry for entry in summary.entries if entry.model == self.model}

    def scores(self, entry: SummaryEntry) -> ScoreTable:
        return ScoreTable(ResultPaths(self.folder.resolve()), entry)


class Skipped(NamedTuple):
    """Why a dataset was not compared, or not in full."""

    reason: str
    new: bool = False
    """Only B has the dataset, so it cannot have got worse there."""


def compare(a: Side, b: Side) -> tuple[list[Comparison], dict[str, Skipped]]:
    """Returns the comparisons, with p-values adjusted among themselves, and the datasets not compared in full."""
    entries_a = a.entries()
    entries_b = b.entries()
    comparisons: list[Comparison] = []
    skipped: dict[str, Skipped] = {}
    for dataset in entries_a | entries_b:
        if reason := _why_missing(b, entries_b.get(dataset)) or _why_missing(a, entries_a.get(dataset)):
            skipped[dataset] = Skipped(reason, new=dataset not in entries_a)
            continue
        try:
            found, reason = _compare_dataset(a.scores(entries_a[dataset]), b.scores(entries_b[dataset]), a.name, b.name)
        except FileNotFoundError as error:
            raise UserError(f"{error.filename} is needed to compare {dataset}. Keep results folders whole.") from None
        comparisons += found
        if reason:
            skipped[dataset] = Skipped(reason)
    adjust_p_values(comparisons)
    return comparisons, skipped


def _why_missing(side: Side, entry: SummaryEntry | None) -> str:
    if not entry:
        return f"not run for {side.name}"
    return f"incomplete for {side.name}" if entry.error else ""


def _compare_dataset(a: ScoreTable, b: ScoreTable, name_a: str, name_b: str) -> tuple[list[Comparison], str]:
    """Returns the comparisons, and why a drop could hide outside them, if it could."""
    if difference := scorer_difference(a, b):
        return [], f"the scorers differ ({difference}). Score both sides with the same ones"
    pairing = Pairing(a, b)
    comparisons = pairing.comparisons(name_a, name_b)
    if not comparisons:
        shared_metrics = a.values.keys() & b.values.keys()
        return [], "they share no question" if shared_metrics else "they share no metric"

    paired = {comparison.metric: comparison.n for comparison in comparisons}
    scored_in_b = {metric.metric: metric.n for metric in b.entry.metrics}
    for metric in a.entry.metrics:
        name = metric.metric
        if is_derived(name) or name == "bt_rating" or not metric.n:
            continue
        if name not in scored_in_b:
            return comparisons, f"B lacks the metric {name}"
        if pairing.lost_scores_could_hide_drop(name):
            return comparisons, (
                f"B lacks {name} scores that A has, on {pairing.questions_with_lost_scores(name)} questions, which "
                "could hide a drop. They failed, were rejected or unjudged, or the scorer gave None: see B's summary"
            )
        n = paired.get(name, 0)
        if n < _MIN_PAIRED_OF_A * metric.n or n < _MIN_PAIRED_OF_B * scored_in_b[name]:
            return comparisons, (
                f"only {n} questions could be paired for {name}, of {metric.n} and {scored_in_b[name]}. "
                "Run both sides on the same rows, with the same `limit`"
            )
    return comparisons, ""
