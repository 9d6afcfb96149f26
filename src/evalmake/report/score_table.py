"""One model's scores on one dataset, read back with one value for each question and metric."""

from array import array
from itertools import groupby
from operator import attrgetter

from evalmake.files import read_lines
from evalmake.plan.paths import ResultPaths
from evalmake.records import ScoreRow
from evalmake.report.summary import SummaryEntry
from evalmake.stats.questions import Columns


class ScoreTable(Columns):
    def __init__(self, results: ResultPaths, entry: SummaryEntry) -> None:
        names = [metric.metric for metric in entry.metrics]
        ks = [int(k) for name in names if (k := name.removeprefix("pass@")).isdecimal()]
        super().__init__(ks, next((name for name in names if name.startswith("maj@")), ""))
        self.results, self.entry = results, entry
        self.ids: list[str | int] = []
        self.starts = array("q", [0])
        """Each question's first row in the scores file, and at the end the number of rows."""
        self.troubled = bytearray()
        """Whether any of the question's outcomes is other than `ok`."""
        self.pad(names)  # So that the columns are in the summary's order.
        for name, group in groupby(read_lines(results.scores(entry.model, entry.dataset), ScoreRow), attrgetter("id")):
            self.add(rows := list(group))
            self.ids.append(name)
            self.starts.append(self.starts[-1] + len(rows))
            self.troubled.append(rows[0].outcome != "ok" or (len(rows) > 1 and any(r.outcome != "ok" for r in rows)))
        self.pad(names)
        self._subset_names = list(self.subset_numbers)

    def subset(self, place: int) -> str:
        return self._subset_names[self.subsets[place]]
