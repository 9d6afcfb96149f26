"""The score stage: from one model's predictions on one dataset to its scores file and its metrics file.

The watcher, the summarize stage and the scoring jobs all score through this module.
"""

import asyncio
import math
import time
import traceback
from collections import Counter, deque
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import AsyncExitStack, aclosing, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from evalmake import usercode
from evalmake.config.task import Task
from evalmake.errors import UserError, describe
from evalmake.files import sha256_of, write_json, writing_lines
from evalmake.models.base import Failed, Model, Rejected, Seat
from evalmake.plan.plan import Job, Plan
from evalmake.plan.requests import blank_request, with_system
from evalmake.plan.samples import prepare
from evalmake.plugins import plugin_of
from evalmake.progress.metrics import DatasetResult, current_result, inputs_digest
from evalmake.progress.predictions import answered
from evalmake.progress.status import MAX_SHARE_LEFT_OUT, statuses_of, tolerated_failures, too_many_rejected
from evalmake.progress.usage import UsageMeter
from evalmake.records import Prediction, Reply, Request, Sample, ScoreRow
from evalmake.scoring.judge.backlog import Backlog
from evalmake.scoring.lookup import scorer_version
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.scoring.scorer_workers import ScorerWorkers
from evalmake.store.open import open_judges
from evalmake.version import __version__

if TYPE_CHECKING:
    from evalmake.scoring.aggregate import MetricAggregator

_MAX_ROWS_WAITING = 5000
"""Rows that are scored may wait for a slower one before them. This bounds the memory that they take."""


async def score(plan: Plan, job: Job) -> bool:
    """Run a scoring job. Returns whether its dataset got a score."""
    [result] = await score_all(plan, [(job.model, dataset) for dataset in job.datasets])
    if not result:
        print("Its predictions are incomplete.")
        return False
    print(result.error or "scored")
    return not result.error


async def score_all(plan: Plan, pairs: list[tuple[str, str]]) -> list[DatasetResult | None]:
    """Score those pairs of a model and a dataset that have complete predictions and no result yet."""
    async with Scoring(plan, pairs) as scoring:
        return await asyncio.gather(*(scoring.score(*pair) for pair in pairs))


class Scoring(AsyncExitStack):
    """All scoring in one process. Datasets are scored at the same time, and share each judge's request pool."""

    def __init__(self, plan: Plan, pairs: Iterable[tuple[str, str]]) -> None:
        super().__init__()
        self.plan = plan
        scorers = [scorer for _, dataset in pairs for scorer in plan.config.scorers[dataset]]
        self._judge_names = {name for scorer in scorers for name in scorer.needs().judges}
        self._judges: dict[str, Model] = {}
        self._opening_judges = asyncio.Lock()
        self.backlogs = {
            name: Backlog(plan.config.judges[name].max_pending_samples(Seat(name, plan.config.store)))
            for name in self._judge_names
        }
        self._dataset_limits: dict[object, asyncio.Semaphore] = {}

    async def score(self, model: str, dataset: str) -> DatasetResult | None:
        """Score the pair unless that has been done. None if its predictions are incomplete."""
        plan = self.plan
        result = current_result(plan, model, dataset)
        if result and usercode.unchanged(result.files_read):
            return result
        inputs = inputs_digest(plan, model, dataset)
        # Under `until`, scores are made as the stop is decided. The prediction files alone do not say where that was.
        if not inputs or plan.config.datasets[dataset].until:
            return None
        async with self.dataset_limit(dataset):
            result = DatasetResult(digest=inputs, run=plan.id, started=time.time())
            try:
                with closing(PairScoring(self, model, dataset, result)) as pair:
                    await pair.score_prediction_files()
            except Exception as error:
                if inputs_digest(plan, model, dataset) != inputs:
                    return None  # Another attempt of the inference job is writing its files again.
                traceback.print_exc()
                result.error = f"scoring failed: {describe(error)}"
            result.ended = time.time()
            write_json(plan.results.metrics(model, dataset), result)
        return result

    async def judge(self, name: str) -> Model:
        """The judges are opened when the first one is needed."""
        async with self._opening_judges:
            if not self._judges:
                backends = {name: self.plan.config.judges[name] for name in self._judge_names}
                judges = open_judges(backends, self.plan.id, self.plan.config.store_settings())
                self._judges = await self.enter_async_context(judges)
        return self._judges[name]

    def dataset_limit(self, dataset: str) -> asyncio.Semaphore:
        """Bounds open files and worker processes. Each kind of scorer has its own, so a slow one blocks no other."""
        scorers = self.plan.config.scorers[dataset]
        limit = min(scorer.needs().max_datasets for scorer in scorers)
        kind = (limit, *((scorer.name(), *scorer.needs().judges) for scorer in scorers))
        return self._dataset_limits.setdefault(kind, asyncio.Semaphore(limit))


