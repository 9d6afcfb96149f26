"""One model's scores on one dataset, read back with one value for each question and metric."""

from array import array
from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING

from evalmake.files import read_lines
from evalmake.plan.paths import ResultPaths
from evalmake.records import ScoreRow
from evalmake.report.summary import SummaryEntry
from evalmake.scoring.questions import QuestionScores, by_question, scores_of_repeats

if TYPE_CHECKING:
    from evalmake.stats.design import SamplingDesign


class ScoreTable(QuestionScores):
    def __init__(self, results: ResultPaths, entry: SummaryEntry) -> None:
        names = [metric.metric for metric in entry.metrics]
        ks = [int(k) for name in names if (k := name.removeprefix("pass@")).isdecimal()]
        vote = next((name for name in names if name.startswith("maj@")), "")
        lower_is_better = {metric.metric for metric in entry.metrics if metric.lower_is_better}
        all_pass_ks = [k for k in ks if f"pass^{k}" in names]
        super().__init__(ks, vote, lower_is_better.__contains__, all_pass_ks)
        self.accuracy = entry.accuracy_metric
        self.results = results
        self.entry = entry
        self.path = results.scores(*entry.pair)
        self.ids: list[str | int] = []
        self.starts = array("q", [0])
        """Each question's first row in the scores file, and at the end the number of rows."""
        self.not_ok = bytearray()
        """For each question, whether any of its outcomes is other than `ok`."""
        self.partly_scored: dict[str, dict[int, float]] = defaultdict(dict)
        """By metric and question, the share of repeats that have a score. It lists only shares above 0 and below 1."""

        self.pad(names)  # This puts the metrics in the summary's order.
        for rows in by_question(read_lines(self.path, ScoreRow)):
            first = rows[0]
            not_ok = first.outcome != "ok"
            if len(rows) > 1:
                self._note_missing_repeats(rows)
                not_ok = any(row.outcome != "ok" for row in rows)
            self.add(rows)
            self.ids.append(first.id)
            self.starts.append(self.starts[-1] + len(rows))
            self.not_ok.append(not_ok)
        self.pad(list(self.values))  # Rows may hold metrics of their subset alone.
        self._subset_names = list(self.subset_numbers)

    @cached_property
    def design(self) -> "SamplingDesign":
        from evalmake.scoring.aggregate import design_of  # It needs NumPy, which a run of one model need not import.

        return design_of(self, self.entry.provenance["of"])

    def subset(self, index: int) -> str:
        return self._subset_names[self.subsets[index]]

    def _note_missing_repeats(self, rows: list[ScoreRow]) -> None:
        names = rows[0].scores.keys()
        if all(row.scores.keys() == names and None not in row.scores.values() for row in rows):
            return
        repeats = len({row.repeat for row in rows})
        for name, scores in scores_of_repeats(rows, self.is_lower_better).items():
            if len(scores) < repeats:
                self.partly_scored[name][len(self.ids)] = len(scores) / repeats
