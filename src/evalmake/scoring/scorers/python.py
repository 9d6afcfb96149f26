"""A user's own function as a scorer. It runs in a worker process."""

from functools import cache
from pathlib import Path
from typing import ClassVar, Self

from msgspec.structs import replace

from evalmake import usercode
from evalmake.config.functions import existing_function
from evalmake.config.settings import PositiveFloat, PositiveInt
from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import ContextScorer, MetricSpec, Needs, ScoringContext
from evalmake.scoring.scorer_calls import aggregate_arguments, call_scorer, call_with_inputs, wanted_arguments
from evalmake.scoring.scorer_workers import TIMEOUT_OPTION
from evalmake.workers import live
from evalmake.workers.client import Worker

_ROWS_QUEUED = 256
"""Many rows are queued so that they travel to the worker in batches. It still scores one at a time."""


class Python(ContextScorer, frozen=True, kw_only=True):
    """Your own function; `scorer: file.py:function` is short for it. It takes any of `response`, `target`, `row`,
    `choices`, `reasoning`, `metadata`, `state`, `sample` and `prediction` by name. It returns true or false (the
    metric `accuracy`), a number (a metric of its own name), or a dict of metrics, with `answer` and `reason` if it
    likes. `None` leaves the row out, of all metrics or of one."""

    needs_target: ClassVar[bool] = False
    needs_row: ClassVar[bool] = True
    lists_all_metrics: ClassVar[bool] = False

    function: str
    """As `file.py:function`, relative to the config file. Editing it, or a file that it imports or reads, rescores."""
    aggregate: str = ""
    """A function of the same file, as `file.py:function`, that computes one number from all rows, such as AUC. Its
    arguments are named after numbers that `function` returns, and each is an array with a value for each reply."""
    lower_is_better: list[str] = []
    """Those of its metrics, such as an error rate, by which the lower model ranks first and a rise is a drop."""
    timeout: PositiveFloat = usercode.DEFAULT_TIMEOUT
    """Seconds that one call may take, and so may importing its file. After that, the dataset is incomplete."""
    max_workers: PositiveInt = Needs.max_datasets
    """Each model is scored on each dataset in a process of its own, and this many run at once. Lower it for a function
    that loads a large model."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        function = existing_function(self.function, folder, where)
        aggregate = existing_function(self.aggregate, folder, f"{where}.aggregate") if self.aggregate else ""
        if aggregate and not _can_share_worker(function, aggregate):
            raise UserError(
                f"{where}.aggregate: put this function in the same file as the scorer's own. "
                "In a dict config, you may give both as function objects."
            )
        if aggregate and self.each_turn:
            raise UserError(f"{where}: `aggregate` takes one value for each reply. Remove `each_turn`.")
        return replace(self, function=function, aggregate=aggregate)

    def name(self) -> str:
        return usercode.name_of(self.function)

    def metrics(self) -> list[MetricSpec]:
        return [MetricSpec(name, lower_is_better=True) for name in self.lower_is_better]

    def needs(self) -> Needs:
        return Needs(files=[usercode.file_of(self.function)], concurrency=_ROWS_QUEUED, max_datasets=self.max_workers)

    def check(self, sample: Sample) -> None:
        _check_functions(self.function, self.aggregate, self.timeout)

    async def grade(self, sample: Sample, prediction: Prediction, context: ScoringContext) -> Score:
        worker, wanted = await context.workers.prepare(self.function, self.timeout)
        response = prediction.response or ""
        given = {
            "response": response,
            "target": sample.target,
            "row": sample.row,
            "choices": sample.choices,
            "reasoning": prediction.reasoning,
            "metadata": prediction.metadata,
            "state": prediction.episode.state if prediction.episode else None,
            "sample": sample,
            "prediction": prediction,
        }
        label = f"{self.name()}() on id {sample.id}"
        arguments = {name: given[name] for name in wanted}
        inputs = {}
        if self.aggregate:
            scores, texts, values = await worker.call(label, call_with_inputs, self.function, self.aggregate, arguments)
            inputs[usercode.name_of(self.aggregate)] = values
        else:
            scores, texts = await worker.call(label, call_scorer, self.function, arguments)
        answer = texts.get("answer", response.strip() or None)
        return Score(answer=answer, scores=scores, inputs=inputs, reason=texts.get("reason") or "")


def _can_share_worker(function: str, aggregate: str) -> bool:
    """Each function of a notebook has a file of its own that stands in for it, but they all run in this process."""
    files = {usercode.file_of(function), usercode.file_of(aggregate)}
    return len(files) == 1 or files.issubset(live.FUNCTIONS)


@cache
def _check_functions(reference: str, aggregate: str, timeout: float) -> None:
    with Worker(usercode.file_of(reference), timeout, TIMEOUT_OPTION) as worker:
        worker.call(f"{usercode.name_of(reference)}()", wanted_arguments, reference)
        if aggregate:
            worker.call(f"{usercode.name_of(aggregate)}()", aggregate_arguments, aggregate)


SCORER = Python
