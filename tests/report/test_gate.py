"""`evalmake compare --fail-on-drop` pairs questions by their data, and passes only what it has compared in full."""

import csv
import json
import re
from argparse import ArgumentParser
from contextlib import chdir

import numpy as np
import pytest
from project import read_lines
from pytest import approx

from evalmake.cli import compare as command
from evalmake.report.gate import Side, compare
from evalmake.stats import paired


@pytest.fixture
def gate(project, capsys):
    """The exit status of the gate from `old` to `new`, and what it said."""

    def gate():
        with chdir(project.folder):
            status = command.main(ArgumentParser(), ["old", "new", "--fail-on-drop"])
        return status, capsys.readouterr().out

    return gate


def questions(count, **columns):
    return [{"question": f"Question {i}?", "answer": i, **columns} for i in range(count)]


def evaluate(project, folder, rows, right=lambda row: True, **keys):
    project.config["results_dir"] = folder
    project.dataset("quiz", rows, **keys)
    replies = [str(row["answer"]) if right(row) else "-1" for row in rows]
    project.replay("quiz", [{"id": row.get("id", i), "response": replies[i]} for i, row in enumerate(rows)])
    assert project.evaluate()


def comparison(project):
    [found], _ = compare(Side(project.folder / "old", "m"), Side(project.folder / "new", "m"))
    return found


def as_released(folder):
    """Take out what the released version did not record."""
    scores = folder / "scores/m/quiz.jsonl"
    rows = [{k: v for k, v in row.items() if k not in ("hashes", "subset_size")} for row in read_lines(scores)]
    scores.write_text("".join(json.dumps(row) + "\n" for row in rows))
    summary = json.loads((folder / "summary.json").read_text())
    del summary["entries"][0]["provenance"]["scorer_hashes"]
    del summary["entries"][0]["provenance"]["scorers"][0]["each_turn"]
    (folder / "summary.json").write_text(json.dumps(summary))


def test_a_new_prompt_that_breaks_most_rows_fails_though_a_row_was_appended(project, gate):
    evaluate(project, "old", questions(60))
    prompt = "{{ question }}{% if answer >= 20 %} Be brief.{% endif %}"
    evaluate(project, "new", questions(61), lambda row: row["answer"] < 20, prompt=prompt)
    assert (gate()[0], comparison(project).n) == (1, 60)


def test_a_row_inserted_at_the_top_does_not_hide_a_drop(project, gate):
    rows = questions(200)
    evaluate(project, "old", rows, lambda row: row["answer"] % 4)
    evaluate(project, "new", [{"question": "New?", "answer": 7}, *rows], lambda row: False)
    assert (gate()[0], comparison(project).n, comparison(project).difference) == (1, 200, -0.75)


EDITS = {
    "a column added and asked": (lambda i, row: row | {"hint": i}, {"prompt": "{{ hint }}: {{ question }}"}),
    "a column dropped": (
        lambda i, row: {key: row[key] for key in ("question", "answer")},
        {"prompt": "Q: {{ question }}"},
    ),
    "an unread column edited": (lambda i, row: row | {"date": "today"}, {"prompt": "Q: {{ question }}"}),
    "new ids": (lambda i, row: row | {"id": f"q{i}"}, {"prompt": "Q: {{ question }}"}),
    "a column renamed": (lambda i, row: {"text": row["question"], "answer": row["answer"]}, {"prompt": "{{ text }}"}),
}


@pytest.mark.parametrize("edit", EDITS)
def test_questions_are_recognized_after_an_edit_of_the_columns_and_in_another_order(project, edit):
    rows, (change, keys) = questions(20, date="yesterday"), EDITS[edit]
    evaluate(project, "old", rows)
    changed = [change(i, row) for i, row in enumerate(rows[::-1])]
    evaluate(project, "new", changed, lambda row: row["answer"] > 2, **keys)
    assert (comparison(project).n, comparison(project).only_a) == (20, [0, 1, 2])


