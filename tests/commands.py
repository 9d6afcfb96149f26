"""Runs an `evalmake` command in the test's own process, which is far cheaper than starting one."""

import sys
from contextlib import chdir

import pytest

from evalmake.cli.main import main


@pytest.fixture
def call(project, capsys, monkeypatch):
    """Checks the exit status, and returns what the user saw."""

    def call(*words, code=0):
        if project.models:
            project.save()
        monkeypatch.setattr(sys, "argv", ["evalmake", *words])
        capsys.readouterr()
        with chdir(project.folder), pytest.raises(SystemExit) as ended:
            main()
        said = "".join(capsys.readouterr())
        assert (ended.value.code or 0) == code, said
        return said

    return call
