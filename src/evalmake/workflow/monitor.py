"""A thread of the main process: tells the watcher which jobs are unfinished, ends hung jobs, and shows progress."""

import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from evalmake.files import read_json, write_json
from evalmake.liveness import Process
from evalmake.plan.plan import Job, Plan
from evalmake.progress.heartbeat import GivenUp, Heartbeat, HeartbeatChecker, RunState
from evalmake.progress.metrics import current_result
from evalmake.progress.status import Status, read_status
from evalmake.workflow.internals import Scheduler
from evalmake.workflow.log_events import JobEvents
from evalmake.workflow.terminal import Progress

_TICK_SECONDS = 0.1
_GRACE_SECONDS = 5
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
        self._heartbeats = HeartbeatChecker(plan)
        self._progress = Progress(plan)
        self._process = Process.this()
        self._state: RunState | None = None
        self._interrupted_at: float | None = None
        self._closed = threading.Event()
        self._write_state()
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
                self._check_job(name, run_is_over=True)
            failure = "interrupted" if self.interrupted else "failed"
            self._write_state("finished" if succeeded else failure)
        self._progress.close()

    def _run(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            try:
                for name in list(self._live):
                    self._check_job(name)
                state = self._write_state()
                if "watch" not in self._live:  # Otherwise the watcher does this.
                    self._heartbeats.give_up_on_stale_jobs(state)
                self._progress.show()
            except OSError as error:
                # With no way to tell the jobs anything, as on a full disk, the run cannot go on.
                if not self.interrupted:
                    self._progress.say(f"The run cannot go on: {error}")
                self.interrupt()

    def _check_job(self, name: str, run_is_over: bool = False) -> None:
        self._note_new_attempt(name)
        is_over = self._scheduler.is_over(name)
        heartbeat = read_json(self._plan.folder.heartbeat(name), Heartbeat)
        given_up = self._given_up(name, heartbeat)
        if not is_over and (given_up or self._has_outstayed_interrupt(name, run_is_over)):
            self._scheduler.kill(name)
        if heartbeat:
            self._progress.update(name, heartbeat, quiet=self.interrupted or heartbeat.interrupted)
        if name not in self._ending and self._says_it_is_done(name, heartbeat):
            self._ending.add(name)
            # A job that failed by itself would fail again. One that was interrupted can go on from the store.
            self._scheduler.expect_end(name, retry=bool(heartbeat and heartbeat.interrupted))
        if is_over or run_is_over:
            del self._live[name]
            if not (heartbeat and heartbeat.ended):
                self._report_silent_end(name, given_up)

    def _note_new_attempt(self, name: str) -> None:
        attempt = self._scheduler.attempt(name)
        if attempt == self._live[name] or self.interrupted:
            return
        self._live[name] = attempt
        self._progress.say(f"{name} was cut short. Attempt {attempt} goes on from its journal.")
        self._ending.discard(name)
        self._plan.folder.heartbeat(name).unlink(missing_ok=True)
        self._plan.folder.given_up(name).unlink(missing_ok=True)

    def _given_up(self, name: str, heartbeat: Heartbeat | None) -> GivenUp | None:
        """The watcher's note that the job has hung, unless its heartbeat has changed since."""
        path = self._plan.folder.given_up(name)
        given_up = read_json(path, GivenUp)
        if given_up and given_up.beat != (heartbeat.beat if heartbeat else None):
            path.unlink(missing_ok=True)
            return None
        return given_up

    def _has_outstayed_interrupt(self, name: str, run_is_over: bool) -> bool:
        if self._interrupted_at is None:
            return False
        if run_is_over or not self._is_running_here(name):
            return True
        return time.monotonic() - self._interrupted_at >= _GRACE_SECONDS

    def _says_it_is_done(self, name: str, heartbeat: Heartbeat | None) -> bool:
        if heartbeat:
            return heartbeat.ended
        job = self._plan.scoring_jobs.get(name)
        return bool(job and current_result(self._plan, job.model, *job.datasets))

    def _write_state(self, outcome: str = "") -> RunState:
        unfinished = [name for name in self._plan.jobs if name in self._live]
        here = list(filter(self._is_running_here, unfinished))
        state = RunState(
            driver=self._process,
            beat=int(time.monotonic()),
            unfinished=unfinished,
            started_here=here,
            watcher_unfinished="watch" in self._live,
            outcome=outcome,
        )
        if state != self._state:
            write_json(self._plan.folder.state, state)
            self._state = state
        return state

    def _report_silent_end(self, name: str, given_up: GivenUp | None) -> None:
        """Give the reason for a job that ended without saying why."""
        reason = "interrupted" if self.interrupted else "the job never started"
        if self._scheduler.has_failed(name) and not self.interrupted:
            log = self._plan.results.log(name)
            reason = given_up.reason if given_up else self._cause_of_failure(name)
            # A summary that was written already names what is incomplete.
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
            if status.fail_if_unfinished(reason):
                write_json(self._plan.results.status(job.model, dataset, job.shard), status)
