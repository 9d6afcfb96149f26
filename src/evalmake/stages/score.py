"""Scoring one model on one dataset. The watcher, the summary and a failed run all come here."""

import asyncio
import time
import traceback
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import AsyncExitStack, aclosing, closing
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from evalmake import usercode
from evalmake.errors import UserError, describe
from evalmake.files import sha256_of, write_json, writing_lines
from evalmake.models.base import Failed, Model, Rejected
from evalmake.plan.plan import Job, Plan
from evalmake.plan.requests import blank_request, with_system
from evalmake.plan.samples import prepare
from evalmake.plugins import plugin_of
from evalmake.progress.metrics import DatasetResult, current_result, inputs_digest
from evalmake.progress.predictions import answered
from evalmake.progress.status import MAX_SHARE_LEFT_OUT, UsageMeter, statuses_of, tolerated_failures, too_many_rejected
from evalmake.records import Prediction, Reply, Request, Sample, ScoreRow
from evalmake.scoring.lookup import scorer_version
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.scoring.scorer_workers import ScorerWorkers
from evalmake.store.open import open_judges
from evalmake.version import __version__


async def score(plan: Plan, job: Job) -> bool:
    """Run a scoring job. Returns whether its dataset got a score."""
    [result] = await score_all(plan, [(job.model, dataset) for dataset in job.datasets])
    if not result:
        print("Its predictions are incomplete.")
        return False
    print(result.error or "scored")
    return not result.error


class Scoring(AsyncExitStack):
    """One process's scoring. Datasets are scored side by side, and share each judge's pool."""

    def __init__(self, plan: Plan, pairs: Iterable[tuple[str, str]]) -> None:
        super().__init__()
        self.plan = plan
        scorers = [scorer for _, dataset in pairs for scorer in plan.config.scorers[dataset]]
        self._needed = {name for scorer in scorers for name in scorer.needs().judges}
        self._judges: dict[str, Model] = {}
        self._opening = asyncio.Lock()
        self._places: dict[object, asyncio.Semaphore] = {}

    def _place(self, dataset: str) -> asyncio.Semaphore:
        """Bounds open files and workers. Each kind of scorer has its own, so that slow ones cannot take them all."""
        scorers = self.plan.config.scorers[dataset]
        most = min(scorer.needs().max_datasets for scorer in scorers)
        kind = (most, *((scorer.name(), *scorer.needs().judges) for scorer in scorers))
        return self._places.setdefault(kind, asyncio.Semaphore(most))

    async def judge(self, name: str) -> Model:
        async with self._opening:
            if not self._judges:
                backends = {name: self.plan.config.judges[name] for name in self._needed}
                judges = open_judges(backends, self.plan.id, self.plan.config.store_settings())
                self._judges = await self.enter_async_context(judges)
        return self._judges[name]

    async def score(self, model: str, dataset: str) -> DatasetResult | None:
        """Score the pair unless that has been done. None if its predictions are incomplete."""
        plan = self.plan
        result = current_result(plan, model, dataset)
        if result and usercode.unchanged(result.files_read):
            return result
        if not (inputs := inputs_digest(plan, model, dataset)):
            return None
        async with self._place(dataset):
            result = DatasetResult(digest=inputs, run=plan.id, started=time.time())
            try:
                await self._fill(result, model, dataset)
            except Exception as error:
                if inputs_digest(plan, model, dataset) != inputs:
                    return None  # Another attempt of the job is writing its files anew.
                traceback.print_exc()
                result.error = f"scoring failed: {describe(error)}"
            result.ended = time.time()
            write_json(plan.results.metrics(model, dataset), result)
        return result

    async def _fill(self, result: DatasetResult, model: str, dataset: str) -> None:
        from evalmake.scoring.aggregate import MetricAggregator

        plan, path = self.plan, self.plan.results.scores(model, dataset)
        card = plan.card(model, dataset)
        result.meter = UsageMeter.total(status.meter for status in statuses_of(plan, model, dataset))
        result.provenance = _provenance(plan, model, dataset)
        tally = MetricAggregator(card, result.provenance["of"])
        last_reason: dict[str, str] = {}
        any_score = False
        with writing_lines(path) as writer, closing(ScorerWorkers()) as workers:
            async with aclosing(_in_order(card, self._panels(result, model, dataset, workers))) as rows:
                async for row in rows:
                    writer.write(row)
                    tally.take(row)
                    any_score = any_score or any(value is not None for value in row.scores.values())
                    result.inferred += row.inferred
                    last_reason[row.outcome] = row.reason
            result.files_read = await workers.files_read()
        outcomes = tally.outcomes
        total = outcomes.total()
        result.outcomes = dict(outcomes)
        result.rejection = last_reason.get("rejected", "")
        result.sha256 = sha256_of(path)
        if outcomes["failed"] > tolerated_failures(card.task, total):
            result.error = f"{outcomes['failed']} of {total} failed, the last with: {last_reason['failed']}"
        elif too_many_rejected(card.task, outcomes["rejected"], outcomes["failed"], total):
            result.error = f"{outcomes['rejected']} of {total} rejected, the last with: {last_reason['rejected']}"
        elif outcomes["unjudged"] > MAX_SHARE_LEFT_OUT * total:
            result.error = f"the judge gave no readable verdict on {outcomes['unjudged']} of {total}. See {path}."
            result.error += " Raise the scorer's `tries`, or change the judge."
        elif not any_score:
            result.error = "every row was left out: the scorer gave None for each."
        else:
            result.metrics, result.subsets = await asyncio.to_thread(tally.finish)

    def _panels(self, result: DatasetResult, model: str, dataset: str, workers: ScorerWorkers) -> Iterator["_Panel"]:
        names = self.plan.config.compared(model, dataset)
        for rows in zip(*(answered(self.plan, name, dataset) for name in names), strict=True):
            predictions = {name: prediction for name, (_, prediction) in zip(names, rows, strict=True)}
            result.unlisted += bool(predictions[model].unlisted)
            yield _Panel(model, dataset, rows[0][0], predictions, self, result, workers)


