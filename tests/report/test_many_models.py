"""Comparing all pairs of models resamples each model once, and not once for each pair."""

import random

from evalmake.stats import intervals

SCORER = """
def numbers(response):
    return {"length": len(response)}

def mean(length):
    open("calls.log", "a").write(".")
    return length.mean()
"""


def five_models(project, **keys):
    rng = random.Random(0)
    labels = ["red", "green", "blue"]
    project.dataset("d", [{"question": str(i), "answer": rng.choice(labels)} for i in range(60)], **keys)
    for model in "abcde":
        project.replay("d", rng.choices(labels, k=60), model)


def test_a_corpus_metric_is_resampled_once_for_each_model(project, monkeypatch):
    calls = []
    resampled_sums = intervals.resampled_sums
    monkeypatch.setattr(intervals, "resampled_sums", lambda *arguments: calls.append(1) or resampled_sums(*arguments))
    five_models(project, scorer="classify")
    assert project.evaluate()
    assert len([row for row in project.table("comparisons.csv") if row["metric"] == "macro_f1" and row["ci_low"]]) == 10
    assert len(calls) == 5 + 5  # For its interval, and for all its pairs.


def test_an_aggregate_function_is_resampled_once_for_each_model(project):
    (project.folder / "mine.py").write_text(SCORER)
    five_models(project, scorer={"name": "mine.py:numbers", "aggregate": "mine.py:mean"})
    assert project.evaluate()
    assert [row["test"] for row in project.table("comparisons.csv")] == ["bootstrap"] * 10
    assert len((project.folder / "calls.log").read_text()) < 11 * intervals.RESAMPLES
