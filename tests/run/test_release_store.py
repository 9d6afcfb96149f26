"""A store that evalmake 0.1.0 wrote, with the config that made it."""

import json
import shutil
from pathlib import Path

import pytest

from evalmake.config.yaml_file import read_yaml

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
