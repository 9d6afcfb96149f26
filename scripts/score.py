"""Score one model on one dataset."""

import sys

from evalmake.stages.job import run_job
from evalmake.stages.score import score

run_job(lambda plan: score(plan, plan.scoring_jobs[sys.argv[1]]))