def test_questions_are_recognized_in_a_file_of_another_format(project):
    evaluate(project, "old", questions(10))
    with (project.folder / "quiz.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("Answer", "Question"), *((i, f"Question {i}?") for i in range(10))])
    evaluate(project, "new", questions(10), path="quiz.csv", prompt="Q: {{ question }}")
    assert comparison(project).n == 10


def test_equal_rows_are_paired_one_to_one(project):
    evaluate(project, "old", questions(2) * 5)
    evaluate(project, "new", questions(2)[::-1] * 4, lambda row: row["answer"])
    assert (comparison(project).n, comparison(project).only_a) == (8, [0, 2, 4, 6])


@pytest.mark.parametrize("released", [False, True])
def test_choices_shuffled_another_way_are_the_same_questions(project, gate, released):
    rows = questions(20, options=list("wxyz"), key="w")
    keys = {"choices": "options", "target": "{{ key }}", "choice_order": "shuffle"}
    evaluate(project, "old", rows, **keys)
    evaluate(project, "new", rows, **keys, seed=1)
    if released:
        as_released(project.folder / "old")
    assert (gate()[0], comparison(project).n) == (0, 20)


@pytest.mark.parametrize(("edited", "status"), [(2, 0), (15, 2)])
@pytest.mark.parametrize("column", ["answer", "question"])
def test_edited_rows_are_left_out_and_the_gate_passes_only_if_they_are_few(project, gate, column, edited, status):
    rows = questions(40)
    evaluate(project, "old", rows)
    evaluate(project, "new", [row | {column: 99} for row in rows[:edited]] + rows[edited:])
    assert (gate()[0], comparison(project).n) == (status, 40 - edited)
    assert ("only 25 questions could be paired" in gate()[1]) == bool(status)


@pytest.mark.parametrize(("old", "new", "status"), [(None, 5, 2), (5, None, 2), (30, None, 0), (10, 10, 0)])
def test_a_gate_never_passes_on_a_small_part_of_either_side(project, gate, old, new, status):
    evaluate(project, "old", questions(40), limit=old)
    evaluate(project, "new", questions(40), limit=new)
    assert gate()[0] == status


def test_rows_that_a_scorer_leaves_out_cannot_hide_a_drop(project, gate):
    (project.folder / "mine.py").write_text(
        "def grade(response):\n    return {'accuracy': None if response == '-1' else True}\n"
    )
    evaluate(project, "old", questions(20), scorer="mine.py:grade")
    evaluate(project, "new", questions(20), lambda row: row["answer"] < 5, scorer="mine.py:grade")
    assert gate()[0] == 2


def test_a_baseline_from_the_released_version_still_serves_or_fails_closed(project, gate):
    rows = questions(30)
    evaluate(project, "old", rows)
    as_released(project.folder / "old")
    evaluate(project, "new", rows, prompt="Q: {{ question }}")
    assert gate()[0] == 0
    evaluate(project, "new", rows[::-1], lambda row: False)
    assert (gate()[0], comparison(project).n) == (1, 30)
    evaluate(project, "new", questions(31), prompt="{{ question }}{% if answer > 9 %}!{% endif %}")
    assert (gate()[0], comparison(project).n) == (2, 10)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("number", {"name": "number", "tolerance": 0.5}, "`number` has another `tolerance`"),
        ("exact", "contains", "exact against contains"),
        (["exact", "f1"], "exact", "exact and f1 against exact"),
    ],
)
def test_other_scorers_or_options_give_no_verdict(project, gate, old, new, said):
    evaluate(project, "old", questions(20), lambda row: False, scorer=old)
    evaluate(project, "new", questions(20), scorer=new)
    status, text = gate()
    assert (status, "B is better" in text) == (2, False)
    assert f"the scorers differ ({said})" in text


def test_a_scorer_added_at_the_end_leaves_the_others_comparable(project, gate):
    evaluate(project, "old", questions(5))
    evaluate(project, "new", questions(5), scorer=["exact", "f1"])
    assert gate()[0] == 0


def test_a_users_scorer_may_move_but_neither_it_nor_its_files_may_change(project, gate):
    source = "def grade(response):\n    return response != open(__file__.replace('mine.py', 'bad.txt')).read()\n"
    for checkout in ("a", "b"):
        (project.folder / checkout).mkdir()
        (project.folder / checkout / "mine.py").write_text(source)
        (project.folder / checkout / "bad.txt").write_text("-1")
    evaluate(project, "old", questions(5), scorer="a/mine.py:grade")
    evaluate(project, "new", questions(5), scorer={"name": "b/mine.py:grade", "timeout": 60})
    assert gate()[0] == 0
    for file, text, said in [("bad.txt", "-2", "another bad.txt"), ("mine.py", source.replace("!=", "=="), "the code")]:
        (project.folder / "b" / file).write_text(text)
        evaluate(project, "new", questions(5), scorer="b/mine.py:grade")
        assert gate()[0] == 2
        assert said in gate()[1]


