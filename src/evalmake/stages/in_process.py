"""All stages of a run in the calling process, without Snakemake.

The caller may be inside an event loop, as a notebook is. So whatever needs a loop of its own runs in another thread.
"""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from evalmake.liveness import Process
from evalmake.plan.plan import Plan
from evalmake.progress.heartbeat import RunState
from evalmake.progress.lock import locked
from evalmake.progress.selection import Selection
from evalmake.stages.infer import Inference
from evalmake.stages.prepare import prepare_run
from evalmake.stages.score import Scoring
from evalmake.stages.summarize import summarize


def run_in_process(plan: Plan) -> bool:
    """Ask all models side by side, then score and summarize. Returns whether every dataset is complete.

    On Ctrl-C, the replies in flight get a moment to arrive and be stored. Then KeyboardInterrupt is raised.
    """
    with locked(plan.results), ThreadPoolExecutor(1) as thread:
        selection = thread.submit(Selection, plan).result()
        selection.place_jobs(on_cluster=False)
        selection.keep(jobs=selection.stale_jobs(), stages=["all"])
        for notice in plan.config.notices + prepare_run(selection):
            print(notice)
        interrupted = Future[None]()
        try:
            return thread.submit(asyncio.run, _run_until(interrupted, plan)).result()
        except BaseException:
            interrupted.set_result(None)
            raise


async def _run_until(interrupted: Future[None], plan: Plan) -> bool:
    inferences = [Inference(plan, job) for job in plan.jobs.values()]
    jobs = {inference.job.name: asyncio.create_task(inference.run()) for inference in inferences}
    interruption = asyncio.wrap_future(interrupted)
    deciding = asyncio.create_task(_decide(plan, jobs))
    asking: asyncio.Future[Any] = asyncio.gather(*jobs.values(), deciding)
    await asyncio.wait([asking, interruption], return_when=asyncio.FIRST_COMPLETED)
    if interruption.done():
        deciding.cancel()
        for inference in inferences:
            inference.interrupt()
        await asyncio.gather(*jobs.values(), asking, return_exceptions=True)
        return False
    await asking
    summarizing = asyncio.create_task(summarize(plan))
    interruption.add_done_callback(lambda _: summarizing.cancel())
    return await summarizing


async def _decide(plan: Plan, jobs: dict[str, asyncio.Task[None]]) -> None:
    """The watcher's part in `until`."""
    if not plan.to_decide:
        return
    from evalmake.stages.until.decide import decide_all

    process = Process.this()

    def state() -> RunState:
        unfinished = [name for name, job in jobs.items() if not job.done()]
        return RunState(driver=process, beat=0, unfinished=unfinished, started_here=unfinished)

    async with Scoring(plan, plan.to_decide) as scoring:
        await decide_all(scoring, state)
