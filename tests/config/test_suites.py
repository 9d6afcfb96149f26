from pathlib import Path

import pytest

from evalmake.config.builtin import TASKS, task_names
from evalmake.config.suites import suite_names
from evalmake.errors import UserError
from evalmake.plan.parse import parse_config


def parsed(datasets, **keys):
    models = {"m": {"base_url": "http://localhost:1/v1", "model": "m", "api": "completions"}}
    if datasets.get("s", {}).get("task") == "vision":
        del models["m"]["api"]
    return parse_config({"models": models, "datasets": datasets, **keys}, Path.cwd())


@pytest.mark.parametrize("name", suite_names())
def test_a_suite_gives_its_tasks_and_a_group_of_them_all(name):
    config = parsed({"s": {"task": name, "limit": 7}})
    assert config.groups["s"] == list(config.datasets) == [f"s.{task.task}" for task in config.datasets.values()]
    assert {task.limit for task in config.datasets.values()} == {7}
    assert name not in task_names()
    assert f"| `{name}` |" in (TASKS.parent.parent / "docs/tasks.md").read_text()


@pytest.mark.parametrize("order", [1, -1])
def test_a_block_overrides_one_task_of_a_suite_wherever_it_stands(order):
    blocks = [("core", {"task": "base", "limit": 7}), ("core.mmlu", {"shots": 1, "limit": 9})]
    config = parsed(dict(blocks[::order]), groups={"mine": ["core.mmlu", "core.piqa"]})
    mmlu = config.datasets["core.mmlu"]
    assert (mmlu.method, mmlu.examples.count, mmlu.examples.split, mmlu.limit) == ("loglikelihood", 1, "dev", 9)
    assert config.datasets["core.piqa"].limit == 7
    assert list(config.groups) == ["core", "core.commonsense", "core.knowledge", "core.reading", "mine"]


def test_one_source_for_a_whole_suite_is_refused():
    with pytest.raises(UserError, match=r"datasets.core.path: 'base' is a suite.*`core.hellaswag:`"):
        parsed({"core": {"task": "base", "path": "rows.jsonl"}})


def test_a_suite_reports_the_mean_of_its_tasks(project):
    project.datasets["s"] = {"task": "instructions"}
    row = {"prompt": "Say it.", "instruction_id_list": ["format:no_whitespace"], "kwargs": [{}]}
    for name in "s.ifeval", "s.ifbench":
        project.datasets[name] = {"path": project.write("rows.jsonl", [row | {"key": 0}, row | {"key": 1}])}
    replies = [("s.ifeval", 0, "a"), ("s.ifeval", 1, "b"), ("s.ifbench", 0, "a"), ("s.ifbench", 1, "b c")]
    project.replay("", [dict(zip(("dataset", "id", "response"), reply, strict=True)) for reply in replies])
    assert project.evaluate()
    [mean] = [row for row in project.table("subsets.csv") if (row["kind"], row["metric"]) == ("group", "prompt_loose")]
    assert float(mean["value"]) == 0.75
