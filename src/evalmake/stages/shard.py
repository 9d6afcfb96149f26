"""One inference job's part of one dataset: its rows are asked, and its prediction file is written."""

import asyncio
import time
import traceback
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from evalmake.episodes.runner import open_episodes
from evalmake.errors import describe
from evalmake.files import write_json
from evalmake.models.base import Backend, Failed, Model, Rejected, Seat, Stop
from evalmake.plan.episodes import episode_setup, user_model
from evalmake.plan.plan import Job, Plan
from evalmake.plan.requests import method_for, request_maker
from evalmake.plan.samples import prepare
from evalmake.progress.heartbeat import HeartbeatWriter
from evalmake.progress.predictions import PredictionBuffer
from evalmake.progress.status import Status, rejected_by_server, tolerated_failures, too_many_rejected
from evalmake.progress.usage import UsageMeter
from evalmake.records import Outcome, Prediction, Request, Sample

MAX_CONSECUTIVE_FAILURES = 100
"""A dataset is given up after this many samples in a row have failed, each after all its retries."""

_decode_sample = msgspec.json.Decoder(Sample).decode


@dataclass(frozen=True)
class JobContext:
    """What the shards of one inference job share."""

    plan: Plan
    job: Job
    backend: Backend
    seat: Seat
    pending_samples: asyncio.Semaphore
    heartbeat_writer: HeartbeatWriter
    users: dict[str, Model]
    """The simulated users, by name."""


class DatasetShard:
    def __init__(self, context: JobContext, dataset: str) -> None:
        plan, job, backend = context.plan, context.job, context.backend
        self.dataset = dataset
        self.all_sent = asyncio.Event()
        self._context = context
        self._task = plan.config.datasets[dataset]
        self._method = method_for(backend, dataset, self._task)
        self._make_request = request_maker(backend, dataset, self._task)

        samples = prepare(plan, dataset)
        self._indexes = samples.indexes(job.shard, backend.shards)
        self._rows_in_all_shards = len(samples.shard_keys) * self._task.repeats
        self._tolerated = tolerated_failures(self._task, self._rows_in_all_shards)
        self._consecutive_failures = 0
        self._given_up = False
        self.status = Status(
            status="pending",
            total=len(self._indexes) * self._task.repeats,
            completed=0,
            digest=plan.predictions_digests[job.model, dataset],
        )

    async def ask_all(self, model: Model) -> None:
        model = self.status.meter.around(model)
        self.status.status = "running"
        self.status.started = time.time()
        with closing(PredictionBuffer(self._context.plan.results.work, self.status.total)) as buffer:
            async with self._playing_episodes(model), asyncio.TaskGroup() as group:
                await self._begin_each_row(model, buffer, group)
                self.all_sent.set()
            await self._finish(buffer)

    async def _begin_each_row(self, model: Model, buffer: PredictionBuffer, group: asyncio.TaskGroup) -> None:
        pending_samples = self._context.pending_samples

        async def ask_and_keep(position: int, index: int, sample: Sample, repeat: int) -> None:
            try:
                prediction = await self._ask(model, sample, repeat)
            finally:
                pending_samples.release()
            if prediction:
                buffer.put(position, replace(prediction, index=index))

        for position, (index, sample, repeat) in enumerate(self._rows()):
            await pending_samples.acquire()
            if self._given_up:
                pending_samples.release()
                break
            group.create_task(ask_and_keep(position, index, sample, repeat))

    @asynccontextmanager
    async def _playing_episodes(self, model: Model) -> AsyncIterator[None]:
        """Where samples take several steps, episodes take the method's place."""
        if not self._task.takes_steps():
            yield
            return
        plan, job = self._context.plan, self._context.job
        user = None
        if self._task.user:
            self.status.user_meter = UsageMeter()
            metered = self.status.user_meter.around(self._context.users[self._task.user.model])
            user = user_model(plan, job.model, self.dataset, metered)
        async with open_episodes(episode_setup(plan, job.model, self.dataset), model, user, job.shard) as episodes:
            self._method = episodes.ask
            yield
        self.status.diverged = episodes.diverged
        self.status.files = episodes.files.hashes

    def _rows(self) -> Iterator[tuple[int, Sample, int]]:
        """The index in the dataset, the sample and the repeat number of each row of this shard."""
        ours = set(self._indexes)
        with self._context.plan.results.samples(self.dataset).open("rb") as file:
            for index, line in enumerate(file):
                if index in ours:
                    sample = _decode_sample(line)
                    for repeat in range(self._task.repeats):
                        yield index, sample, repeat

    async def _ask(self, model: Model, sample: Sample, repeat: int) -> Prediction | None:
        """None if the dataset cannot go on."""
        request = self._make_request(sample, repeat)
        try:
            prediction: Prediction = await self._method(self._task, sample, request, model)
        except Rejected as error:
            self._count_rejection(sample, error)
            return _without_reply(request, "rejected", error)
        except Failed as error:
            self._count_failure(sample, error)
            return _without_reply(request, "failed", error)
        except OSError:
            raise  # The store cannot be written, so nothing more may be paid for.
        except Exception as error:
            if not isinstance(error, Stop):
                traceback.print_exc()
            self._given_up = True
            self.status.error = describe(error)
            return None
        self.status.count(prediction.outcome)
        self._consecutive_failures = 0
        return prediction

    def _count_rejection(self, sample: Sample, error: Rejected) -> None:
        self.status.count("rejected")
        self._consecutive_failures += 1
        if self._has_too_many_rejected():
            self._note_error(f"{self.status.outcomes['rejected']} of {self.status.total} rejected", sample, error)

    def _count_failure(self, sample: Sample, error: Failed) -> None:
        self.status.failed += 1
        self._consecutive_failures += 1
        self._note_error(f"{self.status.failed} of {self.status.total} failed", sample, error)

    def _note_error(self, counts: str, sample: Sample, error: Exception) -> None:
        if not self._given_up:
            self.status.error = f"{counts}, the last (id {sample.id}) with: {error}"
            self._given_up = self._consecutive_failures > MAX_CONSECUTIVE_FAILURES + self._tolerated

    def _has_too_many_rejected(self) -> bool:
        rejected = rejected_by_server([self.status])
        return too_many_rejected(self._task, rejected, self.status.failed, self._rows_in_all_shards)

    async def _is_complete(self) -> bool:
        status = self.status
        all_asked = status.completed + status.failed == status.total
        return all_asked and status.failed <= self._tolerated and not self._has_too_many_rejected()

    async def _finish(self, buffer: PredictionBuffer) -> None:
        """Write the prediction file if it is complete, then the status file, then the done-marker."""
        plan, job, status = self._context.plan, self._context.job, self.status
        writer = self._context.heartbeat_writer
        if await self._is_complete() and not writer.is_superseded:
            path = plan.results.predictions(job.model, self.dataset, job.shard)
            status.sha256 = await asyncio.to_thread(buffer.save, path)
            status.status = "done"
        else:
            status.status = "fail"
        status.ended = time.time()
        writer.write_status(self.dataset)
        if status.status == "done":
            # Where `until` compares checkpoints, a later one may need more replies of this one.
            may_need_more = self._task.until and self._task.until.compares_models
            if (step := plan.config.steps.get(job.model)) and not may_need_more:
                step.remember_answered(self.dataset)
            write_json(plan.folder.done_marker(job.name, self.dataset), status.digest)


def _without_reply(request: Request, outcome: Outcome, error: Exception) -> Prediction:
    origin = request.origin
    return Prediction(id=origin.id, repeat=origin.repeat, prompt=request.messages, outcome=outcome, error=str(error))
