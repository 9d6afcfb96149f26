"""Import what most jobs need, and then fork the jobs that run on this machine."""

import gc
import sys
from importlib import import_module

from evalmake.workflow.fork_server import serve

# Nothing here may start a thread, or keep a value from the environment: each job gets its own after the fork.
PRELOADED = [
    "evalmake.stages.job",
    "evalmake.stages.infer",
    "evalmake.stages.watch",
    "evalmake.stages.summarize",
    "evalmake.models.backends.api.backend",
    "evalmake.models.backends.api.connect",
    "evalmake.models.backends.api.listing",
    "evalmake.scoring.aggregate",
    "evalmake.scoring.extract.choice",
    "evalmake.scoring.extract.number",
    "evalmake.lmeval.scores",
    "numpy.ma",
    "setproctitle",
]

gc.disable()
for module in PRELOADED:
    import_module(module)
gc.enable()
serve(int(sys.argv[1]))
