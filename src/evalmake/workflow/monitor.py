"""A thread of the main process: tells the watcher what is to come, ends hung jobs, and shows progress."""

import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from evalmake.files import read_json, write_json
from evalmake.liveness import Process
from evalmake.plan.plan import Job, Plan
from evalmake.progress.heartbeat import GivenUp, Heartbeat, HeartbeatChecker, Queue
from evalmake.progress.metrics import current_result
from evalmake.progress.status import Status, read_status
from evalmake.workflow.internals import Scheduler
from evalmake.workflow.log_events import JobEvents
from evalmake.workflow.terminal import Progress

_TICK = 0.1
_GRACE = 5
"""Seconds that an interrupted job on this machine has to end by itself."""


def _on_signal(number: int, action: Callable[[], None]) -> Callable[[], object]:
    """Do `action` before whatever Snakemake does on this signal. Returns a function that undoes that."""
    theirs = signal.getsignal(number)
    if not callable(theirs) or threading.current_thread() is not threading.main_thread():
        return lambda: None

    def handler(number: int, frame: FrameType | None) -> None:
        action()
        theirs(number, frame)

    signal.signal(number, handler)
    return lambda: signal.signal(number, theirs)


class Monitor:
    def __init__(self, plan: Plan, scheduler: Scheduler) -> None:
        self._plan, self._scheduler = plan, scheduler
        self._events = JobEvents()
        self._live = dict.fromkeys(sorted(scheduler.jobs), 1)
        """The jobs that have not ended for good, with the attempt that each is on."""
        self._ending: set[str] = set()
        self._vigil = HeartbeatChecker(plan)
        self._progress = Progress(plan)
        self._process = Process.this()
        self._queue: Queue | None = None
        self._interrupted_at: float | None = None
        self._closed = threading.Event()
        self._publish()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        self._restore_signals = [_on_signal(number, self.interrupt) for number in (signal.SIGINT, signal.SIGTERM)]

    def has_job(self, name: str) -> bool:
        return name in self._scheduler.jobs

    def _is_running_here(self, name: str) -> bool:
        return self._scheduler.is_local(name) and self._scheduler.jobs[name].jobid in self._events.started

    @property
    def interrupted(self) -> bool:
        return self._interrupted_at is not None

    def interrupt(self) -> None:
        self._interrupted_at = self._interrupted_at or time.monotonic()
        with suppress(OSError):
            self._plan.folder.stop.touch()

    def close(self, succeeded: bool) -> None:
        self._closed.set()
        self._thread.join()
        for restore in self._restore_signals:
            restore()
        with suppress(OSError):
            for name in list(self._live):
                self._attend(name, last=True)
            self._publish("finished" if succeeded else "interrupted" if self.interrupted else "failed")
        self._progress.close()

    def _run(self) -> None:
        while not self._closed.wait(_TICK):
            try:
                for name in list(self._live):
                    self._attend(name)
                queue = self._publish()
                if "watch" not in self._live:  # Otherwise the watcher keeps it.
                    self._vigil.look(queue)
                self._progress.show()
            except OSError as error:
                # With no way to tell the jobs anything, as on a full disk, the run cannot go on.
                if not self.interrupted:
                    self._progress.say(f"The run cannot go on: {error}")
                self.interrupt()

    def _attend(self, name: str, last: bool = False) -> None:
        scheduler, folder = self._scheduler, self._plan.folder
        if scheduler.attempt(name) != self._live[name] and not self.interrupted:
            self._live[name] = scheduler.attempt(name)
            self._progress.say(f"{name} was cut short. Attempt {self._live[name]} goes on from its journal.")
            self._ending.discard(name)
            folder.heartbeat(name).unlink(missing_ok=True)
            folder.given_up(name).unlink(missing_ok=True)
        over = scheduler.is_over(name)
        heartbeat, given_up = read_json(folder.heartbeat(name), Heartbeat), read_json(folder.given_up(name), GivenUp)
        if given_up and given_up.beat != (heartbeat and heartbeat.beat):
            folder.given_up(name).unlink(missing_ok=True)  # It has come back to life.
            given_up = None
        patience = _GRACE if self._is_running_here(name) and not last else 0
        if not over and (given_up or (self._interrupted_at and time.monotonic() - self._interrupted_at >= patience)):
            scheduler.kill(name)
        if heartbeat:
            self._progress.update(name, heartbeat, quiet=self.interrupted or heartbeat.interrupted)
            if heartbeat.ended and name not in self._ending:
                self._ending.add(name)
                scheduler.expect_end(name, retry=heartbeat.interrupted)
        elif name in self._plan.scoring_jobs and name not in self._ending:
            job = self._plan.scoring_jobs[name]
            if current_result(self._plan, job.model, *job.datasets):
                self._ending.add(name)
                scheduler.expect_end(name, retry=False)
        if over or last:
            del self._live[name]
            if not (heartbeat and heartbeat.ended):
                self._speak_for(name, given_up)

    def _publish(self, outcome: str = "") -> Queue:
        to_come = [name for name in self._plan.jobs if name in self._live]
        here = list(filter(self._is_running_here, to_come))
        queue = Queue(
            driver=self._process, beat=int(time.monotonic()), to_come=to_come, started_here=here, outcome=outcome
        )
        if queue != self._queue:
            write_json(self._plan.folder.queue, queue)
            self._queue = queue
        return queue

    def _speak_for(self, name: str, given_up: GivenUp | None) -> None:
        """For a job that could not say why it ended."""
        reason = "interrupted" if self.interrupted else "the job never started"
        if self._scheduler.has_failed(name) and not self.interrupted:
            log = self._plan.results.log(name)
            reason = given_up.reason if given_up else self._cause_of_failure(name)
            # A summary that was written and is incomplete speaks for itself.
            if name != "summarize" or not self._plan.results.summarized.exists():
                self._progress.say(f"{name}: {reason}\n  Log: {log}")
        if job := self._plan.jobs.get(name):
            self._fail_unfinished(job, reason)

    def _cause_of_failure(self, name: str) -> str:
        log = self._plan.results.log(name)
        lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
        if lines:
            return f"the job died: {lines[-1]}"
        if said := self._events.errors.get(self._scheduler.jobs[name].jobid):
            return f"the cluster says: {said}"
        return "the job died: it was killed, perhaps for lack of memory"

    def _fail_unfinished(self, job: Job, reason: str) -> None:
        for dataset in job.datasets:
            status = read_status(self._plan, job.model, dataset, job.shard) or Status(
                status="pending", total=0, completed=0, digest=self._plan.predictions_digests[job.model, dataset]
            )
            if status.status in ("pending", "running"):
                status.status, status.error = "fail", reason
                write_json(self._plan.results.status(job.model, dataset, job.shard), status)