@pytest.mark.parametrize("released", [False, True])
def test_a_comparison_under_a_limit_is_weighted_as_the_scores_are(project, released):
    rows = [row | {"topic": "big" if i < 180 else i // 2} for i, row in enumerate(questions(200))]
    keys = {"subset": "{{ topic }}", "limit": 20}
    evaluate(project, "old", rows, lambda row: row["topic"] == "big", **keys)
    evaluate(project, "new", rows, lambda row: row["topic"] != "big", **keys)
    if released:
        as_released(project.folder / "old")
    found = comparison(project)
    assert (found.value_a, found.value_b, found.difference, found.better) == approx((0.9, 0.1, -0.8, "a"))


def test_weighted_comparisons_cover_the_true_difference_and_rarely_find_a_false_one():
    rng, weights = np.random.default_rng(0), np.r_[np.full(25, 36.0), np.full(25, 4.0)]
    losses = np.r_[np.full(25, 0.05), np.full(25, 0.5)]

    def verdict(a, b):
        return paired.of_means(1.0 * a, 1.0 * b, np.arange(50), weights=weights)

    intervals = [verdict(np.ones(50), rng.random(50) > losses).difference for _ in range(300)]
    assert np.mean([each.low <= -0.095 <= each.high for each in intervals]) >= 0.93
    assert np.mean([verdict(*rng.random((2, 50)) > losses).p_value < 0.05 for _ in range(300)]) < 0.07


LEAVES_OUT = "def grade(response):\n    return None if response == '-1' else {}\n"


@pytest.mark.parametrize(
    ("result", "options"),
    [
        ("True", {}),
        ("{'accuracy': True}", {}),
        ("5", {}),
        ("{'errors': 0}", {"lower_is_better": ["errors"]}),
        ("{'errors': 7}", {"lower_is_better": ["errors"]}),
    ],
)
def test_the_gate_fails_closed_if_lost_scores_could_hide_a_drop(project, gate, result, options):
    (project.folder / "mine.py").write_text(LEAVES_OUT.format(result))
    scorer = {"name": "mine.py:grade", **options}
    evaluate(project, "old", questions(100), scorer=scorer)
    evaluate(project, "new", questions(100), lambda row: row["answer"] >= 9, scorer=scorer)
    status, said = gate()
    assert status == 2
    assert "on 9 questions, which could hide a drop" in said


@pytest.mark.parametrize(("lost_in_old", "lost_in_new"), [(0, 2), (9, 9), (9, 0)])
def test_the_gate_passes_if_lost_scores_are_few_or_were_lost_before(project, gate, lost_in_old, lost_in_new):
    (project.folder / "mine.py").write_text(LEAVES_OUT.format(True))
    evaluate(project, "old", questions(100), lambda row: row["answer"] >= lost_in_old, scorer="mine.py:grade")
    evaluate(project, "new", questions(100), lambda row: row["answer"] >= lost_in_new, scorer="mine.py:grade")
    status, said = gate()
    assert status == 0
    assert bool(re.search(r"new\S* lacks scores that \S*old\S* has, on 2 of 100", said)) == (lost_in_new == 2)


def test_tolerated_failures_cannot_hide_a_drop(project, gate):
    evaluate(project, "old", questions(100))
    project.config["results_dir"] = "new"
    project.datasets["quiz"]["tolerate_failures"] = 0.1
    project.replay("quiz", [{"id": i, "response": str(i)} for i in range(100) if i % 13])
    assert project.evaluate()
    assert gate()[0] == 2


def test_lost_repeats_cannot_hide_a_drop_though_every_question_keeps_a_score(project, gate):
    (project.folder / "mine.py").write_text(LEAVES_OUT.format(True))
    project.dataset("quiz", questions(10), scorer="mine.py:grade", repeats=2)
    for folder, responses in [("old", ["1", "1"]), ("new", ["1", "-1"])]:
        project.config["results_dir"] = folder
        project.replay("quiz", [{"id": i, "repeat": r, "response": responses[r]} for i in range(10) for r in (0, 1)])
        assert project.evaluate()
    status, said = gate()
    assert status == 2
    assert "on 10 questions, which could hide a drop" in said
