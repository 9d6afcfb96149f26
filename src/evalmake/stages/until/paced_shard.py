"""A shard of a dataset with `until`. It asks in the seeded order, until the watcher says stop."""

import asyncio

from msgspec.structs import replace

from evalmake.models.base import Model
from evalmake.plan.order import samples_at
from evalmake.progress.predictions import PredictionBuffer
from evalmake.records import Sample
from evalmake.stages.shard import DatasetShard, JobContext
from evalmake.stages.until.pacer import Pacer


class PacedShard(DatasetShard):
    def __init__(self, context: JobContext, dataset: str) -> None:
        super().__init__(context, dataset)
        self._pacer = Pacer(context.plan, context.seat, dataset, on_wait=self.all_sent.set)

    async def ask_all(self, model: Model) -> None:
        async with self._pacer.running():
            await super().ask_all(self._pacer.around(model))

    async def _begin_each_row(self, model: Model, buffer: PredictionBuffer, group: asyncio.TaskGroup) -> None:
        context, pacer, repeats = self._context, self._pacer, self._task.repeats
        in_shard = {index: place for place, index in enumerate(self._indexes)}
        positions = [position for position, index in enumerate(pacer.order) if index in in_shard]
        samples = samples_at(
            context.plan.results.samples(self.dataset), (pacer.order[position] for position in positions)
        )
        # While replaying, a row may wait for the watcher. It must not keep the job's other datasets waiting too.
        replayed_samples = asyncio.Semaphore(context.backend.max_pending_samples(context.seat))

        async def ask_and_post(position: int, sample: Sample, repeat: int, pending: asyncio.Semaphore) -> None:
            try:
                prediction = await self._ask(model, sample, repeat)
            finally:
                pending.release()
            if prediction:
                prediction = replace(prediction, index=pacer.order[position])
                buffer.put(in_shard[prediction.index] * repeats + repeat, prediction)
                pacer.post(position, repeat, prediction)

        for position, sample in zip(positions, samples, strict=True):
            for repeat in range(repeats):
                if not await pacer.may_begin(position, sample, repeat):
                    return
                pending = replayed_samples if pacer.is_replaying else context.pending_samples
                await pending.acquire()
                if self._given_up or pacer.is_unwanted(position):
                    pending.release()
                    return
                group.create_task(ask_and_post(position, sample, repeat, pending))

    async def _is_complete(self) -> bool:
        """The watcher judges the failures, since only those before the stop count."""
        self.status.error = await self._pacer.why_unfinished(self.status.error)
        if self.status.error:
            return False
        self.status.total = self.status.completed + self.status.failed
        return True
