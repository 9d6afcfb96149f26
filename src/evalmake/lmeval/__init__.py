"""Runs the tasks of lm-evaluation-harness (lm-eval) unchanged.

lm-eval builds the requests and scores each document. Its code runs only in worker processes, in `worker/`.

| File | What it does |
| `catalogue.py` | Lists the installed lm-eval's tasks, from a cache. |
| `build.py` | Has a dataset's requests built once, and keeps them in the cache folder. |
| `samples.py` | Selects the samples within `limit`. |
| `asking.py` | Sends a sample's requests to a model. |
| `scores.py` | Has the replies scored, and makes the rows of the scores file. |
| `metrics.py` | Makes the metrics of each task and group, with our intervals. |
"""
