"""Metrics files, and whether they are up to date."""

from typing import Any

from msgspec import Struct, field

from evalmake import usercode
from evalmake.files import digest, is_intact, read_json
from evalmake.plan.plan import Plan
from evalmake.progress.status import finished
from evalmake.progress.usage import UsageMeter
from evalmake.records import Classes, Metric, Stopping


class DatasetResult(Struct, kw_only=True, omit_defaults=True):
    """One model's result on one dataset."""

    digest: str
    """A digest of the predictions, samples and scorers that it was made from."""
    run: str
    metrics: list[Metric] = []
    subsets: list[Metric] = []
    classes: Classes | None = None
    stopping: Stopping | None = None
    outcomes: dict[str, int] = {}
    inferred: int = 0
    """Replies whose answer was inferred, since they stated none."""
    error: str = ""
    """Why there are no metrics."""
    rejection: str = ""
    """The server's words about the last sample that it rejected."""
    unlisted: int = 0
    """Samples of which a letter was not among the server's likeliest tokens."""
    provenance: dict[str, Any] = {}
    meter: UsageMeter = field(default_factory=UsageMeter)
    judges: dict[str, UsageMeter] = {}
    sha256: str = ""
    """The hash of the scores file."""
    files_read: dict[str, str] = {}
    """The hash of each file that the user's scorers read or imported, by its path."""
    started: float = 0
    ended: float = 0


def inputs_digest(plan: Plan, model: str, dataset: str) -> str | None:
    """A digest of all that scores depend on, or None while a prediction file is lacking."""
    parts: list[object] = [plan.scores_digests[dataset]]
    for name in plan.config.compared(model, dataset):
        parts.append(plan.predictions_digests[name, dataset])
        for shard in plan.shards(name):
            if not (status := finished(plan, name, dataset, shard)):
                return None
            parts.append(status.sha256)
    return digest(parts)


def current_result(plan: Plan, model: str, dataset: str) -> DatasetResult | None:
    """The result, if it is up to date. A result with failures is used only in the run that made it."""
    result = read_json(plan.results.metrics(model, dataset), DatasetResult)
    if not result or result.digest != inputs_digest(plan, model, dataset):
        return None
    if result.error or result.outcomes.get("failed"):
        return result if result.run == plan.id else None
    # Files are not checked within the same run, or a scorer that reads a changing file would never have a result.
    if result.run != plan.id and not usercode.unchanged(result.files_read):
        return None
    return result if is_intact(plan.results.scores(model, dataset), result.sha256) else None
