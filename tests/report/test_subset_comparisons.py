"""subset_comparisons.csv: the paired tests of subsets and of groups."""

import random

import pytest
from scipy.stats import binomtest

from evalmake.report import all_pairs


def add_models(project, replies):
    """`replies` has, for each model and dataset, the replies in the order of the rows."""
    for model, by_dataset in replies.items():
        rows = [
            {"dataset": dataset, "id": i, "response": reply}
            for dataset, texts in by_dataset.items()
            for i, reply in enumerate(texts)
        ]
        project.models[model] = {"replay": project.write(f"{model}.replay.jsonl", rows)}


def quiz(project, name, topics, **keys):
    rows = [{"question": f"{name} {i}", "answer": "y", "topic": topic} for i, topic in enumerate(topics)]
    project.dataset(name, rows, scorer="exact", subset="{{ topic }}", **keys)


def rows_of(project, kind):
    return [row for row in project.table("subset_comparisons.csv") if row["kind"] == kind]


def numbers(row, *columns):
    return [float(row[column]) for column in columns]


def test_each_subset_has_its_own_exact_test_corrected_within_its_pair(project):
    rng = random.Random(0)
    topics = rng.choices("pqr", k=120)
    replies = {model: rng.choices("yn", [skill, 1], k=120) for model, skill in (("a", 0.5), ("b", 3), ("c", 1))}
    quiz(project, "quiz", topics)
    add_models(project, {model: {"quiz": texts} for model, texts in replies.items()})
    project.evaluate()
    rows = rows_of(project, "subset")
    assert len(rows) == 9
    scores = {(row["model"], row["subset"]): float(row["value"]) for row in project.table("subsets.csv")}
    for row in rows:
        a, b, subset = row["model_a"], row["model_b"], row["subset"]
        pairs = [x + y for x, y, topic in zip(replies[a], replies[b], topics, strict=True) if topic == subset]
        only_a, only_b = pairs.count("yn"), pairs.count("ny")
        expected = [scores[a, subset], scores[b, subset], only_a, only_b, binomtest(only_a, only_a + only_b).pvalue]
        assert numbers(row, "value_a", "value_b", "only_a", "only_b", "p_value") == pytest.approx(expected)
    clearest = min(rows, key=lambda row: float(row["p_value"]))
    assert float(clearest["p_adjusted"]) == pytest.approx(3 * float(clearest["p_value"]))


def test_a_corpus_metric_is_compared_on_each_subset_and_in_a_group(project):
    rows = [{"question": i, "answer": f"the cat number {i} sat on the mat", "part": i % 2} for i in range(12)]
    project.dataset("text", rows, scorer="chrf", subset="{{ part }}")
    project.config["groups"] = {"all": ["text"]}
    add_models(project, {"a": {"text": ["the cat sat"] * 12}, "b": {"text": [row["answer"] for row in rows]}})
    project.evaluate()
    scores = {row["subset"]: float(row["value"]) for row in project.table("subsets.csv") if row["model"] == "a"}
    assert {row["subset"]: float(row["value_a"]) for row in rows_of(project, "subset")} == pytest.approx(
        {"0": scores["0"], "1": scores["1"]}
    )
    columns = ("difference", "ci_low", "ci_high", "p_value")
    [group], [dataset] = rows_of(project, "group"), project.table("comparisons.csv")
    assert numbers(group, *columns) == pytest.approx(numbers(dataset, *columns))


def test_a_group_can_show_a_difference_that_none_of_its_datasets_does(project):
    quiz(project, "small", "p" * 5)
    quiz(project, "large", "p" * 20)
    project.config["groups"] = {"all": ["small", "large"]}
    add_models(
        project,
        {"a": {"small": "nnnny", "large": "nnnn" + "y" * 16}, "b": {"small": "y" * 5, "large": "y" * 20}},
    )
    project.evaluate()
    assert [row["better"] for row in project.table("comparisons.csv")] == ["", ""]
    [group] = rows_of(project, "group")
    assert numbers(group, "value_a", "value_b", "difference", "p_value") == pytest.approx([0.5, 1, 0.5, 2 / 2**8])
    assert group["better"] == "b"


def test_prompt_variants_do_not_differ_on_a_groups_dataset_without_prompts(project, provider):
    provider.script = lambda call: "It is 0." if "Hurry" in call.prompt else None
    project.sums(prompt=None, prompts={"rude": "Hurry! {{ question }}", "plain": "{{ question }}"})
    project.sums("fixed")
    project.config["groups"] = {"all": ["sums", "fixed"]}
    project.api(provider)
    project.evaluate()
    [group] = rows_of(project, "group")
    assert (group["variant_a"], group["variant_b"]) == ("rude", "plain")
    assert numbers(group, "value_a", "value_b", "p_value") == pytest.approx([0.375, 0.75, 2 / 2**6])


def test_too_many_subsets_are_not_tested(project, monkeypatch):
    monkeypatch.setattr(all_pairs, "MAX_SUBSET_TESTS", 2)
    quiz(project, "quiz", "pqr")
    add_models(project, {"a": {"quiz": "yyn"}, "b": {"quiz": "ynn"}})
    project.evaluate()
    assert not rows_of(project, "subset")
    assert len(project.table("comparisons.csv")) == 1
