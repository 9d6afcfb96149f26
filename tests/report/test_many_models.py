"""Comparing all pairs of models resamples each model once, and not once for each pair."""

import random

import numpy as np
from pytest import approx

from evalmake.scoring.scorers.classify import ratio
from evalmake.stats import intervals, paired

SCORER = """
def numbers(response):
    return {"length": len(response)}

def mean(length):
    open("calls.log", "a").write(".")
    return length.mean()
"""


def add_models(project, names, **keys):
    rng = random.Random(0)
    labels = ["red", "green", "blue"]
    project.dataset("d", [{"question": str(i), "answer": rng.choice(labels)} for i in range(60)], **keys)
    for model in names:
        project.replay("d", rng.choices(labels, k=60), model)


def test_a_corpus_metric_is_resampled_once_for_each_model(project, monkeypatch):
    calls = []
    resampled_sums = intervals.resampled_sums
    monkeypatch.setattr(intervals, "resampled_sums", lambda *arguments: calls.append(1) or resampled_sums(*arguments))
    add_models(project, "abcde", scorer="classify")
    assert project.evaluate()
    assert len([row for row in project.table("comparisons.csv") if row["metric"] == "macro_f1" and row["ci_low"]]) == 10
    assert len(calls) == 5 + 5  # For its interval, and for all its pairs.


def test_an_aggregate_function_is_resampled_once_for_each_model(project):
    (project.folder / "mine.py").write_text(SCORER)
    add_models(project, "abc", scorer={"name": "mine.py:numbers", "aggregate": "mine.py:mean"})
    assert project.evaluate()
    assert [row["test"] for row in project.table("comparisons.csv")] == ["bootstrap"] * 3
    assert len((project.folder / "calls.log").read_text()) < 7 * intervals.RESAMPLES  # Once for each pair would be 9.


def test_classes_whose_tables_recur_get_the_same_tests_as_if_each_were_tested_alone(project):
    rng = random.Random(0)
    labels = ["red", "green", "blue"]
    targets = np.array(labels * 10)
    project.dataset("d", [{"question": i, "answer": each} for i, each in enumerate(targets)], scorer="classify")
    answers = {}
    for model in "abcd":
        answers[model] = np.array([each if rng.random() < 0.8 else rng.choice(labels) for each in targets])
        project.replay("d", answers[model], model)
    assert project.evaluate()
    rows = [row for row in project.table("comparisons.csv") if row["metric"].startswith("precision_")]
    assert len(rows) == 6 * 3
    for row in rows:
        label = row["metric"].removeprefix("precision_")
        given = [answers[row[side]] == label for side in ("model_a", "model_b")]
        counted = given[0] | given[1]
        a, b = (1.0 * np.c_[each & (targets == label), each][counted] for each in given)
        alone = paired.of_corpora(a, b, ratio, np.arange(len(a)), weights=np.ones(len(a)))
        shown = [float(row[name]) if row[name] else None for name in ("value_a", "value_b", "ci_low", "p_value")]
        assert shown == approx([alone.a, alone.b, alone.difference.low, alone.p_value])
