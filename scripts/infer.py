"""Ask one model its shard of each dataset."""

import sys

from evalmake.stages.infer import infer
from evalmake.stages.job import run_job

run_job(lambda plan: infer(plan, plan.jobs[sys.argv[1]]))
