"""Ask one model its shard of each dataset."""

import sys

from evalmake.plan.plan import Plan
from evalmake.stages.infer import Inference
from evalmake.stages.job import run_job


async def main(plan: Plan) -> bool:
    inference = Inference(plan, plan.jobs[sys.argv[1]])
    await inference.run()
    for dataset, status in inference.statuses.items():
        print(f"{dataset}: {status.status}, {status.completed} of {status.total}. {status.error}")
    return all(status.status == "done" for status in inference.statuses.values())


run_job(main)
