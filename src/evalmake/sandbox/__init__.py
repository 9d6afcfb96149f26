"""Runs a model's program against its tests, where it can do no harm.

Outside the sandbox:
    bubblewrap   starts the sandbox
    cases        runs a program on cases, and keeps a slow reference solution's outputs
    workspace    keeps one open for an agent's episode
    hidden_tests prepares the tests for a workspace's final files
    compiler     prepares the tests for one program
    instrument   rewrites the tests so that they report their assertions
    assertions   says which statements are assertions, and refuses checks that cannot fail
    names        says which names the tests and the program take from each other
    parsing      parses Python

On both sides:
    interface    holds the names and the record that they share

Inside the sandbox (these start once for each program, so they import little):
    bootstrap    loads the modules below
    supervisor   enforces the limits
    runner       runs the program and then the tests
    case_runner  runs the program on inputs with expected outputs, in place of `runner`
    namespace    holds the tests' global names, apart from the program's
    observer     counts the assertions
    guards       stops a program that tampers with its tests
    workspace_server  holds a workspace's files and runs its tools, in place of `supervisor.main`
"""
