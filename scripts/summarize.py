"""Score whatever is left, and write the tables and the page."""

from evalmake.stages.job import run_job
from evalmake.stages.summarize import summarize

run_job(summarize)
