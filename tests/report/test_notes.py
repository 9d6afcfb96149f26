"""What the summary says beside a score."""

import pytest


@pytest.mark.parametrize("others", [[], ["exact"]])
def test_rows_left_out_whole_are_counted_and_bounded(project, others):
    (project.folder / "mine.py").write_text("def grade(response):\n    return None if response == '?' else {'ok': 1}\n")
    rows = [{"question": f"Q{i}", "answer": "a", "topic": i // 5} for i in range(10)]
    project.dataset("quiz", rows, scorer=[*others, "mine.py:grade"], subset="{{ topic }}")
    project.replay("quiz", "??aaaaaaaa")
    assert project.evaluate()
    row = project.row("quiz", metric="ok")
    assert (row["value"], row["n"], row["bound_low"], row["bound_high"]) == ("1.0", "8", "0.8", "1.0")
    assert "2 left out by the scorer" in row["notes"]
    subsets = [row for row in project.table("subsets.csv") if (row["metric"], row["kind"]) == ("ok", "subset")]
    assert [(row["bound_low"], row["notes"]) for row in subsets] == [("0.6", "2 left out by the scorer"), ("1.0", "")]
    if others:
        assert project.row("quiz", metric="accuracy")["notes"] == ""


@pytest.mark.parametrize(("scorer", "noted"), [("contains", False), ("number", True)])
def test_the_note_on_inferred_answers_spares_the_scorer_that_looks_for_a_mention(project, scorer, noted):
    project.dataset("quiz", [{"question": "How many?", "answer": 42}], scorer=scorer)
    project.replay("quiz", ["We had 7 boxes, and somebody then counted 42 pens in them."])
    assert project.evaluate()
    assert project.scores("quiz")[0]["inferred"]
    assert ("inferred" in project.row("quiz")["notes"]) == noted