@dataclass(slots=True)
class _Panel:
    """One row, with what a scorer may consult about it."""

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
            return await meter.around(await self.scoring.judge(name))(request)
        except Rejected as error:
            raise Rejected(f"the judge '{name}': {error}") from None
        except (Failed, UserError) as error:
            raise Failed(f"the judge '{name}': {error}") from None


async def _in_order(card: ScorerSet, panels: Iterable[_Panel]) -> AsyncGenerator[ScoreRow]:
    """Score as many rows at once as the scorers like, and yield them in the dataset's order."""
    at_once = max(scorer.needs().concurrency for scorer in card.scorers)
    places, begun = asyncio.Semaphore(at_once), deque[asyncio.Task[ScoreRow]]()
    try:
        for number, panel in enumerate(panels):
            if number % 32 == 0:
                await asyncio.sleep(0)
            if at_once == 1:
                yield await card.row(panel.sample, panel.predictions[panel.model], panel)
                continue
            await places.acquire()
            begun.append(asyncio.create_task(card.row(panel.sample, panel.predictions[panel.model], panel)))
            begun[-1].add_done_callback(lambda _: places.release())
            while begun and (begun[0].done() or len(begun) > at_once + 5000):
                yield await begun.popleft()
        while begun:
            yield await begun.popleft()
    finally:
        for task in begun:
            task.cancel()


def _provenance(plan: Plan, model: str, dataset: str) -> dict[str, Any]:
    config, prepared = plan.config, prepare(plan, dataset)
    task, scorers = config.datasets[dataset], config.scorers[dataset]
    settings = {key: getattr(task, key) for key in task.__struct_fields__ if key not in ("url", "path")}
    return {
        "evalmake": __version__,
        "code_hash": plan.code,
        "data_hash": plan.data[dataset],
        "source": task.origin(),
        "questions": prepared.questions,
        "of": prepared.rows,
        "task": msgspec.to_builtins({key: value for key, value in settings.items() if value not in (None, "", [], {})}),
        "scorers": [{"name": scorer.name(), **msgspec.to_builtins(scorer)} for scorer in scorers],
        "scorer_hashes": [scorer_version(scorer) for scorer in scorers],
        "plugins": msgspec.to_builtins([plugin for scorer in scorers if (plugin := plugin_of(scorer))]),
        "model": config.models[model].identity(),
        "system": config.models[model].system,
        "judges": {name: config.judges[name].identity() for scorer in scorers for name in scorer.needs().judges},
    }


async def score_all(plan: Plan, pairs: list[tuple[str, str]]) -> list[DatasetResult | None]:
    """Score whichever of the pairs are complete and have not been scored."""
    async with Scoring(plan, pairs) as scoring:
        return await asyncio.gather(*(scoring.score(*pair) for pair in pairs))
