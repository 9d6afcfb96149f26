"""Whether a decision is waiting for a job that may never start while the other jobs wait too."""

import time
from collections.abc import Callable

from evalmake.files import read_json
from evalmake.plan.plan import Plan
from evalmake.progress.heartbeat import Heartbeat, RunState

_LOCAL_PATIENCE_SECONDS = 3


class MissingJobs:
    """A job can lack a core, a GPU, a place on the cluster or a lease that one of the waiting jobs holds."""

    def __init__(self, plan: Plan, state: Callable[[], RunState]) -> None:
        self._plan = plan
        self._state = state
        self._patience = plan.config.watch.heartbeat_timeout if plan.on_cluster else _LOCAL_PATIENCE_SECONDS
        self._since: float | None = None

    def timed_out(self, jobs: list[str]) -> bool:
        """True once some of these jobs have been asking for a while, and others have not been able to."""
        state = self._state()
        running = [self._is_running(job, state) for job in jobs if job in state.unfinished]
        if all(running):
            self._since = None
        elif self._since is None and any(running):
            self._since = time.monotonic()
        return self._since is not None and time.monotonic() - self._since > self._patience

    def _is_running(self, job: str, state: RunState) -> bool:
        if heartbeat := read_json(self._plan.folder.heartbeat(job), Heartbeat):
            return not heartbeat.activity.waiting_for_lease
        return job in state.started_here
