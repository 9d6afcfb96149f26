"""Score each dataset as it finishes, and give up on jobs that hang."""

import evalmake.scoring.aggregate  # noqa: F401  Scoring needs it, and now is when there is time to spare.
from evalmake.plan.plan import Plan
from evalmake.stages.job import run_job
from evalmake.stages.score import Scoring
from evalmake.stages.watch import watch


async def main(plan: Plan) -> bool:
    async with Scoring(plan, plan.to_score) as scoring:
        await watch(plan, scoring)
    return True


run_job(main)
