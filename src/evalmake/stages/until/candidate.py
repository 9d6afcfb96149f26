"""One model on a dataset with `until`: its predictions are scored block by block, and each only once."""

import asyncio
import time
import traceback
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from itertools import islice

import msgspec
from msgspec.structs import replace

from evalmake.config.variants import model_label, split_dataset
from evalmake.errors import describe
from evalmake.files import write_json
from evalmake.plan.order import Order, samples_at
from evalmake.progress.demand import POLL_SECONDS, Demand, Mailbox
from evalmake.progress.heartbeat import RunState
from evalmake.progress.metrics import DatasetResult, inputs_digest
from evalmake.progress.predictions import PredictionBuffer, keep_only, without_refusals
from evalmake.progress.status import finished
from evalmake.records import Prediction, ScoreRow, Stopping
from evalmake.stages.score import PairScoring, Scoring


class Candidate:
    def __init__(self, scoring: Scoring, model: str, dataset: str, order: Order, state: Callable[[], RunState]) -> None:
        plan = scoring.plan
        self.model = model
        self.dataset = dataset
        self.label = model_label(model, split_dataset(dataset)[1])
        self.jobs = [job.name for job in plan.jobs.values() if job.model == model and dataset in job.datasets]
        self.scoring = PairScoring(scoring, model, dataset, DatasetResult(digest="", run=plan.id, started=time.time()))
        self.error = ""
        """Why it has dropped out."""
        self._plan = plan
        self._order = order
        self._limit = scoring.dataset_limit(dataset)
        self._state = state
        self._repeats = plan.config.datasets[dataset].repeats
        self._samples = samples_at(plan.results.samples(dataset), order.indexes)
        self._mailbox = Mailbox(plan, model, dataset)
        self._demand = Demand()
        self._received: dict[int, list[Prediction]] = {}
        """By rank, the predictions that are not scored yet."""
        self._scored_ranks = 0
        self._rows = PredictionBuffer(plan.results.work, len(order.indexes) * self._repeats)

    def tell(self, **changes: int | bool) -> None:
        """Change the demand that its jobs read."""
        demand = replace(self._demand, **changes)
        if demand != self._demand:
            self._demand = demand
            write_json(self._plan.folder.demand(self.model, self.dataset), demand)

    async def score_up_to(self, end: int) -> list[ScoreRow]:
        """The rows of the next samples in the order, up to that rank. Empty if they will never come."""
        self.tell(needed=end)
        ranks = range(self._scored_ranks, end)
        if not await self._receive(ranks):
            self.error = "its job ended before the decision was known"
            return []
        answers = [
            (sample, {self.model: without_refusals(prediction)})
            for rank, sample in zip(ranks, islice(self._samples, len(ranks)), strict=True)
            for prediction in self._received.pop(rank)
        ]
        self._scored_ranks = end
        async with self._limit, aclosing(self.scoring.rows(answers)) as rows:
            return [row async for row in rows]

    async def _receive(self, ranks: range) -> bool:
        while not self._has_all(ranks):
            has_failed = self._has_failed()  # It is read before the mailbox, which a job fills before it ends.
            for rank, prediction in self._mailbox.take(ranks.stop):
                if rank >= ranks.start:
                    by_repeat = {each.repeat: each for each in [*self._received.get(rank, []), prediction]}
                    self._received[rank] = [by_repeat[repeat] for repeat in sorted(by_repeat)]
            if self._has_all(ranks):
                break
            if has_failed:
                return False
            await asyncio.sleep(POLL_SECONDS)
        return True

    def _has_all(self, ranks: range) -> bool:
        return all(len(self._received.get(rank, ())) == self._repeats for rank in reversed(ranks))

    def _has_failed(self) -> bool:
        ended = set(self.jobs).difference(self._state().unfinished)
        is_done = all(self._plan.folder.done_marker(job, self.dataset).exists() for job in ended)
        return self._mailbox.is_given_up or not is_done

    def fail(self, error: Exception) -> None:
        traceback.print_exception(error)
        self.error = f"scoring failed: {describe(error)}"

    def keep(self, rank: int, row: ScoreRow) -> None:
        """Put a row aside for the scores file."""
        self._rows.put(self._order.indexes[rank] * self._repeats + row.repeat, row)

    async def finish(self, stopping: Stopping) -> None:
        """When its jobs have ended, cut their files down to the scored rows, and write the scores and the metrics."""
        plan = self._plan
        if not await self._jobs_succeed():
            return
        scored = set(self._order.indexes[: self._scored_ranks])
        asked = sum(keep_only(plan, self.model, self.dataset, shard, scored) for shard in plan.shards(self.model))
        result = self.scoring.result
        result.stopping = replace(stopping, requests=asked, of_requests=len(self._order.indexes) * self._repeats)
        result.error = self.error
        try:
            if not result.error:
                await self.scoring.write(self._kept_rows())
        except Exception as error:
            self.fail(error)
            result.error = self.error
        result.digest = inputs_digest(plan, self.model, self.dataset) or ""
        result.ended = time.time()
        write_json(plan.results.metrics(self.model, self.dataset), result)
        print(f"{self.model}/{self.dataset}: {result.error or 'scored'}", flush=True)

    async def _jobs_succeed(self) -> bool:
        """Until a job has ended for good, another attempt may write its files again."""
        plan = self._plan
        while not set(self.jobs).isdisjoint(self._state().unfinished):
            await asyncio.sleep(POLL_SECONDS)
        return all(finished(plan, self.model, self.dataset, shard) for shard in plan.shards(self.model))

    async def _kept_rows(self) -> AsyncGenerator[ScoreRow]:
        decode = msgspec.json.Decoder(ScoreRow).decode
        for line in self._rows.lines():
            yield decode(line)

    def close(self) -> None:
        self._rows.close()
        self._samples.close()
        self.scoring.close()
