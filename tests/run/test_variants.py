"""`prompts` and `sweep`."""

import json
import re
from argparse import ArgumentParser
from contextlib import chdir

import pytest
from project import read_lines

import evalmake
from evalmake.cli import check, compare, forget
from evalmake.config.yaml_file import read_yaml
from evalmake.errors import UserError

PROMPTS = {"plain": "{{ question }}", "rude": "Hurry! {{ question }}"}


def with_prompts(project, name="sums", prompts=PROMPTS, **keys):
    dataset = project.sums(name, prompts=dict(prompts), **keys)
    del dataset["prompt"]
    return dataset


def dislikes_hurry_and_heat(call):
    return "The answer is 0." if "Hurry" in call.prompt or call.body["temperature"] > 0 else None


def values(project, table="summary.csv"):
    return {(row["model"], row["dataset"], row["variant"]): float(row["value"]) for row in project.table(table)}


def test_each_prompt_and_each_combination_gets_a_score_from_its_own_requests(project, provider):
    provider.script = dislikes_hurry_and_heat
    with_prompts(project)
    project.api(provider, "swept", sweep={"temperature": [0, 0.7]}, params={"temperature": 2}, shards=2)
    project.api(provider, "fixed")
    assert project.evaluate()
    assert values(project) == {
        ("swept", "sums", "plain,temperature=0"): 0.75,
        ("swept", "sums", "plain,temperature=0.7"): 0,
        ("swept", "sums", "rude,temperature=0"): 0,
        ("swept", "sums", "rude,temperature=0.7"): 0,
        ("fixed", "sums", "plain"): 0.75,
        ("fixed", "sums", "rude"): 0,
    }
    assert (provider.paid, provider.paid_twice) == (48, 0)
    assert sorted(project.plan.jobs) == ["infer_fixed_0", "infer_swept_0", "infer_swept_1"]
    assert len(project.table("comparisons.csv")) == 15
    variants = [row["variant"] for row in project.table()]
    assert [row["variant"] for row in project.table("usage.csv")] == variants
    assert list(evalmake.load_summary(project.results).variant) == variants
    samples = evalmake.load_samples(project.results, model="fixed", dataset="sums")
    assert samples.groupby("variant").accuracy.mean().to_dict() == {"plain": 0.75, "rude": 0}
    assert "| fixed/rude | sums |" in (project.results / "summary.md").read_text()


def test_a_new_variant_costs_only_its_own_requests(project, provider):
    dataset = project.sums()
    model = project.api(provider)
    assert project.evaluate()
    assert project.row()["variant"] == ""
    dataset["prompts"] = {"rude": PROMPTS["rude"], "plain": dataset.pop("prompt")}
    assert project.evaluate()
    assert provider.paid == 16
    model["sweep"] = {"temperature": [0.0, 0.7]}
    assert project.evaluate()
    assert (provider.paid, provider.paid_twice) == (32, 0)


def test_variants_share_the_request_pool_and_the_budget(project, provider):
    provider.latency = 0.01
    with_prompts(project)
    price = {"input": 1e5, "output": 0}  # Each reply costs 1.
    project.api(provider, sweep={"seed": [1, 2]}, max_workers=2, price=price, budget=20)
    assert not project.evaluate()
    assert provider.peak["m"] <= 2
    assert 8 < provider.paid <= 20


def test_all_prompts_see_the_same_rows_and_shots(project, provider):
    rows = [{"question": f"{i} + 1", "topic": f"t{i % 7}", "answer": i + 1} for i in range(60)]
    prompts = {"bare": "{{ question }}", "topic": "{{ topic }}: {{ question }}"}
    shots = {"count": 3, "format": "chat"}
    project.dataset("sums", rows, prompt=None, prompts=prompts, limit=10, shots=shots, scorer="number")
    project.api(provider)
    assert project.evaluate()

    def seen(variant):
        rows = project.predictions(f"sums+{variant}")
        return [(row["id"], [turn["content"] for turn in row["prompt"] if turn["role"] == "assistant"]) for row in rows]

    assert [len(answers) for _, answers in seen("bare")] == [3] * 10
    assert seen("bare") == seen("topic")


def test_overrides_reach_every_variant_and_a_sweep_never_reaches_the_judge(project, provider):
    provider.script = lambda call: "GRADE: CORRECT"
    with_prompts(project, count=2, scorer={"name": "judge", "model": "m"})
    project.api(provider, sweep={"seed": [1, 2]}, overrides={"sums": {"params": {"top_p": 0.5}}})
    project.evaluate()
    assert {call.body["top_p"] for call in provider.calls} == {0.5}
    is_question = lambda call: call.prompt.startswith(("What", "Hurry"))  # noqa: E731
    assert {call.body.get("seed") for call in provider.calls if is_question(call)} == {1, 2}
    assert {call.body.get("seed") for call in provider.calls if not is_question(call)} == {None}


def test_a_group_is_averaged_for_each_variant(project, provider):
    provider.script = dislikes_hurry_and_heat
    with_prompts(project)
    project.sums("more")
    project.config["groups"] = {"both": ["sums", "more"]}
    project.api(provider)
    assert project.evaluate()
    assert values(project, "subsets.csv") == {("m", "both", "plain"): 0.75, ("m", "both", "rude"): 0.375}


def test_any_swept_value_gets_a_name_that_is_safe_in_a_path(project, provider):
    project.sums(count=1)
    stops = [["../x"], ["./x"], "END", "end", "é" * 300, None]
    project.api(provider, sweep={"stop": stops})
    assert project.evaluate()
    files = list((project.results / "scores/m").iterdir())
    assert len({file.name.lower() for file in files}) == len(stops)
    assert all(len(read_lines(file)) == 1 for file in files)


