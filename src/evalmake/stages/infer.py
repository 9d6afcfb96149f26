"""The infer stage: one job asks one model its shard of every dataset, under one limit on samples in progress."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from evalmake.errors import describe
from evalmake.files import digest
from evalmake.models.base import LETTERS, Seat
from evalmake.plan.plan import Job, Plan
from evalmake.plan.requests import request_kind
from evalmake.progress.heartbeat import Heartbeat, HeartbeatWriter
from evalmake.progress.status import Status
from evalmake.stages.shard import DatasetShard, JobContext
from evalmake.stages.until.paced_shard import PacedShard
from evalmake.store.open import open_model

GRACE_SECONDS = 2
"""After an interruption, replies in flight have this long to arrive and be stored."""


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
        self.statuses: dict[str, Status] = {}
        self._heartbeat = Heartbeat(activity=self.seat.activity, statuses=self.statuses)
        self._context = JobContext(
            plan,
            job,
            self.backend,
            self.seat,
            pending_samples=asyncio.Semaphore(self.backend.max_pending_samples(self.seat)),
            heartbeat_writer=HeartbeatWriter(plan, job, self._heartbeat),
            users={},
        )
        self._shards: list[DatasetShard] = []
        for name, task in tasks.items():
            if error := plan.broken_datasets.get(name):
                asked = plan.predictions_digests[job.model, name]
                self.statuses[name] = Status(status="fail", total=0, completed=0, error=error, digest=asked)
                continue
            shard = PacedShard(self._context, name) if task.until else DatasetShard(self._context, name)
            self._shards.append(shard)
            self.statuses[name] = shard.status
        self._work: asyncio.Task[None] | None = None
        self._seats = [self.seat]

    async def run(self) -> None:
        """Leaves every dataset's status at `done` or `fail`."""
        loop = asyncio.get_running_loop()
        self._work = asyncio.create_task(self._ask_all_datasets())
        with self._context.heartbeat_writer.running(on_stop=lambda: loop.call_soon_threadsafe(self.interrupt)):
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
                self._context.users[name] = await stack.enter_async_context(user)
            yield
