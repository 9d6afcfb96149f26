"""The scores that a run prints at its end: models by datasets, on each dataset's primary metric."""

import csv
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evalmake.config.variants import model_label
from evalmake.plan.paths import ResultPaths
from evalmake.records import Metric
from evalmake.report.summary import Group, Summary, SummaryEntry, by_dataset
from evalmake.report.tables import format_interval, format_number
from evalmake.terminal_text import aligned

_BEST = "*"
_TIED = "~"
_GAP = 2
"""The spaces that `aligned` puts between columns."""
_NAMES_SHOWN = 4
_MAX_PLACES_LENGTH = 70
_NOTES_SHOWN = 20
_SIMILAR_NOTES_SHOWN = 2
_NUMBER = re.compile(r"\d+(?:\.\d+)?")

Table = list[list[str]]
Ties = dict[tuple[str, str], set[frozenset[str]]]
"""By dataset or group, and metric: the pairs of models that a test cannot tell apart. Absent if not tested."""


class Cell(NamedTuple):
    model: str
    """With its variant, if it has one."""
    dataset: str


@dataclass(frozen=True)
class Column:
    """A dataset or a group."""

    title: str
    metric: str
    scores: dict[str, Metric]
    """By model. A model that was not asked is absent, and an incomplete one has no value."""
    marks: dict[str, str]

    @property
    def complete(self) -> list[Metric]:
        return [score for score in self.scores.values() if score.value is not None]

    @property
    def questions(self) -> str:
        counts = sorted({score.n for score in self.complete})
        if len(counts) > 1:
            return f"{counts[0]} to {counts[-1]}"
        return str(counts[0]) if counts else ""

    def text(self, model: str, with_interval: bool) -> str:
        if model not in self.scores:
            return "-"
        score = self.scores[model]
        if score.value is None:
            return "incomplete"
        text = format_number(score.value)
        if self.marks:
            text += self.marks.get(model, " ")
        if with_interval and score.ci_low is not None:
            text += f" ({format_interval(score.ci_low, score.ci_high)})"
        return text


class Matrix:
    def __init__(self, summary: Summary, results: ResultPaths) -> None:
        ties = _read_ties(results)
        self._summary = summary
        self._models = list(dict.fromkeys([*summary.labels, *(group.label for group in summary.groups)]))
        groups: dict[str, list[Group]] = defaultdict(list)
        for group in summary.groups:
            groups[group.name].append(group)
        self._datasets = {name: _dataset_column(entries, ties) for name, entries in by_dataset(summary.entries).items()}
        self._groups = [_group_column(members, ties) for members in groups.values()]
        self._columns = [*self._datasets.values(), *self._groups]

    def lines(self, width: int, may_split: bool) -> list[str]:
        """The table in the first layout that fits the width, and what its marks mean.

        If none fits, the narrowest is used. With `may_split`, its columns are shown in several parts.
        """
        for layout in (self._row_for_each_model, self._row_for_each_dataset):
            for with_intervals in (True, False):
                table = layout(with_intervals)
                if _width(table) <= width:
                    return aligned(table) + self._legend(with_intervals)
        table = min(self._row_for_each_model(False), self._row_for_each_dataset(False), key=_width)
        parts = _split(table, width) if may_split else [table]
        text = "\n\n".join("\n".join(aligned(part)) for part in parts)
        return text.split("\n") + self._legend(with_intervals=False)

    def _row_for_each_model(self, with_intervals: bool) -> Table:
        table = [
            ["dataset", *(column.title for column in self._columns)],
            ["metric", *(column.metric for column in self._columns)],
            ["questions", *(column.questions for column in self._columns)],
        ]
        for model in self._models:
            table.append([model, *(column.text(model, with_intervals) for column in self._columns)])
        return table

    def _row_for_each_dataset(self, with_intervals: bool) -> Table:
        return [list(row) for row in zip(*self._row_for_each_model(with_intervals), strict=True)]

    def _legend(self, with_intervals: bool) -> list[str]:
        lines = []
        marks = {mark for column in self._columns for mark in column.marks.values()}
        if _TIED in marks:
            lines.append(f"{_BEST} The best. {_TIED} A paired test cannot tell it from the best.")
        elif marks:
            lines.append(f"{_BEST} The best.")
        if any(score.ci_low is not None for column in self._columns for score in column.complete):
            lines.append("In brackets: the 95% interval." if with_intervals else "The 95% intervals are in summary.md.")
        lower = [column.title for column in self._columns if any(score.lower_is_better for score in column.complete)]
        if lower:
            lines.append(f"Lower is better on {', '.join(lower)}.")
        return lines

    def notes(self) -> list[str]:
        """What a reader should know about the scores. Each note comes once, with the cells that it is about."""
        cells_by_note: dict[str, list[Cell]] = defaultdict(list)
        for entry in self._summary.entries:
            score = self._datasets[entry.dataset].scores.get(entry.label)
            if score and not entry.error:
                for note in entry.note_list(score):
                    cells_by_note[note].append(Cell(entry.label, entry.dataset))
        for column in self._groups:
            for model, score in column.scores.items():
                if score.value is None:  # Any other note of a group repeats those of its datasets.
                    cells_by_note[score.note].append(Cell(model, column.title))
        return self._listed(cells_by_note)

    def errors(self) -> list[str]:
        """Why cells are incomplete. Each cause comes once."""
        cells_by_error: dict[str, list[Cell]] = defaultdict(list)
        for entry in self._summary.entries:
            if entry.error:
                cells_by_error[entry.error].append(Cell(entry.label, entry.dataset))
        return self._listed(cells_by_error)

    def _listed(self, cells_by_text: dict[str, list[Cell]]) -> list[str]:
        """Of many texts that differ only in their numbers, the one with the largest stands for all."""
        similar_texts = defaultdict(list)
        for text in cells_by_text:
            similar_texts[_NUMBER.sub("0", text)].append(text)
        lines = []
        for texts in similar_texts.values():
            if len(texts) <= _SIMILAR_NOTES_SHOWN:
                lines += [f"{self._where(cells_by_text[text])}: {text}" for text in texts]
                continue
            largest, *rest = sorted(texts, key=_numbers_in, reverse=True)
            others = self._where([cell for text in rest for cell in cells_by_text[text]])
            lines.append(f"{self._where(cells_by_text[largest])}: {largest} (similar for {others})")
        if len(lines) > _NOTES_SHOWN:
            lines[_NOTES_SHOWN:] = [f"{len(lines) - _NOTES_SHOWN} more are in summary.csv."]
        return lines

    def _where(self, cells: list[Cell]) -> str:
        """Names the cells briefly, as in `small, large on gsm8k` or `all models on gsm8k; small on math`."""
        models_by_dataset = defaultdict(list)
        for cell in cells:
            models_by_dataset[cell.dataset].append(cell.model)
        datasets_by_models = defaultdict(list)
        for dataset, models in models_by_dataset.items():
            datasets_by_models[tuple(sorted(models, key=self._models.index))].append(dataset)
        parts = [
            f"{_names(models, self._models, 'models')} on {_names(datasets, list(self._datasets), 'datasets')}"
            for models, datasets in datasets_by_models.items()
        ]
        text = "; ".join(parts)
        if len(parts) == 1 or len(text) <= _MAX_PLACES_LENGTH:
            return text
        models = sorted({cell.model for cell in cells}, key=self._models.index)
        return f"{len(cells)} scores of {_names(models, self._models, 'models')}"


