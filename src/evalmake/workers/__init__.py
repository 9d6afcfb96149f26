"""Users' own code runs in worker processes, so that a crash, an exit, a `chdir` or a hang stays there.

`process` starts and ends a worker, `client` and `async_client` call into it, and `server` is the worker's own side.
What is called is a small function of ours, which loads the user's function and turns its result into plain values.
Those modules are imported by every worker, so they import little.
"""
