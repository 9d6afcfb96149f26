"""Runs a model's program against its tests, where it can do no harm.

Outside the sandbox, `instrument` compiles the tests so that they report their assertions, and `bubblewrap` starts it.
Inside, `bootstrap` loads the rest: `supervisor` enforces the limits, `runner` runs the program and the tests,
`observer` counts the assertions, and `guards` protects the tests. These start for each program, so they import little.
"""
