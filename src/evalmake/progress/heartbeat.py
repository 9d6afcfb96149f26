"""An inference job's sign of life, and the judgement that it has stopped."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec
from msgspec import Struct

from evalmake.files import read_json, write_json
from evalmake.liveness import Process
from evalmake.models.base import Activity
from evalmake.plan.plan import Job, Plan
from evalmake.progress.status import Status

_START_SECONDS = 60
"""What a job is allowed on top of the time-out before its first beat, and after its last."""


class Heartbeat(Struct, kw_only=True):
    beat: int = 0
    ended: bool = False
    interrupted: bool = False
    activity: Activity
    statuses: dict[str, Status]
    """By dataset."""


class Queue(Struct, frozen=True, kw_only=True):
    """What the main process knows of the inference jobs."""

    driver: Process
    beat: int
    outcome: str = ""
    """How the run ended, once it has."""
    to_come: list[str]
    """Jobs that have neither finished nor failed for good."""
    started_here: list[str] = []
    """Those that run on the main process's machine. Others without a heartbeat may be waiting in a cluster's queue."""


class GivenUp(Struct, frozen=True):
    beat: int | None
    """The job's last."""
    reason: str


class HeartbeatWriter:
    """Publishes a job's heartbeat and its status files."""

    def __init__(self, plan: Plan, job: Job, heartbeat: Heartbeat) -> None:
        self._plan, self._job, self._heartbeat = plan, job, heartbeat
        self._written: dict[str, bytes] = {}
        self._writing = threading.Lock()

    @property
    def replaced(self) -> bool:
        """A newer run has begun, and the results folder is now its to write."""
        return not self._plan.folder.plan.exists()

    def publish(self, dataset: str) -> None:
        with self._writing:
            text = msgspec.json.encode(self._heartbeat.statuses[dataset])
            if self._written.get(dataset) != text and not self.replaced:
                write_json(self._plan.results.status(self._job.model, dataset, self._job.shard), msgspec.Raw(text))
                self._written[dataset] = text

    def _beat(self) -> None:
        self._heartbeat.beat += 1
        with suppress(OSError):  # A full disk is reported by the journal, which meets it too.
            if self.replaced:
                self._heartbeat.activity.stopped = "a newer run has taken over"
                return
            write_json(self._plan.folder.heartbeat(self._job.name), self._heartbeat)
            for dataset in self._heartbeat.statuses:
                self.publish(dataset)

    @contextmanager
    def beating(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Beat from a thread, which goes on through a long import, load or forward pass."""
        over, queue = threading.Event(), read_json(self._plan.folder.queue, Queue)

        def keep_beating() -> None:
            while not over.wait(min(self._plan.config.watch.heartbeat_timeout / 5, 0.25)):
                self._beat()
                if self._plan.folder.stop.exists():
                    interrupt()
                elif queue and queue.driver.known_dead():
                    self._heartbeat.activity.stopped = "the run's main process is gone"

        self._beat()
        thread = threading.Thread(target=keep_beating, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            self._heartbeat.ended = True
            self._beat()


class HeartbeatChecker:
    """Gives up on jobs whose beat has not changed. Only this process's clock is used, since nodes' clocks differ."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._seen: dict[str, tuple[int | None, float]] = {}
        self._looked = time.monotonic()

    def look(self, queue: Queue) -> list[str]:
        """The reasons for each job given up just now. The main process ends those jobs."""
        folder, watch = self._plan.folder, self._plan.config.watch
        now = time.monotonic()
        # If we were suspended too (Ctrl-Z, a closed laptop), that time says nothing about the jobs.
        passed, self._looked = min(now - self._looked, max(watch.heartbeat_timeout / 2, 2 * watch.watch_interval)), now
        reasons = []
        for job in queue.to_come:
            heartbeat = read_json(folder.heartbeat(job), Heartbeat)
            beat = heartbeat.beat if heartbeat else None
            last, quiet = self._seen.get(job, (-1, 0))
            waiting = beat is None and job not in queue.started_here
            quiet = 0 if waiting or beat != last else quiet + passed
            self._seen[job] = beat, quiet
            starting_or_leaving = not heartbeat or (heartbeat.ended and not heartbeat.interrupted)
            allowed = watch.heartbeat_timeout + _START_SECONDS * starting_or_leaving
            if quiet > allowed and not folder.given_up(job).exists():
                reason = f"no heartbeat for {allowed:g} s, so the job was ended"
                write_json(folder.given_up(job), GivenUp(beat, reason))
                reasons.append(f"{job}: {reason}")
        return reasons
