"""A judge that is checked against the user's own labels."""

import random
import re
import shutil
from argparse import ArgumentParser
from statistics import fmean

import pytest
import yaml
from project import ROOT, read_lines
from scoring.judge_simulation import CASES, coverage, simulate

from evalmake.cli import compare
from evalmake.errors import UserError


@pytest.fixture
def judge(project, providers):
    """Its verdict is the last word of the response."""
    server = providers()
    server.script = lambda call: "Verdict: [[{}]]".format(
        re.search(r"(\S+)\n</response-", call.body["messages"][0]["content"])[1]
    )
    project.config["judges"] = {"j": {"base_url": server.url, "model": "j", "retries": 0}}
    return server


def labelled(project, verdicts, labels, /, **keys):
    rows = [{"question": f"q{i}", "answer": "a", "human": label} for i, label in enumerate(labels)]
    project.replay("d", [f"Reply {i}: {verdict}" for i, verdict in enumerate(verdicts)])
    return project.dataset("d", rows, scorer={"name": "judge", "labels": "human", **keys})


def values(project, model="m"):
    return {row["metric"]: float(row["value"]) for row in project.table() if row["model"] == model}


def cohens_kappa(one, other, distance):
    observed = fmean(map(distance, one, other))
    return 1 - observed / fmean(distance(a, b) for a in one for b in other)


def test_labels_give_agreement_kappa_a_corrected_score_and_the_disagreements(project, judge):
    verdicts = ["correct"] * 6 + ["incorrect"] * 4 + ["correct"] * 10
    labels = ["Yes", True, "1.0", " PASS ", "no", 0, "fail", False, "Incorrect", "y", *[None, "", "n/a", "-", " "] * 2]
    labelled(project, verdicts, labels)
    assert project.evaluate()
    expected = {"accuracy": 0.8, "accuracy_corrected": 0.7, "accuracy_agreement": 0.7, "accuracy_kappa": 0.4}
    assert values(project) == pytest.approx(expected)
    for row in project.table():
        assert float(row["ci_low"]) < float(row["value"]) < float(row["ci_high"])
    assert [
        (row["id"], row["label"], row["verdict"], row["response"]) for row in project.table("disagreements.csv")
    ] == [
        ("4", "incorrect", "correct", "Reply 4: correct"),
        ("5", "incorrect", "correct", "Reply 5: correct"),
        ("9", "correct", "incorrect", "Reply 9: incorrect"),
    ]
    del project.datasets["d"]["scorer"]["labels"]
    assert project.evaluate()
    assert not (project.results / "disagreements.csv").exists()
    assert judge.paid == 20


def test_ratings_get_a_kappa_with_quadratic_weights(project, judge):
    rng = random.Random(0)
    ratings = [rng.randint(1, 5) for _ in range(20)]
    verdicts = [min(5, rating + rng.choice([0, 1, 2])) for rating in ratings]
    labelled(
        project, verdicts, [rng.choice(["{}", "{}.0", "{}/5"]).format(r) for r in ratings], mode="rating", scale=[1, 5]
    )
    assert project.evaluate()
    found = values(project)
    assert found["rating_corrected"] == pytest.approx(fmean(ratings))
    assert found["rating_agreement"] == pytest.approx(fmean(a == b for a, b in zip(ratings, verdicts, strict=True)))
    assert found["rating_kappa"] == pytest.approx(cohens_kappa(ratings, verdicts, lambda a, b: (a - b) ** 2))


def test_named_verdicts_agree_only_if_they_are_the_same(project, judge):
    rng = random.Random(0)
    words = ["good", "fair", "poor"]
    labels, verdicts = rng.choices(words, k=20), rng.choices(words, k=20)
    labelled(project, verdicts, map(str.title, labels), mode="verdict", verdicts=words, rubric="r")
    assert project.evaluate()
    assert values(project)["good_corrected"] == pytest.approx(labels.count("good") / 20)
    assert values(project)["good_kappa"] == pytest.approx(cohens_kappa(labels, verdicts, lambda a, b: a != b))


