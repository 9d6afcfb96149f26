"""Users' own code runs in worker processes, so that a crash, an exit, a `chdir` or a hang stays there.

`process` starts and ends a worker, `client` and `async_client` call into it, and `server` is the worker's own side.
`pool` replaces a worker after a crash or a time-out.
For a function that lives in this process, as in a notebook, `thread` takes the place of `process`.
A call runs a small function of ours, which loads the user's function and turns its result into plain values. Keep the
imports of such functions' modules few, because each worker pays for them when it starts. That is why this package uses
`os.path` and not `pathlib`.
"""
