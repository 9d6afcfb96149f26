"""The watcher: scores each dataset as soon as its last shard is done."""

import asyncio
import os

from evalmake.files import read_json
from evalmake.plan.plan import Plan
from evalmake.progress.heartbeat import HeartbeatChecker, Queue
from evalmake.progress.metrics import inputs_digest
from evalmake.stages.score import Scoring


async def watch(plan: Plan, scoring: Scoring) -> None:
    """Returns when no inference is left to wait for. What it could not score is left to the summary."""
    folder, vigil = plan.folder, HeartbeatChecker(plan)
    makers = {(job.model, dataset, job.shard): job.name for job in plan.jobs.values() for dataset in job.datasets}
    awaited = {
        pair: {makers[s]: folder.done_marker(makers[s], s[1]).name for s in plan.needed_to_score(*pair) if s in makers}
        for pair in plan.to_score
    }

    async def score(model: str, dataset: str) -> None:
        result = await scoring.score(model, dataset)
        print(f"{model}/{dataset}: {(result.error or 'scored') if result else 'incomplete, not scored'}", flush=True)

    under_way: set[asyncio.Task[None]] = set()
    try:
        while awaited or under_way:
            # The queue is read first: a job that it does not list has written all the markers that it ever will.
            queue = read_json(folder.queue, Queue)
            if not queue or queue.driver.known_dead() or folder.stop.exists():
                return
            markers, to_come = set(os.listdir(folder.done)), set(queue.to_come)
            for reason in vigil.look(queue):
                print(reason, flush=True)
            for pair, shards in list(awaited.items()):
                # On a network file system, a marker can show before the files that it speaks of.
                ready = markers.issuperset(shards.values()) and inputs_digest(plan, *pair)
                if ready or to_come.isdisjoint(shards):
                    del awaited[pair]
                    under_way.add(asyncio.create_task(score(*pair)))
            if under_way:
                done, under_way = await asyncio.wait(under_way, timeout=plan.config.watch.watch_interval)
                for task in done:
                    task.result()
            elif awaited:
                await asyncio.sleep(plan.config.watch.watch_interval)
    finally:
        for task in under_way:
            task.cancel()
        await asyncio.gather(*under_way, return_exceptions=True)
