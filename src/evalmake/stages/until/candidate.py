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
        """By position, the predictions that are not scored yet."""
        self._scored_positions = 0
        self._rows = PredictionBuffer(plan.results.work, len(order.indexes) * self._repeats)

    def update_demand(self, **changes: int | bool) -> None:
        demand = replace(self._demand, **changes)
        if demand != self._demand:
            self._demand = demand
            write_json(self._plan.folder.demand(self.model, self.dataset), demand)

    async def score_up_to(self, end: int) -> list[ScoreRow]:
        """The rows of the next samples in the order, up to that position. Empty if they will never come."""
        self.update_demand(needed=end)
        positions = range(self._scored_positions, end)
        self.error = await self._receive(positions)
        if self.error:
            return []
        answers = [
            (sample, {self.model: without_refusals(prediction)})
            for position, sample in zip(positions, islice(self._samples, len(positions)), strict=True)
            for prediction in self._received.pop(position)
        ]
        self._scored_positions = end
        async with self._limit, aclosing(self.scoring.rows(answers)) as rows:
            return [row async for row in rows]

    async def _receive(self, positions: range) -> str:
        """Wait for these predictions. Returns why they will never come, if they will not."""
        while not self._has_all(positions):
            failure = self._failure(positions.stop)  # It is read before the posts, which a job makes before it ends.
            for position, prediction in self._mailbox.take(positions.stop):
                if position >= positions.start:
                    by_repeat = {each.repeat: each for each in [*self._received.get(position, []), prediction]}
                    self._received[position] = [by_repeat[repeat] for repeat in sorted(by_repeat)]
            if self._has_all(positions):
                break
            if failure:
                return failure
            await asyncio.sleep(POLL_SECONDS)
        return ""

    def _has_all(self, positions: range) -> bool:
        return all(len(self._received.get(position, ())) == self._repeats for position in reversed(positions))

    def _failure(self, needed: int) -> str:
        ended = set(self.jobs).difference(self._state().unfinished)
        if not all(self._plan.folder.done_marker(job, self.dataset).exists() for job in ended):
            return "its job ended before the decision was known"
        return self._mailbox.why_given_up(needed)

    def stop(self) -> None:
        self.update_demand(stop=True, needed=self._scored_positions)

    def fail(self, error: Exception) -> None:
        traceback.print_exception(error)
        self.error = f"scoring failed: {describe(error)}"

    def keep(self, position: int, row: ScoreRow) -> None:
        """Put a row aside for the scores file."""
        self._rows.put(self._order.indexes[position] * self._repeats + row.repeat, row)

    async def finish(self, stopping: Stopping) -> None:
        """When its jobs have ended, cut their files down to the scored rows, and write the scores and the metrics."""
        plan = self._plan
        if not await self._jobs_succeed():
            return
        scored = set(self._order.indexes[: self._scored_positions])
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
