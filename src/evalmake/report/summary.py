"""What a run found, as one record that the tables, the page and the terminal are all made from."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct

from evalmake.config.variants import join_dataset, model_label
from evalmake.errors import UserError
from evalmake.files import read_json
from evalmake.plan.paths import ResultPaths
from evalmake.progress.usage import UsageMeter
from evalmake.records import Classes, Metric, Stopping
from evalmake.report.origin import server_notes

_ADVISE_ABOVE = 0.05
"""If a larger share of the samples is truncated or too long, the notes say what to do about it."""
_OFTEN_INFERRED = 0.2


class Spending(Struct, frozen=True):
    """The tokens and money used by a judge, or by the model itself if `judge` is empty."""

    judge: str
    meter: UsageMeter
    cost: float | None


class SummaryEntry(Struct, kw_only=True):
    """One model on one dataset, in one variant."""

    model: str
    dataset: str
    variant: str = ""
    series: str = ""
    """If the model is a checkpoint of a series, that series' name in the config."""
    step: int | None = None
    deleted: bool = False
    """The checkpoint's folder is gone, and its replies come from the store."""
    method: str
    shards: int
    private: bool
    error: str
    """Why it is incomplete, in which case its metrics have no values."""
    metrics: list[Metric]
    """The primary metric is the first."""
    subsets: list[Metric]
    spending: list[Spending]
    provenance: dict[str, Any]
    asking: list[tuple[float, float]]
    """When each shard began and ended, in seconds since 1970."""
    scoring: tuple[float, float] | None
    """When scoring began and ended."""
    rejection: str = ""
    """The server's message for the last rejected sample. Empty for a private dataset, as it may quote the prompt."""
    unlisted: int = 0
    """The samples for which a choice's letter was not among the server's top log-probabilities."""
    inferred: int = 0
    """The samples whose answer was inferred from the reply, and not stated in it."""
    classes: Classes | None = None
    stopping: Stopping | None = None
    diverged: int = 0
    """The resumed episodes in which a tool gave another result than before."""
    episode_limits: bool = False
    """A sample may be `truncated` because it took too many steps."""

    @property
    def label(self) -> str:
        """`MODEL/VARIANT`, or the model alone."""
        return model_label(self.model, self.variant)

    @property
    def pair(self) -> tuple[str, str]:
        """The model and the dataset as the plan and the paths of files name them."""
        return self.model, join_dataset(self.dataset, self.variant)

    @property
    def primary(self) -> Metric:
        return self.metrics[0]

    def metric(self, name: str) -> Metric | None:
        return next((metric for metric in self.metrics if metric.metric == name), None)

    @property
    def is_sequential(self) -> bool:
        """Whether `until` looked at its scores along the way, so that ordinary tests do not hold."""
        return bool(self.stopping and self.stopping.is_sequential)

    @property
    def beaten_by(self) -> list[str]:
        """The models that `until` showed to be better. Its few questions may still give it the higher score."""
        return self.stopping.worse_than if self.stopping and self.stopping.goal != "baseline" else []

    @property
    def accuracy_metric(self) -> str:
        """The metric from which pass@k and the vote are computed."""
        return str(self.provenance.get("accuracy_metric") or "accuracy")

    def notes(self, metric: Metric) -> str:
        """What a reader should know beside the number."""
        return ", ".join(self.note_list(metric))

    def note_list(self, metric: Metric) -> list[str]:
        notes = self._outcome_notes(metric.outcomes)
        total = sum(metric.outcomes.values())
        if total and self.inferred > _OFTEN_INFERRED * total:
            share = self.inferred / total
            notes.append(f"{share:.0%} of answers were inferred and not stated: ask for a last line `Answer: ...`")
        notes += [note for spent in self.spending for note in server_notes(spent.meter, spent.judge)]
        if metric.bound_low is not None:
            notes.append(f"with the missing ones, {metric.bound_low:.3f} to {metric.bound_high:.3f}")
        if self.rejection and metric.outcomes.get("rejected"):
            notes.append(f'rejected with "{self.rejection}"')
        if self.unlisted and metric.kind != "subset":
            notes.append(f"in {self.unlisted} samples a letter was not among the server's likeliest tokens")
        if self.diverged and metric.kind != "subset":
            notes.append(f"in {self.diverged} resumed episodes a tool gave another result than before")
        asked, rows = self.provenance.get("questions", 0), self.provenance.get("of", 0)
        if asked < rows:
            part = "the first rows only" if self.provenance["task"].get("pick") == "first" else "a subset"
            notes.append(f"{part}: {asked} of {rows}")
        if self.stopping and self.stopping.is_early:
            notes.append(f"stopped early: {self.stopping.questions} of {self.stopping.of}")
        if metric.kind == "macro":
            notes.append("macro average")
        if self.method == "loglikelihood":
            notes.append(self.method)
        if self.deleted:
            notes.append("deleted checkpoint")
        if metric.note:
            notes.append(metric.note)
        return notes

    def _outcome_notes(self, outcomes: dict[str, int]) -> list[str]:
        advice = {
            "truncated": "raise max_tokens" if self.method == "generate" else "prompts were cut to fit the context",
            "too_long": "the context is too small",
        }
        if self.episode_limits:
            advice["truncated"] = "raise max_steps, the episode's other limits or max_tokens"
        total = sum(outcomes.values())
        notes = []
        for outcome, count in outcomes.items():
            if outcome in advice and count > _ADVISE_ABOVE * total:
                notes.append(f"{count / total:.0%} {outcome}: {advice[outcome]}")
            elif count and outcome != "ok":
                notes.append(f"{count} {outcome}")
        return notes


class Group(Struct, frozen=True):
    """One model's average over a named group of datasets."""

    model: str
    name: str
    metric: Metric
    variant: str = ""
    datasets: dict[str, str] = {}
    """The group's datasets, each with the variant of it that this row averages."""
    ranking_value: float | None = None
    """What to rank it by in place of its value, if `until` dropped the model from one of the datasets."""

    @property
    def label(self) -> str:
        return model_label(self.model, self.variant)

    @property
    def title(self) -> str:
        """Its name where it stands among datasets."""
        return f"{self.name} (group)"


class Decision(Struct, frozen=True, kw_only=True):
    """What `until` decided on one dataset, and what that saved, in words."""

    dataset: str
    text: str
    savings: str
    requests: int
    of_requests: int
    """Over all models: the replies that were asked for, and those that a full run would ask for."""
    saved: float | None
    """The money, if any of the models or judges has a price."""


class Summary(Struct, frozen=True):
    """`summary.json`."""

    run: str
    entries: list[SummaryEntry]
    groups: list[Group]
    spent: float = 0
    """What the store says has been paid for these models and judges, whether or not these scores use it."""
    decisions: list[Decision] = []
    """One for each dataset with `until`."""

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(entry.model for entry in self.entries))

    @property
    def labels(self) -> list[str]:
        """Each model, or each of its variants as `MODEL/VARIANT`."""
        return list(dict.fromkeys(entry.label for entry in self.entries))

    @property
    def complete(self) -> bool:
        return not any(entry.error for entry in self.entries)


def by_dataset(entries: Iterable[SummaryEntry]) -> dict[str, list[SummaryEntry]]:
    """For each dataset, the entries of its models and variants."""
    grouped: dict[str, list[SummaryEntry]] = {}
    for entry in entries:
        grouped.setdefault(entry.dataset, []).append(entry)
    return grouped


def read_summary(folder: Path) -> Summary:
    if summary := read_json(ResultPaths(folder).summary, Summary):
        return summary
    raise UserError(f"{folder} holds no summary. Name a results folder whose run has been scored.")
