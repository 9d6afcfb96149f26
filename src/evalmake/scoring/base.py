"""The interface of a scorer. Built-in scorers and plug-ins use the same one."""

import inspect
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from evalmake import plugins
from evalmake.config.settings import Settings
from evalmake.config.task import Task
from evalmake.records import Prediction, Reply, Request, Sample, Score
from evalmake.scoring.scorer_workers import ScorerWorkers

PROPORTION = (0, 1)
PERPLEXITY = (1, math.inf)

TextSpan = tuple[int, int]
"""Where a part of a text starts and ends."""


@dataclass(frozen=True)
class MetricSpec:
    """Describes one metric of a scorer."""

    name: str
    range: tuple[float, float] | None = None
    """Its lowest and highest value. Without it, a metric whose values all lie in 0 to 1 is taken for a proportion."""
    lower_is_better: bool = False
    corpus: bool = False
    """It is computed from the `counts` of the whole dataset, and is no mean over questions. `until` refuses it."""


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a scorer needs from the run."""

    files: Sequence[str | Path] = ()
    """Files that decide its scores, such as a word list. An edit of one rescores."""
    concurrency: int = 1
    """Samples to score at the same time. More than one suits a scorer that waits for a process or a server."""
    max_datasets: int = 16
    """Pairs of a model and a dataset to score at the same time."""
    sandbox: bool = False
    """It runs programs, so it is kept off a cluster's login node."""
    judges: Sequence[str] = ()
    """The models that it asks through its `ScoringContext`."""
    rivals: Sequence[str] = ()
    """The models whose predictions it reads through its `ScoringContext`."""


class Scorer(Settings, frozen=True, kw_only=True):
    """Write `scorer: NAME`, or `scorer: {name: NAME, KEY: VALUE}`. These keys serve every scorer."""

    needs_target: ClassVar[bool] = True
    """Whether the dataset must have a `target`."""
    needs_row: ClassVar[bool] = False
    """Whether samples must carry their row."""
    needs_all_targets: ClassVar[bool] = False
    """Whether `options_from_targets` is called."""

    each_turn: bool = False
    """Score every turn of a conversation, not just the last."""
    metric: str = ""
    """A name for its first metric, to tell two scorers of one kind apart. Its other metrics get this name in front."""

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        """The one method that a scorer must define."""
        raise NotImplementedError

    def metrics(self) -> Sequence[str | MetricSpec]:
        """The metrics that `score` gives, with the main one first."""
        return ["accuracy"]

    def corpus(self, metric: str, sums: list[float]) -> float:
        """A metric of the whole dataset, from the sums of its scores' `counts`. By default, their ratio."""
        return sums[0] / sums[1]

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        """These settings with paths made absolute, or a UserError if they cannot score the task."""
        return self

    def options_from_targets(self, counts: Mapping[str, int]) -> dict[str, Any]:
        """Options to fill in, given the number of rows with each target in the whole dataset, before any `limit`."""
        return {}

    def check(self, sample: Sample) -> None:
        """Raise a UserError if no reply could be scored against this sample. Called before anything is spent."""

    def wanted_answer(self, sample: Sample) -> str:
        """What it looks for in a reply, such as "a number". It is the reason that a `no_answer` gives."""
        return "an answer"

    def answer_spans(self, sample: Sample, prediction: Prediction, answer: str) -> list[TextSpan] | None:
        """Where in the response it took its answer from, for the report. None if it cannot tell."""
        return None

    def needs(self) -> Needs:
        return Needs()

    def name(self) -> str:
        """What it is called in results and messages."""
        plugin = plugins.plugin_of(self)
        return plugin.name if plugin else type(self).__module__.rpartition(".")[2]


class ScoringContext(Protocol):
    """What a `ContextScorer` may consult about the row that it is scoring."""

    model: str
    dataset: str
    workers: ScorerWorkers

    async def judge(self, name: str, request: Request, charged: bool = True) -> Reply:
        """Ask a judge. If the scoring of two models makes the same call, it is `charged` to only one of them."""

    def rival(self, model: str) -> Prediction:
        """Another model's prediction for the same row."""


class ContextScorer(Scorer, frozen=True, kw_only=True):
    """A scorer that consults a judge, other models' predictions or a worker. It defines `grade` in place of `score`."""

    lists_all_metrics: ClassVar[bool] = True
    """False if its metrics are known only once it has run. `metrics` then describes some of those that it will give."""

    async def grade(self, sample: Sample, prediction: Prediction, context: ScoringContext) -> Score:
        raise NotImplementedError

    def with_models(self, judges: Collection[str], models: Collection[str], runners: list[str], where: str) -> Self:
        """These settings with the names of models checked and filled in. `runners` are those that run the dataset."""
        return self

    def check_variants(self, runners: list[str], where: str) -> None:
        """Raise a UserError if it cannot score these. A model with variants is listed as each `MODEL/VARIANT`."""

    def check_columns(self, columns: Collection[str]) -> None:
        """Raise a UserError if it needs a column that no row has. `check` cannot tell, if only some rows need it."""

    def label_source(self, model: str, dataset: str) -> str:
        """Where the user's own labels of this model's replies are, if its first metric is checked against any."""
        return ""


async def run_scorer(scorer: Scorer, sample: Sample, prediction: Prediction, context: ScoringContext) -> Score:
    if isinstance(scorer, ContextScorer):
        return await scorer.grade(sample, prediction, context)
    return await scorer.score(sample, prediction)


def metric_spec(metric: str | MetricSpec) -> MetricSpec:
    """A metric that is given by its name alone has the range and direction that are usual for that name."""
    if isinstance(metric, MetricSpec):
        return metric
    return MetricSpec(
        metric,
        range=PROPORTION if metric == "accuracy" else None,
        lower_is_better=metric.endswith(("perplexity", "bits_per_byte")),
    )


def lists_all_metrics(scorer: Scorer) -> bool:
    return not isinstance(scorer, ContextScorer) or scorer.lists_all_metrics


def metric_names(scorer: Scorer) -> list[str]:
    """The metrics that a scorer is known to give before it has run."""
    if not lists_all_metrics(scorer):
        return []
    return [metric_spec(metric).name for metric in scorer.metrics()]


def zero_scores(scorer: Scorer) -> dict[str, float]:
    return dict.fromkeys(metric_names(scorer), 0.0)


def given_name(scorer: Scorer) -> str:
    """The name under `metric`, unless a plug-in has an option of its own with that key."""
    declaring = [kind for kind in type(scorer).__mro__ if "metric" in inspect.get_annotations(kind)]
    return scorer.metric if declaring == [Scorer] else ""


def without_turn(metric: str) -> str:
    """With `each_turn`, a scorer's `accuracy` also gives `accuracy_turn1` and so on."""
    return re.sub(r"_turn\d+$", "", metric)


def verdict(answer: str | None, right: bool, inferred: bool = False, reason: str = "") -> Score:
    """The score of a reply that is either right or wrong. `answer` is None if the reply held none."""
    return Score(answer=answer, scores={"accuracy": float(right)}, inferred=inferred, reason=reason)


def targets(sample: Sample) -> list[str]:
    """The sample's right answers, as a list even if there is only one."""
    return [sample.target] if isinstance(sample.target, str) else sample.target
