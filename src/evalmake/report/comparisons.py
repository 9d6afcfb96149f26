"""Whether one model really is better than another: in one results folder, or across two."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from evalmake.errors import UserError, suggest
from evalmake.plan.paths import ResultPaths
from evalmake.report.score_table import ScoreTable
from evalmake.report.summary import SummaryEntry, read_summary
from evalmake.report.tables import write_csv

SIGNIFICANT = 0.05
_LEAST_PAIRED_OF_A = 0.9
_LEAST_PAIRED_OF_B = 0.5
"""With a smaller share of its questions paired, a dataset is not compared in full. B is allowed to have grown."""


class Comparison(Struct, kw_only=True):
    """Two models on one metric, over the questions on which both have a score."""

    dataset: str
    metric: str
    model_a: str
    model_b: str
    value_a: float
    value_b: float
    n: int
    difference: float
    """B less A."""
    ci_low: float | None
    ci_high: float | None
    p_value: float
    p_adjusted: float = 1.0
    """Set by `holm`."""
    test: str
    only_a: list[str | int]
    """The ids on which A did better: with right-or-wrong scores, those right only for A."""
    only_b: list[str | int]
    note: str
    lower_is_better: bool

    @property
    def better(self) -> str:
        """`a` or `b` if the difference is significant after the correction."""
        if self.p_adjusted >= SIGNIFICANT:
            return ""
        return "a" if (self.difference > 0) == self.lower_is_better else "b"


@dataclass(frozen=True)
class Side:
    folder: Path
    model: str
    label: str = ""
    """What to call it, if not by the model's name."""

    def entries(self) -> dict[str, SummaryEntry]:
        entries = read_summary(self.folder).entries
        if self.model not in (models := list(dict.fromkeys(entry.model for entry in entries))):
            raise UserError(f"{self.folder} has no model '{self.model}'. {suggest(self.model, models)}")
        return {entry.dataset: entry for entry in entries if entry.model == self.model}


class Skipped(NamedTuple):
    reason: str
    new: bool = False
    """Only the second side has the dataset, so it cannot have got worse there."""


def compare(a: Side, b: Side) -> tuple[list[Comparison], dict[str, Skipped]]:
    """The comparisons, corrected among themselves; and each dataset that was not compared in full, and why."""
    from evalmake.report.matching import scorer_difference
    from evalmake.report.pairing import compare_sheets

    comparisons, skipped = list[Comparison](), dict[str, Skipped]()
    names, entries = (a.label or a.model, b.label or b.model), (a.entries(), b.entries())
    for dataset in entries[0] | entries[1]:
        for name, own in zip(names, entries, strict=True):
            if dataset not in own or own[dataset].error:
                why = f"{'incomplete' if dataset in own else 'not run'} for {name}"
                skipped[dataset] = Skipped(why, new=dataset not in entries[0])
        if dataset in skipped:
            continue
        try:
            sheet_a = ScoreTable(ResultPaths(a.folder.resolve()), entries[0][dataset])
            sheet_b = ScoreTable(ResultPaths(b.folder.resolve()), entries[1][dataset])
            if difference := scorer_difference(sheet_a, sheet_b):
                skipped[dataset] = Skipped(f"the scorers differ ({difference}). Score both sides with the same ones")
                continue
            found = list(compare_sheets(sheet_a, sheet_b, names))
        except FileNotFoundError as error:
            raise UserError(f"{error.filename} is needed to compare {dataset}. Keep results folders whole.") from None
        comparisons += found
        if not found:
            shared = sheet_a.values.keys() & sheet_b.values.keys()
            skipped[dataset] = Skipped(f"they share no {'question' if shared else 'metric'}")
        elif gap := _gap(entries[0][dataset], entries[1][dataset], found):
            skipped[dataset] = Skipped(gap)
    holm(comparisons)
    return comparisons, skipped


def _gap(a: SummaryEntry, b: SummaryEntry, found: list[Comparison]) -> str:
    """Why a drop could hide in what was left unpaired, if it could."""
    paired = {comparison.metric: comparison.n for comparison in found}
    in_b = {metric.metric: metric.n for metric in b.metrics}
    for metric in a.metrics:
        name, n = metric.metric, paired.get(metric.metric, 0)
        derived = name.startswith(("pass@", "maj@")) or name == "bt_rating"
        if derived or not metric.n:
            continue
        if name not in in_b:
            return f"B lacks the metric {name}"
        if n < _LEAST_PAIRED_OF_A * metric.n or n < _LEAST_PAIRED_OF_B * in_b[name]:
            return (
                f"only {n} questions could be paired for {name}, of {metric.n} and {in_b[name]}. "
                "Run both sides on the same rows, with the same `limit`"
            )
    return ""


def holm(comparisons: Sequence[Comparison]) -> None:
    """Set `p_adjusted`, which bounds the chance of even one false finding among all of these (Holm 1979)."""
    highest = 0.0
    for rank, comparison in enumerate(sorted(comparisons, key=lambda each: each.p_value)):
        comparison.p_adjusted = highest = min(1.0, max(highest, comparison.p_value * (len(comparisons) - rank)))


def as_row(comparison: Comparison) -> dict[str, object]:
    """With the ids counted, and the better model by name."""
    row = {column: getattr(comparison, column) for column in Comparison.__struct_fields__}
    better = {"a": comparison.model_a, "b": comparison.model_b}.get(comparison.better, "")
    return row | {"only_a": len(comparison.only_a), "only_b": len(comparison.only_b), "better": better}


def write_comparisons(path: Path, comparisons: Sequence[Comparison]) -> None:
    write_csv(path, (*Comparison.__struct_fields__, "better"), (list(as_row(each).values()) for each in comparisons))
