"""A store that evalmake 0.1.0 wrote, with the config that made it."""

import json
import shlex
import shutil
from argparse import ArgumentParser
from contextlib import chdir
from pathlib import Path

import pytest

from evalmake.cli import reuse
from evalmake.config.yaml_file import read_yaml
from evalmake.plan.parse import parse_config
from evalmake.plan.plan import make_plan
from evalmake.progress.selection import Selection
from evalmake.stages.prepare import prepare_run

RELEASE = Path(__file__).parent / "release_store"


@pytest.fixture
def upgraded(project, provider, monkeypatch):
    shutil.copytree(RELEASE, project.folder, dirs_exist_ok=True)
    monkeypatch.setenv("PROVIDER", f"http://127.0.0.1:{provider.port}")
    monkeypatch.setenv("GATEWAY_KEY", "another-key-9876543210")
    project.config = read_yaml(RELEASE / "eval.yaml")
    return project


def scores(project):
    return {"{model}/{dataset}/{metric}".format(**row): float(row["value"]) for row in project.table()}


def test_the_same_config_gives_the_same_scores_and_asks_nothing(upgraded, provider):
    released = json.loads((RELEASE / "scores.json").read_text())
    for _ in range(2):
        assert upgraded.evaluate()
        assert not provider.calls
        assert {name: scores(upgraded)[name] for name in released} == pytest.approx(released)
        shutil.rmtree(upgraded.results)


def test_a_higher_limit_asks_only_for_the_replies_that_were_truncated(upgraded, provider):
    upgraded.config["datasets"]["short"]["params"] = {"max_tokens": 100}
    assert upgraded.evaluate()
    assert sorted(call.body["model"] for call in provider.calls) == ["chat", "thinker"]


@pytest.mark.parametrize("headers", [{"x-model-version": "3"}, {}])
@pytest.mark.parametrize("later", [False, True])
def test_two_models_that_differ_only_in_a_header_never_both_get_the_old_replies(upgraded, provider, headers, later):
    upgraded.config["datasets"] = {"plain": upgraded.config["datasets"]["plain"]}
    if later:
        assert upgraded.evaluate()
    upgraded.config["models"]["twin"] = upgraded.config["models"]["routed"] | {"headers": headers}
    provider.script = lambda call: "0"
    assert upgraded.evaluate()
    assert upgraded.value("plain", "twin") == 0
    assert upgraded.value("plain", "routed") == (0.75 if later else 0)


def test_replies_that_two_models_could_have_given_are_offered_to_each(upgraded, provider):
    upgraded.config["models"]["twin"] = upgraded.config["models"]["routed"] | {"headers": {"x-model-version": "3"}}
    with chdir(upgraded.folder):
        said = prepare_run(Selection(make_plan(parse_config(upgraded.config, upgraded.folder))))
    assert any("neither gets them" in notice for notice in said)
    [offer] = [notice for notice in said if notice.startswith("routed has no stored replies")]
    reuse.main(ArgumentParser(), shlex.split(offer.partition("evalmake reuse")[2]))
    del upgraded.config["models"]["twin"]
    assert upgraded.evaluate()
    assert not provider.calls
