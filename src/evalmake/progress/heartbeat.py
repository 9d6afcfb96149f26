"""Heartbeats: each inference job writes one, and the watcher gives up on a job whose heartbeat stops changing."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import msgspec
from msgspec import Struct

from evalmake.files import read_json, write_json
from evalmake.liveness import HeartbeatAge, Process, beating
from evalmake.models.base import Activity
from evalmake.plan.plan import Job, Plan
from evalmake.progress.status import Status

_START_SECONDS = 60
"""A job gets this much time on top of the time-out to write its first heartbeat, and to exit after its last."""


class Heartbeat(Struct, kw_only=True):
    beat: int = 0
    """Goes up by one with each write."""
    ended: bool = False
    interrupted: bool = False
    activity: Activity
    statuses: dict[str, Status]
    """By dataset."""


class RunState(Struct, frozen=True, kw_only=True):
    """What the main process knows of the inference jobs. It is also that process's own heartbeat."""

    driver: Process
    beat: int
    outcome: str = ""
    """How the run ended, once it has."""
    unfinished: list[str]
    """The jobs that have neither finished nor failed on their last attempt."""
    started_here: list[str] = []
    """Those that run on the main process's machine. Others without a heartbeat may be waiting in a cluster's queue."""
    watcher_unfinished: bool = False


class GivenUp(Struct, frozen=True):
    """The watcher's note that a job has hung. The main process reads it, and ends the job."""

    beat: int | None
    """The job's last beat."""
    reason: str


class HeartbeatWriter:
    """Writes a job's heartbeat and its status files."""

    def __init__(self, plan: Plan, job: Job, heartbeat: Heartbeat) -> None:
        self._plan = plan
        self._job = job
        self._heartbeat = heartbeat
        self._written: dict[str, bytes] = {}
        self._lock = threading.Lock()

    @property
    def is_superseded(self) -> bool:
        """A newer run has begun, so this job may no longer write to the results folder."""
        return not self._plan.folder.plan.exists()

    def write_status(self, dataset: str) -> None:
        with self._lock:
            text = msgspec.json.encode(self._heartbeat.statuses[dataset])
            if self._written.get(dataset) != text and not self.is_superseded:
                write_json(self._plan.results.status(self._job.model, dataset, self._job.shard), msgspec.Raw(text))
                self._written[dataset] = text

    @contextmanager
    def running(self, on_stop: Callable[[], object]) -> Iterator[None]:
        """Keep writing until the block ends. `on_stop` is called from another thread if the user stops the run."""
        state = read_json(self._plan.folder.state, RunState)

        def beat_and_listen() -> None:
            self._beat()
            if self._plan.folder.stop.exists():
                on_stop()
            elif state and state.driver.known_dead():
                self._heartbeat.activity.stopped = "the run's main process is gone"

        beat_and_listen()  # The user may have stopped the run while this job was starting.
        try:
            with beating(beat_and_listen, interval=min(self._plan.config.watch.heartbeat_timeout / 5, 0.25)):
                yield
        finally:
            self._heartbeat.ended = True
            self._beat()

    def _beat(self) -> None:
        self._heartbeat.beat += 1
        with suppress(OSError):  # The store meets a full disk too, and reports it.
            if self.is_superseded:
                self._heartbeat.activity.stopped = "a newer run has taken over"
                return
            write_json(self._plan.folder.heartbeat(self._job.name), self._heartbeat)
            for dataset in self._heartbeat.statuses:
                self.write_status(dataset)


class HeartbeatChecker:
    """Finds the jobs whose heartbeat has stopped changing."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._last_check = time.monotonic()
        self._seconds_watched = 0.0
        self._ages: dict[str, HeartbeatAge] = defaultdict(partial(HeartbeatAge, lambda: self._seconds_watched))

    def give_up_on_stale_jobs(self, state: RunState) -> list[str]:
        """Write a `GivenUp` note for each job that has just gone stale, and return the reasons."""
        self._advance_clock()
        folder = self._plan.folder
        reasons = []
        for job in state.unfinished:
            heartbeat = read_json(folder.heartbeat(job), Heartbeat)
            if not heartbeat and job not in state.started_here:
                self._ages.pop(job, None)  # It is waiting for its turn.
                continue
            beat = heartbeat.beat if heartbeat else None
            timeout = self._timeout(heartbeat)
            if self._ages[job].update(beat) > timeout and not folder.given_up(job).exists():
                reason = f"no heartbeat for {timeout:g} s, so the job was ended"
                write_json(folder.given_up(job), GivenUp(beat, reason))
                reasons.append(f"{job}: {reason}")
        return reasons

    def _advance_clock(self) -> None:
        """A long gap between two checks hardly counts: we were suspended too, as by Ctrl-Z or a closed laptop."""
        watch = self._plan.config.watch
        now = time.monotonic()
        self._seconds_watched += min(now - self._last_check, max(watch.heartbeat_timeout / 2, 2 * watch.watch_interval))
        self._last_check = now

    def _timeout(self, heartbeat: Heartbeat | None) -> float:
        timeout = self._plan.config.watch.heartbeat_timeout
        if not heartbeat or (heartbeat.ended and not heartbeat.interrupted):
            return timeout + _START_SECONDS
        return timeout
