"""What passes between evalmake and the workers that run lm-eval."""

from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from evalmake.config.lm_eval import LmEval
from evalmake.config.task import Task
from evalmake.files import digest

Form = Literal["text", "chat"]
"""lm-eval builds a prompt as plain text, or with `--apply_chat_template` as a conversation."""

Aggregation = Literal["mean", "perplexity", "bits_per_byte", "f1", "mcc", "bleu", "chrf", "custom"]
"""How documents' values make a metric. `custom` is any function that we know nothing about."""

SAMPLES_FILE = "samples.jsonl"
DOCUMENTS_FILE = "documents.pickle"

_METHODS = {"loglikelihood": "loglikelihood", "loglikelihood_rolling": "perplexity", "generate_until": "generate"}
"""Our method for each of lm-eval's request types. A dataset with several types counts as the first that it has."""


class CatalogueEntry(Struct, frozen=True, array_like=True):
    kind: Literal["task", "group", "tag"]
    refusal: str
    """Why it cannot be run. Empty if it can."""


class Source(Struct, frozen=True):
    """All that a worker needs to load a dataset's tasks."""

    settings: LmEval
    folder: str
    """The config file's folder. Relative paths in a task file start here."""
    index_file: str
    """Where lm-eval's index of its tasks is cached. Its name changes when any file of lm-eval does."""


class MetricInfo(Struct, frozen=True):
    aggregation: Aggregation
    lower_is_better: bool


class Subtask(Struct, frozen=True):
    """One of lm-eval's tasks. If the dataset has several, each is a subset."""

    size: int
    metrics: dict[str, MetricInfo]
    """The metrics that its file declares, by their label. See `label_of`."""


class Aggregate(Struct, frozen=True):
    """A task or a group for which lm-eval reports a score."""

    name: str
    subtasks: list[str]
    weighted: dict[str, bool] | None
    """For each metric of a group, whether its tasks are weighted by their size. None for a task."""
    is_headline: bool
    """True unless a group above it has a score too."""


class Build(Struct, frozen=True, kw_only=True):
    """A dataset's requests for all its documents, which are kept in a folder of the cache."""

    source: Source
    subtasks: dict[str, Subtask]
    aggregates: list[Aggregate]
    version: str
    """The version of lm-eval."""
    scoring_version: str
    """A digest of the tasks' filters and metrics."""
    request_types: list[str]
    shared_params: dict[str, object]
    """The request parameters that all its generation requests have in common."""
    data_patterns: list[str]
    """Globs for the local files that the tasks name as their data."""
    private: bool
    """Some of its data come from the hub, and may be gated there."""
    files_read: dict[str, str]
    """The hash of each of the user's files that was read."""
    data_version: str = ""
    """A digest of the files that match `data_patterns`."""
    folder: str = ""
    """The build's folder. Its name is a hash of its files, so a later build never changes one that a job is using."""

    def path(self, name: str) -> Path:
        return Path(self.folder, name)

    def headlines(self) -> list[Aggregate]:
        return [aggregate for aggregate in self.aggregates if aggregate.is_headline]

    def fingerprint(self) -> str:
        """Changes when the requests or the documents do, or any code that scores them."""
        installed = Path(self.source.index_file).name
        return digest(Path(self.folder).name, sorted(self.files_read.values()), installed)

    def applied_to(self, task: Task) -> Task:
        """The dataset, with what the rest of evalmake needs to know about its tasks."""
        first, *others = self.headlines()
        is_unweighted_group = not others and first.weighted and not next(iter(first.weighted.values()))
        return replace(
            task,
            method=next(method for request_type, method in _METHODS.items() if request_type in self.request_types),
            version=task.version or f"lm-eval {self.version}",
            params=self.shared_params | task.params,
            average="macro" if is_unweighted_group else "micro",
            private=self.private if task.private is None else task.private,
        )


class Replies(Struct, frozen=True, array_like=True):
    """What a model gave for one document, in the order of its requests."""

    document: int
    texts: list[str]
    loglikelihoods: list[float]
    greedy: list[bool]


class DocumentScore(Struct, frozen=True, array_like=True):
    answers: dict[str, str]
    """The reply after each of the task's filters, by the filter's name. Empty for log-likelihoods."""
    values: dict[str, float | None]
    counts: dict[str, list[float]]


class SubtaskScores(Struct, frozen=True):
    metrics: dict[str, MetricInfo]
    """The metrics that the task gave, which may differ from those that it declares."""
    documents: dict[int, DocumentScore]
    custom: dict[str, float]
    """The value of each metric with a `custom` aggregation."""


def label_of(metric: str, filter_name: str) -> str:
    """lm-eval's own key, such as `exact_match,strict-match`, without the `,none` of a task that has no filter."""
    return metric if filter_name == "none" else f"{metric},{filter_name}"
