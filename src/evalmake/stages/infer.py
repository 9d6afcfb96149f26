"""The infer stage: one job asks one model its shard of every dataset, under one limit on samples in progress."""

import asyncio
import signal
import time
import traceback
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing

import msgspec
from msgspec.structs import replace

from evalmake.episodes.runner import open_episodes
from evalmake.errors import describe
from evalmake.files import digest, write_json
from evalmake.models.base import LETTERS, Failed, Model, Rejected, Seat, Stop
from evalmake.plan.episodes import episode_setup, user_model
from evalmake.plan.order import samples_at
from evalmake.plan.plan import Job, Plan
from evalmake.plan.requests import method_for, request_kind, request_maker
from evalmake.plan.samples import prepare
from evalmake.progress.heartbeat import Heartbeat, HeartbeatWriter
from evalmake.progress.predictions import PredictionBuffer
from evalmake.progress.status import Status, rejected_by_server, tolerated_failures, too_many_rejected
from evalmake.progress.usage import UsageMeter
from evalmake.records import Outcome, Prediction, Request, Sample
from evalmake.stages.until.pacer import Pacer
from evalmake.store.open import open_model

GRACE_SECONDS = 2
"""After an interruption, replies in flight have this long to arrive and be stored."""
MAX_CONSECUTIVE_FAILURES = 100
"""A dataset is given up after this many samples in a row have failed, each after all its retries."""

_decode_sample = msgspec.json.Decoder(Sample).decode


async def infer(plan: Plan, job: Job) -> bool:
    """Run the job in a process of its own. Returns whether every dataset is done."""
    inference = Inference(plan, job)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, inference.interrupt)
    await inference.run()
    for dataset, status in inference.statuses.items():
        print(f"{dataset}: {status.status}, {status.completed} of {status.total}. {status.error}")
    return all(status.status == "done" for status in inference.statuses.values())


class Inference:
    def __init__(self, plan: Plan, job: Job) -> None:
        self.plan = plan
        self.job = job
        self.backend = plan.config.models[job.model]
        tasks = {name: plan.config.datasets[name] for name in job.datasets}
        self.seat = Seat(
            job.model,
            plan.config.store,
            job.shard,
            self.backend.shards,
            run=plan.id,
            methods=frozenset(LETTERS if task.weighs_letters() else task.method for task in tasks.values()),
            asks=frozenset(request_kind(self.backend, name, task) for name, task in tasks.items()),
        )
        self.pending_samples = asyncio.Semaphore(self.backend.max_pending_samples(self.seat))
        self._shards = [
            _PacedShard(self, name) if task.until else _DatasetShard(self, name)
            for name, task in tasks.items()
            if name not in plan.broken_datasets
        ]
        self.statuses = {shard.dataset: shard.status for shard in self._shards}
        for name in plan.broken_datasets.keys() & job.datasets:
            asked = plan.predictions_digests[job.model, name]
            error = plan.broken_datasets[name]
            self.statuses[name] = Status(status="fail", total=0, completed=0, error=error, digest=asked)
        self._heartbeat = Heartbeat(activity=self.seat.activity, statuses=self.statuses)
        self.heartbeat_writer = HeartbeatWriter(plan, job, self._heartbeat)
        self._work: asyncio.Task[None] | None = None
        self.users: dict[str, Model] = {}
        """The simulated users, by name."""
        self._seats = [self.seat]

    async def run(self) -> None:
        """Leaves every dataset's status at `done` or `fail`."""
        loop = asyncio.get_running_loop()
        self._work = asyncio.create_task(self._ask_all_datasets())
        with self.heartbeat_writer.running(on_stop=lambda: loop.call_soon_threadsafe(self.interrupt)):
            try:
                await self._work
            except asyncio.CancelledError:
                self._fail_unfinished("interrupted")
                if not self._heartbeat.interrupted:
                    raise
            except Exception as error:
                self._fail_unfinished(describe(error))
                raise

    def interrupt(self) -> None:
        """Send nothing more, and end once the replies in flight have had time to arrive."""
        if self._work and not self._heartbeat.interrupted:
            self._heartbeat.interrupted = True
            for seat in self._seats:
                seat.activity.stopped = "interrupted"
            asyncio.get_running_loop().call_later(GRACE_SECONDS, self._work.cancel)

    def _fail_unfinished(self, reason: str) -> None:
        for status in self.statuses.values():
            status.fail_if_unfinished(reason)

    async def _ask_all_datasets(self) -> None:
        plan = self.plan
        if plan.may_ask and self.job.model in plan.changed_models:
            self._fail_unfinished(plan.changed_models[self.job.model])
            return
        async with (
            open_model(self.backend, self.seat, plan.config.store_settings(), plan.may_ask) as model,
            self._open_users(),
            asyncio.TaskGroup() as group,
        ):
            if step := plan.config.steps.get(self.job.model):
                step.remember(self.backend)
            for shard in self._shards:
                # The next dataset starts as soon as this one has nothing left to send, so the model is never idle.
                group.create_task(shard.ask_all(model))
                await shard.all_sent.wait()

    @asynccontextmanager
    async def _open_users(self) -> AsyncIterator[None]:
        plan = self.plan
        tasks = [plan.config.datasets[name] for name in self.job.datasets]
        async with AsyncExitStack() as stack:
            for name in sorted({task.user.model for task in tasks if task.user}):
                # Only a job that asks the same agent can send the user the same request.
                asks = frozenset(digest(name, self.backend.identity(), kind) for kind in self.seat.asks)
                seat = Seat(
                    name, self.seat.store, self.seat.shard, self.seat.shards, run=plan.id, judging=True, asks=asks
                )
                self._seats.append(seat)
                user = open_model(plan.config.judges[name], seat, plan.config.store_settings(), plan.may_ask)
                self.users[name] = await stack.enter_async_context(user)
            yield