class PairScoring:
    """The scoring of one model on one dataset. It fills in `result`."""

    def __init__(self, scoring: Scoring, model: str, dataset: str, result: DatasetResult) -> None:
        plan = scoring.plan
        self.scoring = scoring
        self.model = model
        self.dataset = dataset
        self.result = result
        self.workers = ScorerWorkers()
        configured = plan.config.scorer_set(model, dataset)
        scorers = prepare(plan, dataset).with_options(plan.config.scorers[dataset])
        self.scorer_set = ScorerSet(configured.task, scorers, configured.greedy)

    async def score_prediction_files(self) -> None:
        from evalmake.lmeval.scores import score_dataset

        plan = self.scoring.plan
        if built := plan.config.builds.get(self.dataset):
            predictions = answered(plan, self.model, self.dataset)
            self.scorer_set, self.result.files_read = await score_dataset(self.scorer_set, built, predictions)
        names = plan.config.compared(self.model, self.dataset)
        answers = (
            (rows[0][0], {name: prediction for name, (_, prediction) in zip(names, rows, strict=True)})
            for rows in zip(*(answered(plan, name, self.dataset) for name in names), strict=True)
        )
        await self.write(self.rows(answers))

    def rows(self, answers: Iterable[tuple[Sample, dict[str, Prediction]]]) -> AsyncGenerator[ScoreRow]:
        """Score each sample, given the prediction of this model and of each rival."""

        def contexts() -> Iterator[_RowContext]:
            for sample, predictions in answers:
                self.result.unlisted += bool(predictions[self.model].unlisted)
                yield _RowContext(
                    self.model, self.dataset, sample, predictions, self.scoring, self.result, self.workers
                )

        return _score_rows(self.scorer_set, contexts(), self.scoring.backlogs)

    async def write(self, rows: AsyncGenerator[ScoreRow]) -> None:
        """Write the scores file, and compute the metrics."""
        from evalmake.scoring.aggregate import MetricAggregator

        plan, result, scorer_set = self.scoring.plan, self.result, self.scorer_set
        path = plan.results.scores(self.model, self.dataset)
        result.meter = UsageMeter.total(status.meter for status in statuses_of(plan, self.model, self.dataset))
        result.provenance = provenance_of(plan, self.model, self.dataset)
        aggregator = MetricAggregator(scorer_set, result.provenance["of"])
        last_reasons: dict[str, str] = {}
        has_scores = False
        with writing_lines(path) as writer:
            async with aclosing(rows):
                async for row in rows:
                    writer.write(row)
                    aggregator.take(row)
                    has_scores = has_scores or _has_score(row)
                    result.inferred += row.inferred
                    last_reasons[row.outcome] = row.reason
        result.files_read |= await self.workers.files_read()
        # A user's function names its metrics when it runs, so these are known only now.
        result.provenance |= {"accuracy_metric": scorer_set.accuracy, "aggregates": scorer_set.aggregates}
        result.outcomes = dict(aggregator.outcomes)
        result.rejection = last_reasons.get("rejected", "")
        result.sha256 = sha256_of(path)
        result.error = _why_incomplete(scorer_set.task, aggregator.outcomes, last_reasons, path)
        if not (result.error or has_scores or scorer_set.task.lm_eval):
            result.error = "every row was left out: the scorer gave None for each."
        if not result.error:
            await asyncio.to_thread(self._compute_metrics, aggregator)

    def _compute_metrics(self, aggregator: "MetricAggregator") -> None:
        from evalmake.lmeval.scores import LmEvalScores
        from evalmake.scoring.stopped import with_sequential_intervals, without_intervals

        result = self.result
        if isinstance(self.scorer_set, LmEvalScores):
            result.metrics, result.subsets = self.scorer_set.summarize()
            return
        result.metrics, result.subsets = aggregator.finish()
        result.classes = aggregator.classes()
        if result.stopping and result.stopping.is_sequential:
            result.metrics, result.subsets = with_sequential_intervals(
                result.metrics, result.subsets, aggregator.questions, self.scorer_set, result.stopping
            )
            result.classes = result.classes and without_intervals(result.classes)

    def close(self) -> None:
        self.workers.close()


def _has_score(row: ScoreRow) -> bool:
    return any(value is not None for value in row.scores.values()) or any(row.inputs.values())


def _why_incomplete(task: Task, outcomes: Counter[str], last_reasons: dict[str, str], scores_file: Path) -> str:
    """Empty if few enough samples are without a score."""
    total = outcomes.total()
    if outcomes["failed"] > tolerated_failures(task, total):
        return f"{outcomes['failed']} of {total} failed, the last with: {last_reasons['failed']}"
    if too_many_rejected(task, outcomes["rejected"], outcomes["failed"], total):
        return f"{outcomes['rejected']} of {total} rejected, the last with: {last_reasons['rejected']}"
    if outcomes["unjudged"] > MAX_SHARE_LEFT_OUT * total:
        return (
            f"the judge gave no readable verdict on {outcomes['unjudged']} of {total}. See {scores_file}. "
            "Raise the scorer's `tries`, or change the judge."
        )
    return ""


