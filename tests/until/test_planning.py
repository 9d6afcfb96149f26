"""What `until` refuses before any request, and how many questions `check` and `compare` ask for."""

import pytest

from evalmake.errors import UserError


def test_one_model_under_two_names_is_refused(project, provider, race):
    race(["top", "low"], {"goal": "best"}, count=4)
    project.models["again"] = project.models["top"]
    with pytest.raises(UserError, match="top and again are one model"):
        project.evaluate()
    assert not provider.calls


@pytest.mark.parametrize(
    ("until", "keys", "message"),
    [
        ({}, {}, "give one of"),
        ({"goal": "best", "width": 0.1}, {}, "give one of"),
        ({"goal": "fastest"}, {}, "'fastest' is not known"),
        ({"goal": "best", "margin": 1}, {}, "would settle everything"),
        ({"goal": "best", "margin": -0.1}, {}, "positive number"),
        ({"width": 2}, {}, "would settle everything"),
        ({"baseline": "old"}, {}, "margin is missing"),
        ({"baseline": "results", "margin": 0.1}, {}, "would overwrite"),
        ({"goal": "best"}, {"models": ["top"]}, "needs two models"),
        ({"goal": "best"}, {"scorer": "bleu"}, "bleu is not one"),
        ({"goal": "best"}, {"scorer": "classify", "primary": "macro_f1"}, "Set `primary: accuracy`"),
        ({"goal": "best"}, {"scorer": "own.py:grade"}, r"`scale: \[0, 1\]`"),
        ({"goal": "best", "scale": [0, 100]}, {}, "runs from 0 to 1"),
    ],
)
def test_what_until_cannot_handle_is_refused_before_any_request(project, provider, race, until, keys, message):
    (project.folder / "own.py").write_text("def grade(response):\n    return len(response)\n")
    race(["top", "low"], until, count=4, **keys)
    with pytest.raises(UserError, match=message):
        project.evaluate()
    assert not provider.calls


def test_check_and_compare_say_how_many_questions_it_takes(project, provider, call):
    project.sums(count=400, limit=196)
    project.api(provider)
    assert "sums: 196 questions can detect a difference of 0.1 in accuracy." in call("check", "eval.yaml")
    project.datasets.clear()
    project.models.clear()
    project.dataset("d", [{"question": i, "answer": "yes"} for i in range(100)])
    project.replay("d", ["yes"] * 10 + ["no"] * 90, "a")
    project.replay("d", ["no"] * 85 + ["yes"] * 15, "b")
    assert project.evaluate()
    assert "really differ by 0.05, about 710 more questions" in call("compare", "a", "b")