def test_a_replay_needs_a_reply_for_each_variant(project):
    with_prompts(project, count=1, start=5)
    project.replay(
        "sums", [{"id": 0, "variant": "plain", "response": "5"}, {"id": 0, "variant": "rude", "response": "6"}]
    )
    assert project.evaluate()
    assert values(project) == {("m", "sums", "plain"): 1, ("m", "sums", "rude"): 0}
    project.replay("sums", ["5"])
    assert not project.evaluate()
    assert "column `variant`" in project.row()["notes"]


@pytest.mark.parametrize(
    ("model", "dataset", "message"),
    [
        ({}, {"prompt": "{{ question }}"}, "`prompt` or `prompts`, not both"),
        ({}, {"prompts": {"a/b": "{{ question }}"}}, "not safe in a path"),
        ({}, {"prompts": {"a": ""}}, "prompts.a is empty"),
        ({}, {"prompts": {"a": "{{ question }}", "b": "{{ qestion }}"}}, "qestion"),
        ({}, {"scorer": {"name": "judge", "model": "m", "mode": "pairwise"}}, "a pairwise judge compares models"),
        ({"sweep": {"temperature": 0.7}}, {}, "sweep.temperature: expected a list"),
        ({"sweep": {"temperature": ["hot"]}}, {}, "sweep.temperature: expected a number"),
        ({"sweep": {"temperature": []}}, {}, "at least one value"),
        ({"sweep": {"seed": [1, 1]}}, {}, "listed twice"),
        ({"sweep": {"model": ["a", "b"]}}, {}, "model"),
        ({"sweep": {"api_key": ["a", "b"]}}, {}, "api_key_env"),
        ({"sweep": {"seed": list(range(101))}}, {}, "101 combinations"),
        ({"sweep": {"seed": [1]}, "overrides": {"sums": {"params": {"seed": 2}}}}, {}, "both `sweep` and"),
    ],
)
def test_a_mistake_is_refused_before_any_request(project, provider, model, dataset, message):
    with_prompts(project).update(dataset)
    project.api(provider, **model)
    project.api(provider, "other")
    with pytest.raises(UserError, match=message):
        project.evaluate()
    assert not provider.calls


def test_a_named_prompt_that_a_comment_would_cut_is_refused(tmp_path):
    (tmp_path / "eval.yaml").write_text("datasets:\n  d:\n    prompts:\n      title: Color #fff of {{ x }}\n")
    with pytest.raises(UserError, match="start of a comment"):
        read_yaml(tmp_path / "eval.yaml")


def command(project, capsys, module, *words):
    """The exit status of a command, and what it printed."""
    project.save()
    capsys.readouterr()
    with chdir(project.folder):
        status = module.main(ArgumentParser(), list(words))
    return status, capsys.readouterr().out


def test_compare_names_a_variant_within_a_folder_and_across_two(project, provider, capsys):
    def compared(a, b):
        status, _ = command(project, capsys, compare, a, b, "--fail-on-drop", "--json", "gate.json")
        comparisons = json.loads((project.folder / "gate.json").read_text())["comparisons"]
        return status, [(each["model_a"], each["model_b"]) for each in comparisons]

    provider.script = dislikes_hurry_and_heat
    project.sums(count=16, start=0)
    project.api(provider)
    project.config["results_dir"] = "old"
    assert project.evaluate()
    del project.config["results_dir"]
    with_prompts(project, count=16, start=0)
    project.api(provider, "n")
    assert project.evaluate()

    assert compared("m/plain", "m/rude") == (1, [("m/plain", "m/rude")])
    assert compared("m/rude", "n/plain") == (0, [("m/rude", "n/plain")])
    assert compared("m", "n") == (0, [("m/plain", "n/plain"), ("m/rude", "n/rude")])
    assert compared("old:m", "results:m/plain") == (0, [("old:m", "results:m/plain")])
    assert compared("old", "results") == (1, [("old:m", "results:m/plain"), ("old:m", "results:m/rude")])
    assert compared("results", "results")[1] == [(f"results:{m}/{p}",) * 2 for m in "mn" for p in PROMPTS]
    with pytest.raises(UserError, match="Did you mean 'm/rude'"):
        compared("m/plain", "m/rud")
    first = project.table("comparisons.csv")[0]
    columns = ("model_a", "variant_a", "model_b", "variant_b", "better")
    assert [first[column] for column in columns] == ["m", "plain", "m", "rude", "m/plain"]


def test_check_counts_and_forget_forgets_one_variant(project, provider, capsys):
    with_prompts(project)
    project.api(provider)
    assert project.evaluate()
    assert "Would forget 16" in command(project, capsys, forget, "eval.yaml", "--model", "m", "--dataset", "sums")[1]
    assert "Forgot 8" in command(project, capsys, forget, "eval.yaml", "--model", "m/rude", "--yes")[1]
    _, shown = command(project, capsys, check, "eval.yaml")
    assert "Hurry! What is" in shown
    assert re.search(r"m/plain +sums +8 +0 .*\nm/rude +sums +0 +8 ", shown)
    assert project.evaluate()
    assert provider.paid == 24


def test_a_sweep_reaches_a_function(project):
    (project.folder / "app.py").write_text("def answer(prompt, top_k):\n    return str(top_k)\n")
    project.sums(count=1, start=5)
    project.models["m"] = {"python": "app.py:answer", "sweep": {"top_k": [3, 5]}}
    assert project.evaluate()
    assert values(project) == {("m", "sums", "top_k=3"): 0, ("m", "sums", "top_k=5"): 1}
    project.models["m"]["sweep"]["depth"] = [1, 2]
    with pytest.raises(UserError, match="`depth` would not reach"):
        project.evaluate()
