"""What every scorer has in common."""

import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import ClassVar, Protocol, Self

from evalmake import plugins
from evalmake.config.settings import Settings, parse
from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.models.base import LOGPROB_METHODS
from evalmake.records import Prediction, Reply, Request, Sample, Score
from evalmake.scoring import scorers
from evalmake.scoring.scorer_workers import ScorerWorkers

DATASETS_AT_ONCE = 16

_BOUNDS = {
    **dict.fromkeys(("bleu", "chrf"), (0, 100)),
    **dict.fromkeys(("perplexity", "word_perplexity", "byte_perplexity"), (1, math.inf)),
    **dict.fromkeys(("accuracy", "instruction_strict", "instruction_loose"), (0, 1)),
    "bits_per_byte": (0, math.inf),
}


class ScoringContext(Protocol):
    """What a scorer may consult about the row in hand."""

    model: str
    dataset: str
    workers: ScorerWorkers

    async def judge(self, name: str, request: Request, charged: bool = True) -> Reply:
        """A call that another model's scoring makes too is `charged` to only one of them."""

    def rival(self, model: str) -> Prediction:
        """Another model's prediction for the same row."""


class Scorer(Settings, frozen=True, kw_only=True):
    """Write `scorer: NAME`, or `scorer: {name: NAME, KEY: VALUE}`. These keys serve every scorer."""

    needs_target: ClassVar[bool] = True
    needs_row: ClassVar[bool] = False
    """Whether samples must carry their row."""

    each_turn: bool = False
    """Score every turn of a conversation, not just the last."""

    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        """These settings with paths made absolute, or a UserError if they cannot score the task."""
        return self

    def metrics(self) -> list[str]:
        return ["accuracy"]

    def concurrency(self) -> int:
        """Samples to score side by side. More than one suits a scorer that waits for another process or a judge."""
        return 1

    def datasets_at_once(self) -> int:
        """Pairs of a model and a dataset to score side by side."""
        return DATASETS_AT_ONCE

    def corpus(self, metric: str, sums: list[float]) -> float:
        """A metric of the whole corpus, from the sums of its scores' `counts`. By default, their ratio."""
        return sums[0] / sums[1]

    def check(self, sample: Sample) -> None:
        """Raise a UserError if no reply could be scored against this sample. Called before anything is spent."""

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        raise NotImplementedError

    def fingerprint(self) -> object:
        """Whatever decides its scores besides its options and evalmake's own code."""
        return None

    def gives_shares(self) -> bool:
        """Whether values that all lie between 0 and 1 can go no further."""
        return True

    def bounds(self, metric: str) -> tuple[float, float] | None:
        """The lowest and highest value of one of its metrics, if they are known."""
        return _BOUNDS.get(metric) if metric in self.metrics() else None

    def better_low(self, metrics: Collection[str]) -> set[str]:
        """Of all the metrics that it gave on a dataset, those by which a lower value is better."""
        return {metric for metric in metrics if metric.endswith(("perplexity", "bits_per_byte"))}

    def runs_programs(self) -> bool:
        """If so, it is kept off a cluster's login node."""
        return False

    def votes(self) -> bool:
        """Whether its answers are short enough to be put to a majority vote."""
        return self.needs_target

    # The rest is for scorers that consult other models.

    async def grade(self, sample: Sample, prediction: Prediction, panel: ScoringContext) -> Score:
        return await self.score(sample, prediction)

    def among(self, judges: Mapping[str, object], models: Collection[str], runners: list[str], where: str) -> Self:
        """These settings with the names of models checked and filled in. `runners` are the dataset's."""
        return self

    def judges(self) -> list[str]:
        return []

    def rivals(self) -> list[str]:
        return []


def parse_scorer(choice: object, task: Task, folder: Path, where: str) -> Scorer:
    options = dict(choice) if isinstance(choice, dict) else {"name": choice}
    name = options.pop("name", "")
    if ".py" in str(name):
        name, options = "python", {"function": name, **options}
    if task.method == "loglikelihood" and name in ("choice", "exact"):
        name = "likelihood"
    scorer: Scorer = parse(plugins.find(scorers, name, where).SCORER, options, where).resolve(task, folder, where)
    if task.method in LOGPROB_METHODS and name not in ("likelihood", "perplexity", "python"):
        raise UserError(f"{where}: `{name}` scores text, which `method: {task.method}` does not give. Remove the key.")
    if scorer.needs_target and not task.target:
        raise UserError(f'{where}: `{name}` needs the dataset\'s `target`, as in `target: "{{{{ answer }}}}"`.')
    return scorer


def without_turn(metric: str) -> str:
    """With `each_turn`, a scorer's `accuracy` also gives `accuracy_turn1` and so on."""
    return re.sub(r"_turn\d+$", "", metric)


def verdict(answer: str | None, right: bool, inferred: bool = False) -> Score:
    return Score(answer=answer, scores={"accuracy": float(right)}, inferred=inferred)


def targets(sample: Sample) -> list[str]:
    return [sample.target] if isinstance(sample.target, str) else sample.target
