"""All stages of a run in the calling process, without Snakemake."""

import asyncio

from evalmake.plan.plan import Plan
from evalmake.progress.lock import locked
from evalmake.progress.selection import Selection
from evalmake.stages.infer import Inference
from evalmake.stages.prepare import prepare_run
from evalmake.stages.summarize import summarize


def run_in_process(plan: Plan) -> bool:
    """Ask all models side by side, then score and summarize. Returns whether every dataset is complete."""
    selection = Selection(plan)
    selection.place_jobs(on_cluster=False)
    selection.keep(jobs=selection.stale_jobs(), stages=["all"])
    with locked(plan.results):
        for notice in plan.config.notices + prepare_run(selection):
            print(notice)
        return asyncio.run(_ask_and_summarize(plan))


async def _ask_and_summarize(plan: Plan) -> bool:
    await asyncio.gather(*(Inference(plan, job).run() for job in plan.jobs.values()))
    return await summarize(plan)
