"""The inference loop: one model, all its datasets, one pool of workers."""

import asyncio
import signal
import time
import traceback
from collections.abc import Iterator
from contextlib import closing

import msgspec
from msgspec.structs import replace

from evalmake import methods, plugins
from evalmake.errors import describe
from evalmake.files import write_json
from evalmake.models.base import LETTERS, Failed, Model, Rejected, Seat, Stop
from evalmake.plan.plan import Job, Plan, kind_of_request, request_maker
from evalmake.plan.samples import prepare
from evalmake.progress.heartbeat import Heartbeat, HeartbeatWriter
from evalmake.progress.predictions import PredictionBuffer
from evalmake.progress.status import Status, rejected_by_server, tolerated_failures, too_many_rejected
from evalmake.records import Prediction, Sample
from evalmake.store.open import open_model

_LANDING_SECONDS = 2
"""What replies in flight are given after an interruption."""
MAX_CONSECUTIVE_FAILURES = 100
"""A dataset is given up after so many failures in a row, each of which has used all its retries."""
_decode_sample = msgspec.json.Decoder(Sample).decode


class Inference:
    def __init__(self, plan: Plan, job: Job) -> None:
        self.plan, self.job = plan, job
        self.backend = plan.config.models[job.model]
        tasks = [plan.config.datasets[name] for name in job.datasets]
        used = frozenset(LETTERS if task.weighs_letters() else task.method for task in tasks)
        asks = frozenset(kind_of_request(self.backend, name, plan.config.datasets[name]) for name in job.datasets)
        self.seat = Seat(
            job.model, plan.config.store, job.shard, self.backend.shards, run=plan.id, methods=used, asks=asks
        )
        self._prepared = {name: prepare(plan, name) for name in job.datasets}
        self._indexes = {name: it.indexes(job.shard, self.backend.shards) for name, it in self._prepared.items()}
        self.statuses = {
            name: Status(
                status="pending",
                total=len(indexes) * plan.config.datasets[name].repeats,
                completed=0,
                digest=plan.predictions_digests[job.model, name],
            )
            for name, indexes in self._indexes.items()
        }
        self._heartbeat = Heartbeat(activity=self.seat.activity, statuses=self.statuses)
        self._pulse = HeartbeatWriter(plan, job, self._heartbeat)
        self._window = asyncio.Semaphore(self.backend.max_pending_samples(self.seat))

    async def run(self) -> None:
        """Leaves every dataset's status at `done` or `fail`."""
        loop, work = asyncio.get_running_loop(), asyncio.create_task(self._ask_all())

        def interrupt() -> None:
            if not self._heartbeat.interrupted:
                self._heartbeat.interrupted, self.seat.activity.stopped = True, "interrupted"
                loop.call_later(_LANDING_SECONDS, work.cancel)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                loop.add_signal_handler(number, interrupt)
        with self._pulse.beating(lambda: loop.call_soon_threadsafe(interrupt)):
            try:
                await work
            except asyncio.CancelledError:
                self._fail_the_rest("interrupted")
            except Exception as error:
                self._fail_the_rest(describe(error))
                raise

    def _fail_the_rest(self, reason: str) -> None:
        for status in self.statuses.values():
            if status.status in ("pending", "running"):
                status.status, status.error = "fail", reason

    async def _ask_all(self) -> None:
        if self.plan.may_ask and (complaint := self.plan.changed_models.get(self.job.model)):
            self._fail_the_rest(complaint)
            return
        async with (
            open_model(self.backend, self.seat, self.plan.config.store_settings(), self.plan.may_ask) as model,
            asyncio.TaskGroup() as group,
        ):
            for dataset in self.job.datasets:
                # The next dataset starts as soon as this one has nothing left to send, so the pool never drains.
                all_sent = asyncio.Event()
                group.create_task(self._ask_dataset(model, dataset, all_sent))
                await all_sent.wait()

    async def _ask_dataset(self, model: Model, dataset: str, all_sent: asyncio.Event) -> None:
        task, status = self.plan.config.datasets[dataset], self.statuses[dataset]
        method, model = plugins.find(methods, task.method, dataset).ask, status.meter.around(model)
        request_for = request_maker(self.backend, dataset, task)
        rows = len(self._prepared[dataset].lanes) * task.repeats
        tolerated = tolerated_failures(task, rows)
        stopped, failed_in_a_row = False, 0

        def rejections_fail_it() -> bool:
            return too_many_rejected(task, rejected_by_server([status]), status.failed, rows)

        async def ask(place: int, index: int, sample: Sample, repeat: int) -> None:
            nonlocal stopped, failed_in_a_row
            request = request_for(sample, repeat)
            try:
                prediction = await method(task, sample, request, model)
                status.completed += 1
                status.outcomes[prediction.outcome] = status.outcomes.get(prediction.outcome, 0) + 1
                failed_in_a_row = 0
            except Rejected as error:
                prediction = Prediction(
                    id=sample.id, repeat=repeat, prompt=request.messages, outcome="rejected", error=str(error)
                )
                status.completed += 1
                status.outcomes["rejected"] = rejected = status.outcomes.get("rejected", 0) + 1
                failed_in_a_row += 1
                if not stopped and rejections_fail_it():
                    status.error = f"{rejected} of {status.total} rejected, the last (id {sample.id}) with: {error}"
                    stopped = failed_in_a_row > MAX_CONSECUTIVE_FAILURES + tolerated
            except Failed as error:
                prediction = Prediction(
                    id=sample.id, repeat=repeat, prompt=request.messages, outcome="failed", error=str(error)
                )
                status.failed += 1
                failed_in_a_row += 1
                if not stopped:
                    status.error = f"{status.failed} of {status.total} failed, the last (id {sample.id}) with: {error}"
                stopped |= failed_in_a_row > MAX_CONSECUTIVE_FAILURES + tolerated
            except OSError:
                raise  # The journal cannot be written, so nothing more may be paid for.
            except Exception as error:
                if not isinstance(error, Stop):
                    traceback.print_exc()
                stopped, status.error = True, describe(error)
                return
            finally:
                self._window.release()
            spool.put(place, replace(prediction, index=index))

        status.status, status.started = "running", time.time()
        with closing(PredictionBuffer(self.plan.results.work, status.total)) as spool:
            async with asyncio.TaskGroup() as group:
                for place, work in enumerate(self._work(dataset)):
                    await self._window.acquire()
                    if stopped:
                        self._window.release()
                        break
                    group.create_task(ask(place, *work))
                all_sent.set()
            whole = status.completed + status.failed == status.total and status.failed <= tolerated
            if whole and not rejections_fail_it() and not self._pulse.replaced:
                path = self.plan.results.predictions(self.job.model, dataset, self.job.shard)
                status.sha256 = await asyncio.to_thread(spool.save, path)
                status.status = "done"
            else:
                status.status = "fail"
        status.ended = time.time()
        self._pulse.publish(dataset)
        if status.status == "done":
            write_json(self.plan.folder.done_marker(self.job.name, dataset), status.digest)

    def _work(self, dataset: str) -> Iterator[tuple[int, Sample, int]]:
        """The index, sample and repeat number of each of this shard's rows."""
        ours = set(self._indexes[dataset])
        with self.plan.results.samples(dataset).open("rb") as file:
            for index, line in enumerate(file):
                if index in ours:
                    sample = _decode_sample(line)
                    for repeat in range(self.plan.config.datasets[dataset].repeats):
                        yield index, sample, repeat
