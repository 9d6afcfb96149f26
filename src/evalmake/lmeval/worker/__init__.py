"""The only code that imports lm-eval. It runs in worker processes, as users' own code does.

The job imports these modules too, to name the functions that a worker is to run. So they import lm-eval lazily.
"""

TIMEOUT = 6 * 3600
"""Seconds for one call, which may download a large dataset or score with a model."""
TIMEOUT_ADVICE = "its speed, or name a smaller task"