def test_full_agreement_on_one_verdict_gives_no_kappa_and_no_certainty(project, judge):
    labelled(project, ["correct"] * 20, ["yes"] * 5 + [None] * 15)
    assert project.evaluate()
    assert "accuracy_kappa" not in values(project)
    assert float(project.row("d", metric="accuracy_corrected")["ci_low"]) < 0.6


def test_a_macro_average_is_corrected_as_one(project, judge):
    task = labelled(project, ["correct"] * 10, ["no"] * 2 + ["yes"] * 8)
    task |= {"subset": "{{ question < 'q2' }}", "average": "macro"}
    assert project.evaluate()
    assert values(project)["accuracy_corrected"] == pytest.approx(0.5)


def test_each_model_is_checked_only_against_its_own_labels(project, judge):
    task = labelled(project, ["correct"] * 4, ["no", "no", "yes", "yes"])
    project.replay("d", ["correct"] * 4, name="other")
    with pytest.raises(UserError, match="belongs to one model's reply"):
        project.evaluate()
    task["scorer"]["labels"] = {"m": "human"}
    assert project.evaluate()
    assert values(project)["accuracy_corrected"] == 0.5
    assert values(project, "other") == {"accuracy": 1}
    assert [row["metric"] for row in project.table("comparisons.csv")] == ["accuracy"]


def test_labels_in_replays_follow_each_reply_and_repeat(project, judge):
    labelled(project, [], [None] * 3, labels="metadata.human")
    project.datasets["d"]["repeats"] = 2
    for name, label in {"m": "no", "other": "yes", "third": None}.items():
        rows = [{"id": i, "repeat": 0, "response": "correct", "human": label} for i in range(3)]
        rows += [{"id": i, "repeat": 1, "response": "incorrect"} for i in range(3)]
        project.replay("d", rows, name=name)
    assert project.evaluate()
    assert (values(project)["accuracy_agreement"], values(project, "other")["accuracy_agreement"]) == (0, 1)
    assert "not checked against labels" in project.row("d", "third")["notes"]


def test_labels_are_not_used_after_the_replies_have_changed(project, judge):
    labelled(project, ["correct"] * 4, ["no", "no", "yes", "yes"])
    assert project.evaluate()
    original = project.models.pop("m")
    project.replay("d", ["A new reply: correct"] * 4, name="new")
    rows = read_lines(project.folder / "d.jsonl")
    for more_columns in ({}, {"comment": "added"}):
        project.write("d.jsonl", [row | more_columns for row in rows])
        assert project.evaluate()
        assert values(project, "new") == {"accuracy": 1}
        assert "4 of the replies labelled in 'human' have changed" in project.row("d", "new")["notes"]
    project.config["models"] = {"m": original}
    assert project.evaluate()
    assert values(project)["accuracy_corrected"] == 0.5


def test_labels_stay_in_use_when_rows_move_and_more_are_labelled(project, provider, judge):
    rows = [{"question": f"q{i}", "answer": "a", "human": "no" if i < 3 else None} for i in range(5)]
    project.dataset("d", rows, scorer={"name": "judge", "labels": "human"})
    project.api(provider)
    provider.script = lambda call: f"{call.body['messages'][-1]['content']} correct"
    assert project.evaluate()
    project.write("d.jsonl", [rows[4], *rows[:3], rows[3] | {"human": "yes"}])
    assert project.evaluate()
    assert values(project)["accuracy_agreement"] == 0.25


def test_a_variant_is_checked_only_against_its_own_labels(project, judge):
    task = labelled(project, ["correct"] * 4, ["no", "no", "yes", "yes"])
    del task["prompt"]
    task["prompts"] = {"a": "A {{ question }}", "b": "B {{ question }}"}
    project.replay("d", [{"id": i, "variant": name, "response": "correct"} for i in range(4) for name in "ab"])
    with pytest.raises(UserError, match="'m' has variants"):
        project.evaluate()
    task["scorer"]["labels"] = {"m/b": "human"}
    assert project.evaluate()
    assert [row["variant"] for row in project.table() if row["metric"] == "accuracy_corrected"] == ["b"]


