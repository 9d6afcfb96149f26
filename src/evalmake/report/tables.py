"""The summary as CSV and Markdown."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path

from evalmake.files import atomic_write
from evalmake.plan.paths import ResultPaths
from evalmake.records import OUTCOMES, Metric
from evalmake.report.summary import Group, Summary, SummaryEntry
from evalmake.secrets import redacted
from evalmake.terminal_text import escaped

_NUMBER_FIELDS = ("value", "stderr", "ci_low", "ci_high", "n")
COLUMNS = (
    "model",
    "dataset",
    "metric",
    *_NUMBER_FIELDS,
    "status",
    *OUTCOMES,
    "bound_low",
    "bound_high",
    "method",
    "notes",
    "variant",
)
"""Those of summary.csv."""
_TOKEN_FIELDS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")
_MARKDOWN_COLUMNS = ("model", "dataset", "metric", "value", "95% interval", "n", "notes")

_ROUNDING_ERROR = 1e-12
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
"""Control characters other than tabs and line ends. They could drive the terminal of someone who prints the file."""
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
_MARKDOWN_SYNTAX = re.compile(
    r"""
      [\\`*|<>\[\]&~$]
    | (?<![^\W_])_ | _(?![^\W_])   # An underscore at the edge of a word. The one in `win_rate` is harmless.
    """,
    re.VERBOSE,
)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    writer = csv.writer(text)
    for row in (columns, *rows):
        writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA_START.match(cell) else cell for cell in row)
    _write_text(path, text.getvalue())


def _write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(_CONTROL.sub(lambda control: escaped(control[0]), redacted(text)).encode())


def format_number(value: float | None) -> str:
    if value is None:
        return ""
    if _ROUNDING_ERROR < abs(value) < 0.001:
        return format(Decimal(f"{value:.1e}"), "g")  # 0.000047, or 4.7e-9
    if abs(value) < 10:
        return f"{value:.3f}"
    if abs(value) < 1e6:
        return f"{value:.2f}"
    return f"{value:.3g}"


def format_interval(low: float | None, high: float | None) -> str:
    return "" if low is None else f"{format_number(low)} to {format_number(high)}"


def _markdown_rows(summary: Summary) -> Iterator[list[str]]:
    for entry in summary.entries:
        for metric in entry.metrics:
            yield _readable_row(entry.label, entry.dataset, metric, entry.notes(metric))
    for group in summary.groups:
        yield _readable_row(group.label, group.title, group.metric, group.metric.note)


def _readable_row(model: str, dataset: str, metric: Metric, notes: str) -> list[str]:
    value = format_number(metric.value) or "incomplete"
    return [model, dataset, metric.metric, value, format_interval(metric.ci_low, metric.ci_high), str(metric.n), notes]


def _metric_row(owner: SummaryEntry | Group, dataset: str, metric: Metric, method: str, notes: str) -> list[object]:
    status = "incomplete" if metric.value is None else "done"
    counts = (metric.outcomes.get(outcome, 0) for outcome in OUTCOMES)
    numbers = (getattr(metric, name) for name in _NUMBER_FIELDS)
    return [
        owner.model,
        dataset,
        metric.metric,
        *numbers,
        status,
        *counts,
        metric.bound_low,
        metric.bound_high,
        method,
        notes,
        owner.variant,
    ]


def headline_rows(summary: Summary) -> list[list[object]]:
    """The rows of summary.csv, under COLUMNS."""
    rows = []
    for entry in summary.entries:
        for metric in entry.metrics:
            rows.append(_metric_row(entry, entry.dataset, metric, entry.method, entry.error or entry.notes(metric)))
        for metric in entry.classes.metrics if entry.classes else []:
            rows.append(_metric_row(entry, entry.dataset, metric, entry.method, metric.note))
    return rows


def _confusion_rows(summary: Summary) -> Iterator[list[object]]:
    """A row for each pair of a target and an answer that occurs. The answer is empty for replies without one."""
    for entry in summary.entries:
        if not entry.classes:
            continue
        for target, counts in zip(entry.classes.labels, entry.classes.confusion, strict=True):
            for answer, count in zip([*entry.classes.labels, ""], counts, strict=True):
                if count:
                    yield [entry.model, entry.dataset, target, answer, count, entry.variant]


def _subset_rows(summary: Summary) -> Iterator[list[object]]:
    def row(owner: SummaryEntry | Group, dataset: str, metric: Metric, method: str) -> list[object]:
        return [*_metric_row(owner, dataset, metric, method, metric.note), metric.subset, metric.kind]

    for entry in summary.entries:
        for metric in entry.subsets:
            yield row(entry, entry.dataset, metric, entry.method)
    for group in summary.groups:
        yield row(group, group.name, group.metric, method="")


def _usage_rows(summary: Summary) -> Iterator[list[object]]:
    for entry in summary.entries:
        for spending in entry.spending:
            meter = spending.meter
            tokens = [getattr(meter.usage, field) for field in _TOKEN_FIELDS]
            mean_seconds = round(meter.usage.seconds / meter.replies, 3) if meter.usage.seconds else None
            cost = None if spending.cost is None else round(spending.cost, 10)
            yield [
                entry.model,
                entry.dataset,
                spending.judge,
                meter.replies,
                *tokens,
                mean_seconds,
                cost,
                entry.variant,
            ]


def markdown_table(columns: Sequence[str], rows: Iterable[Iterable[str]]) -> list[str]:
    """The lines of a table whose cells are escaped already."""
    return [f"| {' | '.join(cells)} |" for cells in (columns, ["---"] * len(columns), *rows)]


def _escape_markdown(text: str) -> str:
    one_line = " ".join(text.split())
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line)


def write_tables(results: ResultPaths, summary: Summary) -> None:
    write_csv(results.root / "summary.csv", COLUMNS, headline_rows(summary))
    write_csv(results.root / "subsets.csv", (*COLUMNS, "subset", "kind"), _subset_rows(summary))
    confusion_columns = ("model", "dataset", "target", "answer", "count", "variant")
    write_csv(results.root / "confusion.csv", confusion_columns, _confusion_rows(summary))
    usage_columns = ("model", "dataset", "judge", "replies", *_TOKEN_FIELDS, "mean_seconds", "cost", "variant")
    write_csv(results.root / "usage.csv", usage_columns, _usage_rows(summary))

    rows = (map(_escape_markdown, row) for row in _markdown_rows(summary))
    _write_text(results.root / "summary.md", "\n".join(markdown_table(_MARKDOWN_COLUMNS, rows)) + "\n")
