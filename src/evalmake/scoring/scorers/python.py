"""A user's own scorer."""

from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import ClassVar, Self

from msgspec.structs import replace

from evalmake import usercode
from evalmake.config.functions import existing_function
from evalmake.config.settings import PositiveFloat, PositiveInt
from evalmake.config.task import Task
from evalmake.errors import UserError, suggest
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import DATASETS_AT_ONCE, Scorer, ScoringContext, without_turn
from evalmake.scoring.scorer_calls import call_scorer, wanted_arguments
from evalmake.scoring.scorer_workers import TIMEOUT_OPTION
from evalmake.workers.client import Worker

_ROWS_QUEUED = 256


class Python(Scorer, frozen=True, kw_only=True):
    """Your own function; `scorer: file.py:function` is short for it. It takes any of `response`, `target`, `row`,
    `choices`, `reasoning`, `sample` and `prediction` by name. It returns true or false (the metric `accuracy`), a
    number (a metric of its own name), or a dict of metrics, with `answer` and `reason` if it likes. `None` leaves the
    row out, of all metrics or of one."""

    needs_target: ClassVar[bool] = False
    needs_row: ClassVar[bool] = True

    function: str
    """As `file.py:function`, relative to the config file. Editing it, or a file that it imports or reads, rescores."""
    lower_is_better: list[str] = []
    """Those of its metrics, such as an error rate, by which the lower model ranks first and a rise is a drop."""
    timeout: PositiveFloat = usercode.DEFAULT_TIMEOUT
    """Seconds that one call may take, and so may importing its file. After that, the dataset is incomplete."""
    max_workers: PositiveInt = DATASETS_AT_ONCE
    """Each model is scored on each dataset in a process of its own, and this many run at once. Lower it for a function
    that loads a large model."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        return replace(self, function=existing_function(self.function, folder, where))

    def concurrency(self) -> int:
        return _ROWS_QUEUED  # So that they travel in batches. The worker still takes one at a time.

    def datasets_at_once(self) -> int:
        return self.max_workers

    def name(self) -> str:
        return usercode.name_of(self.function)

    def metrics(self) -> list[str]:
        return []

    def fingerprint(self) -> object:
        return usercode.version(self.function)

    def votes(self) -> bool:
        return True

    def better_low(self, metrics: Collection[str]) -> set[str]:
        if unknown := [name for name in self.lower_is_better if name not in metrics]:
            name = unknown[0]
            raise UserError(
                f"`lower_is_better` names '{name}', which {self.name()}() never gave. {suggest(name, metrics)}"
            )
        return super().better_low(metrics) | {m for m in metrics if without_turn(m) in self.lower_is_better}

    def check(self, sample: Sample) -> None:
        _check_function(self.function, self.timeout)

    async def grade(self, sample: Sample, prediction: Prediction, panel: ScoringContext) -> Score:
        worker, wanted = await panel.workers.prepare(self.function, self.timeout)
        response = prediction.response or ""
        given = {
            "response": response,
            "target": sample.target,
            "row": sample.row,
            "choices": sample.choices,
            "reasoning": prediction.reasoning,
            "sample": sample,
            "prediction": prediction,
        }
        label = f"{self.name()}() on id {sample.id}"
        scores, texts = await worker.call(label, call_scorer, self.function, {name: given[name] for name in wanted})
        answer = texts.get("answer", response.strip() or None)
        return Score(answer=answer, scores=scores, reason=texts.get("reason") or "")


@cache
def _check_function(reference: str, timeout: float) -> None:
    with Worker(usercode.file_of(reference), timeout, TIMEOUT_OPTION) as worker:
        worker.call(f"{usercode.name_of(reference)}()", wanted_arguments, reference)


SCORER = Python