class _DatasetShard:
    """This job's part of one dataset."""

    def __init__(self, inference: Inference, dataset: str) -> None:
        plan, job, backend = inference.plan, inference.job, inference.backend
        self.dataset = dataset
        self.all_sent = asyncio.Event()
        self._inference = inference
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
        with closing(PredictionBuffer(self._inference.plan.results.work, self.status.total)) as buffer:
            async with self._playing_episodes(model), asyncio.TaskGroup() as group:
                await self._begin_each_row(model, buffer, group)
                self.all_sent.set()
            await self._finish(buffer)

    async def _begin_each_row(self, model: Model, buffer: PredictionBuffer, group: asyncio.TaskGroup) -> None:
        pending_samples = self._inference.pending_samples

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
        plan, job = self._inference.plan, self._inference.job
        user = None
        if self._task.user:
            self.status.user_meter = UsageMeter()
            metered = self.status.user_meter.around(self._inference.users[self._task.user.model])
            user = user_model(plan, job.model, self.dataset, metered)
        async with open_episodes(episode_setup(plan, job.model, self.dataset), model, user, job.shard) as episodes:
            self._method = episodes.ask
            yield
        self.status.diverged = episodes.diverged
        self.status.files = episodes.files.hashes

    def _rows(self) -> Iterator[tuple[int, Sample, int]]:
        """The index in the dataset, the sample and the repeat number of each row of this shard."""
        ours = set(self._indexes)
        with self._inference.plan.results.samples(self.dataset).open("rb") as file:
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
        plan, job, status = self._inference.plan, self._inference.job, self.status
        writer = self._inference.heartbeat_writer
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


class _PacedShard(_DatasetShard):
    """A shard of a dataset with `until`. It asks in the seeded order, until the watcher says stop."""

    def __init__(self, inference: Inference, dataset: str) -> None:
        super().__init__(inference, dataset)
        self._pacer = Pacer(inference.plan, inference.seat, dataset, on_wait=self.all_sent.set)

    async def ask_all(self, model: Model) -> None:
        async with self._pacer.running():
            await super().ask_all(self._pacer.around(model))

    async def _begin_each_row(self, model: Model, buffer: PredictionBuffer, group: asyncio.TaskGroup) -> None:
        inference, pacer, repeats = self._inference, self._pacer, self._task.repeats
        in_shard = {index: place for place, index in enumerate(self._indexes)}
        positions = [position for position, index in enumerate(pacer.order) if index in in_shard]
        samples = samples_at(
            inference.plan.results.samples(self.dataset), (pacer.order[position] for position in positions)
        )
        # While replaying, a row may wait for the watcher. It must not keep the job's other datasets waiting too.
        replayed_samples = asyncio.Semaphore(inference.backend.max_pending_samples(inference.seat))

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
                pending = replayed_samples if pacer.is_replaying else inference.pending_samples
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


def _without_reply(request: Request, outcome: Outcome, error: Exception) -> Prediction:
    origin = request.origin
    return Prediction(id=origin.id, repeat=origin.repeat, prompt=request.messages, outcome=outcome, error=str(error))
