"""The summary as CSV and Markdown."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from evalmake.files import atomic_write
from evalmake.plan.paths import ResultPaths
from evalmake.records import OUTCOMES, Metric
from evalmake.report.summary import Summary
from evalmake.secrets import redacted

_NUMBERS = ("value", "stderr", "ci_low", "ci_high", "n")
COLUMNS = ("model", "dataset", "metric", *_NUMBERS, "status", *OUTCOMES, "bound_low", "bound_high", "method", "notes")
_TOKENS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")
HEADINGS = ("model", "dataset", "metric", "value", "95% interval", "n", "notes")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    writer = csv.writer(text)
    for row in (columns, *rows):
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell for cell in row
        )
    with atomic_write(path) as file:
        file.write(redacted(text.getvalue()).encode())


def number(value: float | None) -> str:
    if value is None:
        return ""
    return format(value, ".3f" if abs(value) < 10 else ".2f" if abs(value) < 1e6 else ".3g")


def in_words(summary: Summary) -> Iterator[list[str]]:
    """The rows under HEADINGS."""
    rows = [(e.model, e.dataset, metric, e.notes(metric)) for e in summary.entries for metric in e.metrics]
    rows += [(group.model, f"{group.name} (group)", group.metric, group.metric.note) for group in summary.groups]
    for model, dataset, metric, notes in rows:
        interval = "" if metric.ci_low is None else f"{number(metric.ci_low)} to {number(metric.ci_high)}"
        yield [model, dataset, metric.metric, number(metric.value) or "incomplete", interval, str(metric.n), notes]


def _cells(model: str, dataset: str, metric: Metric, method: str, notes: str) -> list[object]:
    status = "incomplete" if metric.value is None else "done"
    counts = (metric.outcomes.get(outcome, 0) for outcome in OUTCOMES)
    numbers = (getattr(metric, name) for name in _NUMBERS)
    return [
        model,
        dataset,
        metric.metric,
        *numbers,
        status,
        *counts,
        metric.bound_low,
        metric.bound_high,
        method,
        notes,
    ]


def headline_rows(summary: Summary) -> list[list[object]]:
    return [_cells(e.model, e.dataset, m, e.method, e.error or e.notes(m)) for e in summary.entries for m in e.metrics]


def _usage(summary: Summary) -> Iterator[list[object]]:
    for entry in summary.entries:
        for spent in entry.spending:
            replies, usage = spent.meter.replies, spent.meter.usage
            seconds = round(usage.seconds / replies, 3) if usage.seconds else None
            cost = spent.cost and round(spent.cost, 10)
            yield [
                entry.model,
                entry.dataset,
                spent.judge,
                replies,
                *(getattr(usage, n) for n in _TOKENS),
                seconds,
                cost,
            ]


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*|<>\[\]&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def write_tables(results: ResultPaths, summary: Summary) -> None:
    entries = summary.entries
    write_csv(results.root / "summary.csv", COLUMNS, headline_rows(summary))

    details = [(e.model, e.dataset, m, e.method) for e in entries for m in e.subsets]
    details += [(group.model, group.name, group.metric, "") for group in summary.groups]
    rows = ([*_cells(model, name, m, method, m.note), m.subset, m.kind] for model, name, m, method in details)
    write_csv(results.root / "subsets.csv", (*COLUMNS, "subset", "kind"), rows)

    columns = ("model", "dataset", "judge", "replies", *_TOKENS, "mean_seconds", "cost")
    write_csv(results.root / "usage.csv", columns, _usage(summary))

    lines = [HEADINGS, ["---"] * len(HEADINGS), *(map(_markdown, row) for row in in_words(summary))]
    with atomic_write(results.root / "summary.md") as file:
        file.write(redacted("".join(f"| {' | '.join(line)} |\n" for line in lines)).encode())
