"""Score each dataset as it finishes, and give up on jobs that hang."""

# Scoring imports NumPy when it first needs it. The watcher has time to spare now, so it does that at the start.
import evalmake.scoring.aggregate  # noqa: F401
from evalmake.stages.job import run_job
from evalmake.stages.watch import watch

run_job(watch)