@dataclass(slots=True)
class _RowContext:
    """One row to score. It is the `ScoringContext` that scorers are given."""

    model: str
    dataset: str
    sample: Sample
    predictions: dict[str, Prediction]
    scoring: Scoring
    result: DatasetResult
    workers: ScorerWorkers

    def rival(self, model: str) -> Prediction:
        if self.predictions[model].outcome == "failed":
            raise Failed(f"the reply of {model} failed")
        if self.predictions[model].outcome == "rejected":
            raise Rejected(f"the rival '{model}': {self.predictions[model].error}")
        return self.predictions[model]

    async def judge(self, name: str, request: Request, charged: bool = True) -> Reply:
        backend = self.scoring.plan.config.judges[name]
        blank = blank_request(backend, self.dataset, {}, repeats=1)
        request = replace(blank, messages=with_system(request.messages, backend, self.dataset), origin=request.origin)
        try:
            meter = self.result.judges.setdefault(name, UsageMeter()) if charged else UsageMeter()
            with self.scoring.backlogs[name].counting(request):
                return await meter.around(await self.scoring.judge(name))(request)
        except Rejected as error:
            raise Rejected(f"the judge '{name}': {error}") from None
        except (Failed, UserError) as error:
            raise Failed(f"the judge '{name}': {error}") from None


async def _score_rows(
    scorer_set: ScorerSet, contexts: Iterable[_RowContext], backlogs: dict[str, Backlog]
) -> AsyncGenerator[ScoreRow]:
    """Score as many rows at the same time as the scorers and judges can take, and yield them in the dataset's order."""
    needs = [scorer.needs() for scorer in scorer_set.scorers]
    concurrency = max(each.concurrency for each in needs)
    judges = [backlogs[name] for each in needs for name in each.judges]
    max_reasons_waiting = max((judge.max_characters_waiting for judge in judges), default=math.inf)
    limit = asyncio.Semaphore(concurrency)
    tasks = deque[asyncio.Task[ScoreRow]]()
    reasons_waiting = 0

    async def score_row(context: _RowContext) -> ScoreRow:
        nonlocal reasons_waiting
        try:
            row = await scorer_set.row(context.sample, context.predictions[context.model], context)
        finally:
            limit.release()
        reasons_waiting += len(row.reason)
        return row

    def must_take_first() -> bool:
        too_many = len(tasks) > concurrency + _MAX_ROWS_WAITING or reasons_waiting > max_reasons_waiting
        return too_many or tasks[0].done()

    try:
        for number, context in enumerate(contexts):
            if judges or number % 32 == 0:
                await asyncio.sleep(0)  # Other datasets and the watcher get a turn, and earlier rows make their calls.
            if concurrency == 1:
                yield await scorer_set.row(context.sample, context.predictions[context.model], context)
                continue
            await limit.acquire()
            for judge in judges:
                await judge.wait_for_room()
            tasks.append(asyncio.create_task(score_row(context)))
            while tasks and must_take_first():
                row = await tasks.popleft()
                reasons_waiting -= len(row.reason)
                yield row
        while tasks:
            yield await tasks.popleft()
    finally:
        for task in tasks:
            task.cancel()


def provenance_of(plan: Plan, model: str, dataset: str) -> dict[str, Any]:
    """What a score was made from. It is saved with the metrics."""
    config = plan.config
    task = config.datasets[dataset]
    prepared = prepare(plan, dataset)
    scorers = prepared.with_options(config.scorers[dataset])
    settings = {
        key: getattr(task, key) for key in task.__struct_fields__ if key not in ("url", "path", "_shots_prompt")
    }
    return {
        "evalmake": __version__,
        "code_hash": plan.code,
        "data_hash": plan.data[dataset],
        "source": task.origin(),
        "questions": prepared.questions,
        "of": prepared.rows,
        "task": msgspec.to_builtins({key: value for key, value in settings.items() if value not in (None, "", [], {})}),
        "scorers": [{"name": scorer.name(), **msgspec.to_builtins(scorer, enc_hook=str)} for scorer in scorers],
        "scorer_hashes": [scorer_version(scorer) for scorer in scorers],
        "plugins": msgspec.to_builtins([plugin for scorer in scorers if (plugin := plugin_of(scorer))]),
        "model": config.models[model].identity(),
        "system": config.models[model].system,
        "judges": {name: config.judges[name].identity() for scorer in scorers for name in scorer.needs().judges},
    }