def test_adding_labels_does_not_stop_a_comparison_with_older_results(project, judge):
    task = labelled(project, ["correct"] * 4, ["no", "no", "yes", "yes"], labels={})
    assert project.evaluate()
    old = shutil.copytree(project.results, project.folder / "old")
    task["scorer"]["labels"] = "human"
    assert project.evaluate()
    for a, b in (old, project.results), (project.results, old):
        assert compare.main(ArgumentParser(), [str(a), str(b), "--all-metrics"]) == 0


@pytest.mark.parametrize(
    ("label", "keys", "task_keys", "message"),
    [
        ("maybe", {}, {}, "'maybe' is not a label"),
        (4, {}, {}, "'4' is not a label"),
        (0, {"mode": "rating"}, {}, "'0' is not a rating"),
        ("4/5", {"mode": "rating"}, {}, "'4/5' is not a rating"),
        ("yes", {"labels": "humna"}, {}, "no column 'humna'"),
        ("yes", {"labels": "{{ human == 'yes' }}"}, {}, "template cannot be used"),
        ("yes", {"labels": {"n": "human"}}, {}, "'n' does not run this dataset"),
        ("yes", {"labels": {"m": "human", "n": "Human"}}, {}, "a column of its own"),
        ("yes", {"each_turn": True}, {}, "one verdict on one reply"),
        ("yes", {}, {"repeats": 2}, "cannot say which reply"),
    ],
)
def test_a_mistake_in_labels_is_found_before_anything_is_spent(project, judge, label, keys, task_keys, message):
    labelled(project, ["correct"], [label], **keys).update(task_keys)
    with pytest.raises(UserError, match=message):
        project.evaluate()
    assert judge.paid == 0


@pytest.mark.parametrize(
    "name", ["Passes half of the wrong replies, 10 labels", "Rates too high, from 1 to 5, 20 labels"]
)
def test_the_corrected_interval_holds_the_truth_where_the_judges_own_does_not(tmp_path, name):
    case = CASES[name]._replace(rows=80)
    results = simulate(tmp_path, case, 40)
    assert coverage([metrics[0] for metrics in results], case.true_score) < 0.2
    assert coverage([metrics[1] for metrics in results], case.true_score) >= 0.93
    judge_bias, corrected_bias = (fmean(each[place].value for each in results) - case.true_score for place in (0, 1))
    assert abs(corrected_bias) < judge_bias / 4


def test_the_rag_example_finds_its_judge_too_lenient(project):
    shutil.copytree(ROOT / "examples/rag", project.folder, dirs_exist_ok=True)
    text = (project.folder / "eval.yaml").read_text()
    assert len(text.splitlines()) < 25
    project.config = yaml.safe_load(text)
    assert project.evaluate()
    found = values(project, "rag")
    assert (found["faithfulness"], found["has_fact"], found["guesses"]) == (21 / 24, 18 / 24, 3 / 24)
    assert found["faithfulness_corrected"] < found["faithfulness"]
    assert any("Sundays" in row["response"] for row in project.table("disagreements.csv"))


def test_labels_of_faithfulness_are_not_used_after_the_contexts_have_changed(project, judge):
    rows = [{"question": f"q{i}", "answer": "a", "human": "yes"} for i in range(4)]
    project.dataset("d", rows, scorer={"name": "judge", "mode": "faithfulness", "labels": "human"})
    for passage in ("old", "new"):
        project.replay("d", [{"id": i, "response": "It is supported", "contexts": [passage]} for i in range(4)])
        assert project.evaluate()
        assert ("have changed since" in project.row("d")["notes"]) == (passage == "new")
