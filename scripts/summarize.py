"""Score whatever is left, and write the tables."""

from evalmake.plan.plan import Plan
from evalmake.stages.job import run_job
from evalmake.stages.score import score_all
from evalmake.stages.summarize import publish


async def main(plan: Plan) -> bool:
    await score_all(plan, plan.to_score)
    return publish(plan).complete


run_job(main)
