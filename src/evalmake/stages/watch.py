"""The watch stage: scores each dataset as soon as it is done, decides `until`, and gives up on jobs that hang."""

import asyncio
import os

from evalmake.files import read_json
from evalmake.plan.plan import Plan
from evalmake.plan.until import Pair
from evalmake.progress.heartbeat import HeartbeatChecker, RunState
from evalmake.progress.metrics import inputs_digest
from evalmake.stages.score import Scoring


async def watch(plan: Plan) -> bool:
    """Returns when no inference is left to wait for. What it could not score is left to the summarize stage."""
    async with Scoring(plan, plan.to_score + plan.to_decide) as scoring:
        watcher = _Watcher(plan, scoring)
        try:
            await watcher.run()
        finally:
            await watcher.cancel_scoring()
    return True


class _Watcher:
    def __init__(self, plan: Plan, scoring: Scoring) -> None:
        self._plan = plan
        self._scoring = scoring
        self._heartbeats = HeartbeatChecker(plan)
        self._awaited = _awaited_markers(plan)
        self._tasks: set[asyncio.Task[None]] = set()
        self._state: RunState

    async def run(self) -> None:
        folder = self._plan.folder
        if self._plan.to_decide:
            from evalmake.stages.until.decide import decide_all

            self._tasks.add(asyncio.create_task(decide_all(self._scoring, lambda: self._state)))
        while self._awaited or self._tasks:
            # The state is read before the markers: a job that it does not list has written all of its markers.
            state = read_json(folder.state, RunState)
            if not state or state.driver.known_dead() or folder.stop.exists():
                return
            self._state = state
            markers = set(os.listdir(folder.done))
            for reason in self._heartbeats.give_up_on_stale_jobs(state):
                print(reason, flush=True)
            for pair in self._ready(markers, set(state.unfinished)):
                del self._awaited[pair]
                self._tasks.add(asyncio.create_task(self._score(*pair)))
            await self._wait()

    def _ready(self, markers: set[str], unfinished_jobs: set[str]) -> list[Pair]:
        """The pairs whose predictions are complete, or will never be."""
        ready = []
        for pair, markers_by_job in self._awaited.items():
            # On a network file system, a marker can appear before the files that it stands for.
            is_complete = markers.issuperset(markers_by_job.values()) and inputs_digest(self._plan, *pair)
            if is_complete or unfinished_jobs.isdisjoint(markers_by_job):
                ready.append(pair)
        return ready

    async def _score(self, model: str, dataset: str) -> None:
        result = await self._scoring.score(model, dataset)
        if result:
            print(f"{model}/{dataset}: {result.error or 'scored'}", flush=True)
        else:
            print(f"{model}/{dataset}: incomplete, not scored", flush=True)

    async def _wait(self) -> None:
        interval = self._plan.config.watch.watch_interval
        if self._tasks:
            done, self._tasks = await asyncio.wait(self._tasks, timeout=interval)
            for task in done:
                task.result()
        elif self._awaited:
            await asyncio.sleep(interval)

    async def cancel_scoring(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


def _awaited_markers(plan: Plan) -> dict[Pair, dict[str, str]]:
    """For each pair to score, the jobs that it waits for, each with the name of its done-marker."""
    job_of = {(job.model, dataset, job.shard): job.name for job in plan.jobs.values() for dataset in job.datasets}
    awaited = {}
    for model, dataset in plan.to_score if plan.config.watching else []:
        if plan.config.datasets[dataset].until:
            continue  # It is scored as it is decided.
        jobs = [job_of[shard] for shard in plan.needed_to_score(model, dataset) if shard in job_of]
        awaited[model, dataset] = {job: plan.folder.done_marker(job, dataset).name for job in jobs}
    return awaited
