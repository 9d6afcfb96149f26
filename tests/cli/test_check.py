"""`evalmake check` refuses what `run` would refuse, and writes nothing."""

from argparse import ArgumentParser
from contextlib import chdir

import pytest

from evalmake.cli import check
from evalmake.errors import UserError

BAD_REPLAY = "dataset,id,repeat,response\nsums,0,x,1\n"


def run_check(project):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in project.folder.rglob("*")}

    project.save()
    before = snapshot()
    try:
        with chdir(project.folder):
            return check.main(ArgumentParser(), ["eval.yaml"])
    finally:
        assert snapshot() == before


def test_check_refuses_a_bad_replay_file(project):
    project.sums()
    (project.folder / "r.csv").write_text(BAD_REPLAY)
    project.models["m"] = {"replay": "r.csv"}
    with pytest.raises(UserError, match="whole numbers"):
        run_check(project)


def test_check_refuses_a_bad_replay_file_of_a_judge(project):
    project.sums(count=1, scorer={"name": "judge", "model": "j"})
    project.replay("sums", ["1"])
    (project.folder / "r.csv").write_text(BAD_REPLAY)
    project.config["judges"] = {"j": {"replay": "r.csv"}}
    with pytest.raises(UserError, match="whole numbers"):
        run_check(project)


def test_check_refuses_a_store_of_another_format(project, provider):
    project.sums()
    project.api(provider)
    (project.folder / "store").mkdir()
    (project.folder / "store/format.json").write_text('{"version": 99}')
    with pytest.raises(UserError, match="store format"):
        run_check(project)


def test_check_writes_nothing_before_or_after_a_run(project, provider):
    project.sums(count=2)
    project.api(provider)
    assert run_check(project) == 0
    assert project.evaluate()
    assert run_check(project) == 0
