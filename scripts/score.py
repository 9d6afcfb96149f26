"""Score one model on one dataset."""

import sys

from evalmake.plan.plan import Plan
from evalmake.stages.job import run_job
from evalmake.stages.score import score_all


async def main(plan: Plan) -> bool:
    job = plan.scoring_jobs[sys.argv[1]]
    [result] = await score_all(plan, [(job.model, dataset) for dataset in job.datasets])
    print((result.error or "scored") if result else "its predictions are incomplete")
    return bool(result and not result.error)


run_job(main)
