"""disagreements.csv: the replies on which a judge and the user's label differ."""

from collections.abc import Iterator

from evalmake.files import read_lines
from evalmake.plan.paths import ResultPaths
from evalmake.records import UNSCORED, ScoreRow
from evalmake.report.summary import Summary, SummaryEntry
from evalmake.report.tables import write_csv

_COLUMNS = ("model", "dataset", "variant", "id", "repeat", "metric", "label", "verdict", "response", "reason")


def write_disagreements(results: ResultPaths, summary: Summary) -> None:
    """The file exists only if some judge was checked against labels."""
    checked = [entry for entry in summary.entries if any(metric.from_labels for metric in entry.metrics)]
    if checked:
        write_csv(results.disagreements, _COLUMNS, (row for entry in checked for row in _rows(results, entry)))
    else:
        results.disagreements.unlink(missing_ok=True)


def _rows(results: ResultPaths, entry: SummaryEntry) -> Iterator[list[object]]:
    for row in read_lines(results.scores(*entry.pair), ScoreRow):
        if row.outcome in UNSCORED:
            continue
        for metric, each in row.human_labels.items():
            if each.label != each.verdict and entry.metric(f"{metric}_agreement"):
                sample = [entry.model, entry.dataset, entry.variant, row.id, row.repeat]
                yield [*sample, metric, each.label, each.verdict, each.response, row.reason]
