"""`report.html`: one file that holds its own code, style and data, and may load nothing else."""

import base64
import hashlib
import time
import zlib
from pathlib import Path
from string import Template
from typing import Any

import msgspec
from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.files import atomic_write
from evalmake.records import Metric
from evalmake.report.comparisons import RunComparisons, as_row
from evalmake.report.excerpt import MAX_SAMPLES_PER_QUESTION, Excerpt
from evalmake.report.summary import Summary, SummaryEntry
from evalmake.report.withheld import shareable
from evalmake.secrets import redacted_json
from evalmake.version import __version__

_WEB = Path(__file__).parent / "web"
_SCRIPTS = (
    *("data.js", "format.js", "address.js", "print.js", "parts.js", "marks.js"),
    *("table.js", "table_text.js", "plot.js", "figure.js", "charts.js", "columns.js"),
    *("timeline.js", "stopping.js", "matrices.js", "detail.js", "overview.js"),
    *("sample*.js", "flipped.js", "compare.js", "provenance.js", "main.js"),
)
_STYLES = ("page.css", "sample*.css", "print.css")
_COMPRESS_ABOVE_BYTES = 500_000
_DEFAULTS = msgspec.structs.asdict(Task())


def write_page(path: Path, summary: Summary, comparisons: RunComparisons, excerpts: list[Excerpt]) -> None:
    overview = {
        "run": summary.run,
        "version": __version__,
        "written": time.time(),
        "entries": [_entry(shareable(entry)) for entry in summary.entries],
        "groups": [replace(group, model=group.label) for group in summary.groups],
        "comparisons": list(map(as_row, comparisons.metrics)),
        "group_comparisons": list(map(as_row, comparisons.groups)),
        "untested_subsets": comparisons.untested_subsets,
        "decisions": summary.decisions,
        "max_samples_per_question": MAX_SAMPLES_PER_QUESTION,
    }
    code = {
        "style": _joined(_STYLES),
        "script": _joined(_SCRIPTS),
    }
    hashes = {f"{name}_hash": _base64(hashlib.sha256(text.encode()).digest()) for name, text in code.items()}
    template = Template((_WEB / "page.html").read_text("utf-8"))
    subsets = [as_row(comparison) | {"subset": subset} for subset, comparison in comparisons.subsets]
    data = {"overview": _embed(overview), "excerpts": _embed(excerpts), "subsets": _embed(subsets)}
    with atomic_write(path) as file:
        file.write(template.substitute(code | hashes | data).encode())


def _joined(patterns: tuple[str, ...]) -> str:
    return "\n".join(path.read_text("utf-8") for pattern in patterns for path in sorted(_WEB.glob(pattern)))


def _entry(entry: SummaryEntry) -> dict[str, Any]:
    shown: dict[str, Any] = msgspec.to_builtins(entry)
    shown["model"] = entry.label  # The page shows each variant as a model.
    shown["base_model"] = entry.model
    shown["times_beaten"] = len(entry.beaten_by)
    for metric, fields in zip(entry.metrics, shown["metrics"], strict=True):
        fields["note"] = entry.notes(metric)
        if _is_win_rate_against_itself(entry, metric):
            fields["baseline"] = True
    if provenance := entry.provenance:
        task = {key: value for key, value in provenance["task"].items() if value != _DEFAULTS[key] and key != "scorer"}
        if not task["shots"]["count"]:
            del task["shots"]
        shown["provenance"] = provenance | {"task": task}
    return shown


def _is_win_rate_against_itself(entry: SummaryEntry, metric: Metric) -> bool:
    """A pairwise judge's only baseline ties with itself on every question."""
    is_baseline = any(scorer.get("baseline") == [entry.model] for scorer in entry.provenance.get("scorers", []))
    return is_baseline and "win_rate" in metric.metric and metric.value == 0.5


def _embed(value: object) -> str:
    """JSON for a script element, compressed and in base64 if it is large. It has no `<` to close the tag."""
    data = redacted_json(value)
    if len(data) > _COMPRESS_ABOVE_BYTES:
        return _base64(zlib.compress(data, 1))
    return data.replace(b"<", rb"\u003c").decode()


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