def _read_ties(results: ResultPaths) -> Ties:
    ties: Ties = {}
    for path in (results.root / "comparisons.csv", results.root / "subset_comparisons.csv"):
        if not path.exists():
            continue
        with path.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                if row.get("kind") == "subset":
                    continue
                tied_pairs = ties.setdefault((row["dataset"], row["metric"]), set())
                if not row["better"]:
                    a = model_label(row["model_a"], row["variant_a"])
                    b = model_label(row["model_b"], row["variant_b"])
                    tied_pairs.add(frozenset([a, b]))
    return ties


def _dataset_column(entries: list[SummaryEntry], ties: Ties) -> Column:
    first = next((entry for entry in entries if not entry.error), entries[0])
    name = first.primary.metric
    scores = {}
    for entry in entries:
        if entry.error:
            scores[entry.label] = Metric(metric=name)
        elif score := entry.metric(name):
            scores[entry.label] = score
    beaten = {entry.label for entry in entries if entry.beaten_by}
    return Column(first.dataset, name, scores, _marks(scores, ties.get((first.dataset, name)), beaten))


def _group_column(members: list[Group], ties: Ties) -> Column:
    first = next((group for group in members if group.metric.value is not None), members[0])
    name = first.metric.metric
    scores = {group.label: group.metric for group in members if group.metric.value is None}
    scores |= {group.label: group.metric for group in members if group.metric.metric == name}
    return Column(first.title, name, scores, _marks(scores, ties.get((first.name, name))))


def _marks(
    scores: dict[str, Metric], tied_pairs: set[frozenset[str]] | None, beaten: Collection[str] = ()
) -> dict[str, str]:
    """By model: the best, and those tied with the first of them. The page sets the same models in bold."""
    values = {model: score.value for model, score in scores.items() if score.value is not None}
    if len(values) < 2 or tied_pairs is None:
        return {}
    values = {model: value for model, value in values.items() if model not in beaten} or values
    lower_is_better = any(score.lower_is_better for score in scores.values())
    best = min(values.values()) if lower_is_better else max(values.values())
    leaders = [model for model, value in values.items() if value == best]
    tied = [model for model in values if frozenset([leaders[0], model]) in tied_pairs]
    return dict.fromkeys(tied, _TIED) | dict.fromkeys(leaders, _BEST)


def _width(table: Table) -> int:
    return max(map(len, aligned(table)))


def _split(table: Table, width: int) -> list[Table]:
    """Tables of as many columns as fit. Each begins with the first column, which names the rows."""
    names, *columns = zip(*table, strict=True)
    parts = [[names]]
    for column in columns:
        widened = sum(max(map(len, each)) + _GAP for each in [*parts[-1], column]) - _GAP
        if widened > width and len(parts[-1]) > 1:
            parts.append([names])
        parts[-1].append(column)
    return [[list(row) for row in zip(*part, strict=True)] for part in parts]


def _numbers_in(text: str) -> list[float]:
    return [float(number) for number in _NUMBER.findall(text)]


def _names(names: Sequence[str], all_names: Sequence[str], plural: str) -> str:
    if len(names) > 1 and set(names) == set(all_names):
        return f"all {plural}"
    if len(names) > _NAMES_SHOWN:
        return f"{', '.join(names[: _NAMES_SHOWN - 1])} and {len(names) - _NAMES_SHOWN + 1} more {plural}"
    return ", ".join(names)
