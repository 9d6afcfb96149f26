"""`until` against a stored baseline, and the gate after it."""

import random
import shutil

import pytest
from skilled_models import decision

from evalmake.errors import UserError
from evalmake.report.gate import Side, compare


def test_the_gate_passes_a_harmless_change_early_and_fails_a_harmful_one(project, provider, race, call):
    dataset = race(["top"], {"baseline": "baseline", "margin": 0.05}, count=400)
    with pytest.raises(UserError, match="baseline holds no results"):
        project.evaluate()
    project.config["stop_early"] = False
    assert project.evaluate()
    del project.config["stop_early"]
    project.results.rename(project.folder / "baseline")

    dataset["prompt"] = "Please. {{ question }}"
    assert project.evaluate()
    assert provider.paid < 400 + 200
    assert decision(project).startswith("top has not dropped from the baseline by more than 0.05")
    assert "Gate: passed" in call("compare", "baseline", "results", "--fail-on-drop")
    call("compare", "baseline", "results", "--floor", "0.5")
    assert "within its interval" in call("compare", "baseline", "results", "--floor", "0.88", code=2)
    stricter = call("compare", "baseline", "results", "--tolerate-drop", "0.01", code=2)
    assert "leave a drop of up to" in stricter

    dataset["prompt"] = "Guess. {{ question }}"
    assert project.evaluate()
    assert decision(project).startswith("top is worse than the baseline by more than 0.05")
    assert "Gate: failed" in call("compare", "baseline", "results", "--tolerate-drop", "0.05", code=1)

    shutil.rmtree(project.folder / "baseline")
    project.results.rename(project.folder / "baseline")
    with pytest.raises(UserError, match="stopped early"):
        project.evaluate()


@pytest.mark.parametrize("change", [{"scorer": "contains"}, {"average": "macro"}, {"target": "{{ other }}"}])
def test_a_baseline_that_measured_something_else_settles_nothing(project, change):
    rows = [{"question": i, "answer": "yes", "other": "yes" if i % 2 else "no", "part": i % 3} for i in range(200)]
    dataset = project.dataset("d", rows, subset="{{ part }}")
    project.replay("d", ["yes"] * 200)
    assert project.evaluate()
    project.results.rename(project.folder / "baseline")
    dataset |= {"until": {"baseline": "baseline", "margin": 0.2}, **change}
    assert project.evaluate()
    assert decision(project).startswith("m was asked all 200 questions")


def replayed_baseline(project):
    """Makes a baseline in which every second reply is right. Returns its rows."""
    rows = [{"question": i, "answer": "yes"} for i in range(200)]
    project.dataset("d", rows)
    project.replay("d", ["yes", "no"] * 100)
    assert project.evaluate()
    project.results.rename(project.folder / "baseline")
    return rows


def test_a_baseline_still_serves_after_a_column_is_added_and_the_rows_have_moved(project):
    rows = replayed_baseline(project)
    project.dataset("d", [row | {"added": 1} for row in rows[::-1]], until={"baseline": "baseline", "margin": 0.1})
    project.replay("d", ["no", "yes"] * 100)
    assert project.evaluate()
    assert decision(project).startswith("m has not dropped from the baseline")
    [found], skipped = compare(Side(project.folder / "baseline", "m"), Side(project.results, "m"))
    assert (found.only_a, found.only_b, skipped) == ([], [], {})
    assert found.n == int(project.row("d")["n"]) < 100


def test_a_run_does_not_stop_while_the_gate_would_find_too_few_of_its_questions_paired(project):
    rows = replayed_baseline(project)
    for seed in range(6):
        edited = random.Random(seed).sample(range(200), 19)
        new_rows = [row | {"question": f"edited {i}"} if i in edited else row for i, row in enumerate(rows)]
        project.dataset("d", new_rows, until={"baseline": "baseline", "margin": 0.1})
        assert project.evaluate()
        _, skipped = compare(Side(project.folder / "baseline", "m"), Side(project.results, "m"))
        assert skipped == {}
