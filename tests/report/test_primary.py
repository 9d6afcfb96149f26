"""A dataset's primary metric ranks the models, and other metrics do not dilute its p-value."""

import pytest
from pytest import approx

from evalmake.errors import UserError

MANY_METRICS = """
def grade(response, target):
    return {f"part{i}": True for i in range(40)} | {"right": response == target, "errors": 3 * (response != target)}
"""


def quiz(project, name="quiz", **keys):
    (project.folder / "mine.py").write_text(MANY_METRICS)
    project.dataset(name, [{"question": f"Question {i}?", "answer": "yes"} for i in range(20)], **keys)
    for model, wrong in {"x": 0, "y": 8}.items():
        replies = [{"id": i, "response": "no" if i < wrong else "yes"} for i in range(20)]
        rows = [{"dataset": dataset, **reply} for dataset in project.datasets for reply in replies]
        project.models[model] = {"replay": project.write(f"{model}.jsonl", rows)}


def test_other_metrics_do_not_dilute_the_primary_one_and_are_corrected_for_all_tests(project):
    quiz(project, scorer={"name": "mine.py:grade", "lower_is_better": ["errors"]}, primary="right")
    assert project.evaluate()
    rows = {row["metric"]: row for row in project.table("comparisons.csv")}
    assert [name for name, row in rows.items() if row["primary"] == "True"] == ["right"]
    assert (float(rows["right"]["p_adjusted"]), rows["right"]["better"]) == (approx(2 / 2**8), "x")
    assert (float(rows["errors"]["p_adjusted"]), rows["errors"]["better"]) == (approx(42 * 2 / 2**8), "")


def test_the_default_is_the_first_scorers_metric_even_if_it_is_named_late(project):
    quiz(project, scorer=["mine.py:grade", "exact"])
    assert project.evaluate()
    assert project.row("quiz", "x")["metric"] == "part0"


def test_changing_the_primary_metric_reorders_the_results_and_costs_no_request(project, provider):
    project.api(provider)
    project.sums(scorer=["number", "f1"])
    assert project.evaluate()
    asked = len(provider.calls)
    project.datasets["sums"]["primary"] = "f1"
    assert project.evaluate()
    assert [row["metric"] for row in project.table()] == ["f1", "accuracy"]
    assert len(provider.calls) == asked == 8


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"primary": "acuracy"}, "datasets.sums.primary: .* Did you mean 'accuracy'"),
        ({"primary": "accuracy_turn1"}, "no metric 'accuracy_turn1'"),
        ({"primary": "pass@3", "repeats": 2}, "no metric 'pass@3'"),
        ({"primary": "pass@2", "repeats": 2, "params": {"temperature": 0}}, "decodes greedily"),
    ],
)
def test_a_metric_that_cannot_come_is_refused_before_any_request(project, provider, keys, said):
    project.api(provider)
    project.sums(**keys)
    with pytest.raises(UserError, match=said):
        project.evaluate()
    assert not provider.calls


def test_a_name_that_a_function_never_gives_is_an_error_and_no_score(project):
    quiz(project, scorer="mine.py:grade", primary="rihgt")
    assert not project.evaluate()
    assert "Did you mean 'right'?" in project.row("quiz", "x")["notes"]


def test_pass_at_1_is_compared_if_it_is_primary(project):
    quiz(project, pass_at=[1], primary="pass@1")
    assert project.evaluate()
    assert project.table("comparisons.csv")[0]["metric"] == "pass@1"


def test_a_group_that_shares_no_metric_averages_the_primary_ones(project):
    quiz(project, "one", scorer=["chrf", "f1"], primary="f1")
    quiz(project, "two", scorer={"name": "mine.py:grade", "lower_is_better": ["errors"]}, primary="right")
    project.config["groups"] = {"both": ["one", "two"]}
    assert project.evaluate()
    assert [float(row["value"]) for row in project.table("subsets.csv") if row["kind"] == "group"] == approx([1, 0.6])
