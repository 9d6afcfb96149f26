"""The gate's tolerated drop and floor, and the files that `evalmake compare` writes for CI."""

import json
from argparse import ArgumentParser
from contextlib import chdir
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from evalmake.cli import compare as command
from evalmake.errors import UserError

SCORER = """
def grade(response):
    if response == "skip":
        return None
    right = response != "wrong"
    return {"right": right, "errors": 2 * (not right), "short": response != "long", %r: right}
"""
ERRORS = {"name": "mine.py:grade", "lower_is_better": ["errors"]}
FILES = ("--markdown", "out/gate.md", "--json", "out/gate.json", "--junit", "out/gate.xml")


@pytest.fixture
def gate(project, capsys):
    """The exit status of `compare`, and what it said."""

    def gate(*words, sides=("old", "new")):
        with chdir(project.folder):
            status = command.main(ArgumentParser(), [*sides, *words])
        return status, capsys.readouterr().out

    return gate


def evaluate(project, folder, bad=0, reply="wrong", metric="other", **keys):
    """100 questions for each dataset, of which the first `bad` get `reply`. With `reply=None`, their requests fail."""
    (project.folder / "mine.py").write_text(SCORER % metric)
    project.config["results_dir"] = folder
    project.dataset("quiz", [{"id": f"item{i}", "question": f"Q{i}?", "answer": "yes"} for i in range(100)], **keys)
    replies = [{"id": f"item{i}", "response": reply if i < bad else "yes"} for i in range(100)]
    rows = [{"dataset": name, **row} for name in project.datasets for row in replies if row["response"]]
    project.models["m"] = {"replay": project.write("m.jsonl", rows)}
    assert project.evaluate()


def test_a_drop_fails_only_if_it_is_significant_and_beyond_the_tolerated_one(project, gate):
    evaluate(project, "old", 10)
    evaluate(project, "new", 17)
    assert [gate("--tolerate-drop", drop)[0] for drop in ("0", "0.069", "0.07", "quiz=0.1")] == [1, 1, 0, 0]
    assert "worse by 0.07, within the tolerated 0.1" in gate("--tolerate-drop", "0.1")[1]
    evaluate(project, "new", 14)
    assert gate("--tolerate-drop", "0.01")[0] == 0


def test_a_drop_that_passes_only_through_the_correction_is_pointed_out(project, gate):
    evaluate(project, "old")
    project.datasets["twin"] = project.datasets["quiz"]
    evaluate(project, "old")
    evaluate(project, "new", 6)
    status, said = gate("--fail-on-drop")
    assert status == 0
    assert "adjusted p = 0.0625, but 0.031" in said


def test_a_floor_catches_a_score_that_was_already_low(project, gate):
    evaluate(project, "old", 30)
    evaluate(project, "new", 30)
    assert [gate("--floor", floor)[0] for floor in ("0.7", "0.701", "quiz=0.9")] == [0, 1, 1]


def test_where_lower_is_better_a_rise_is_the_drop_and_the_floor_is_a_ceiling(project, gate):
    evaluate(project, "old", 0, scorer=ERRORS, primary="errors")
    evaluate(project, "new", 10, scorer=ERRORS, primary="errors")
    assert [gate("--tolerate-drop", drop)[0] for drop in ("0.19", "0.2")] == [1, 0]
    assert [gate("--tolerate-drop", "1", "--floor", floor)[0] for floor in ("0.19", "0.2")] == [1, 0]
    assert gate("--fail-on-drop", sides=("new", "old"))[0] == 0


def test_only_the_primary_metric_decides_unless_all_are_asked_for(project, gate):
    evaluate(project, "old", scorer=ERRORS)
    evaluate(project, "new", 20, "long", scorer=ERRORS)
    assert gate("--fail-on-drop")[0] == 0
    assert gate("--all-metrics", "--tolerate-drop", "0.5")[0] == 1
    evaluate(project, "new", 20, "long", scorer=ERRORS, primary="short")
    status, said = gate("--fail-on-drop")
    assert status == 1
    assert "the primary metric was right in A" in said


def test_a_primary_metric_that_the_baseline_lacks_cannot_pass(project, gate):
    evaluate(project, "old")
    evaluate(project, "new", scorer=["exact", "f1"], primary="f1")
    assert gate("--fail-on-drop")[0] == 2


def test_lost_scores_count_against_a_tolerated_drop_and_a_floor(project, gate):
    evaluate(project, "old")
    evaluate(project, "new", 8, None, tolerate_failures=0.1)
    assert [gate("--tolerate-drop", drop)[0] for drop in ("0.07", "0.08")] == [2, 0]
    assert [gate("--tolerate-drop", "0.1", "--floor", floor)[0] for floor in ("0.93", "0.92")] == [2, 0]


def test_lost_scores_leave_a_floor_undecided_if_the_metric_has_no_worst_value(project, gate):
    evaluate(project, "new", 1, "skip", scorer=ERRORS, primary="errors")
    assert gate("--floor", "5", sides=("new", "new"))[0] == 2


def test_a_floor_holds_for_a_dataset_that_is_new(project, gate):
    evaluate(project, "old")
    project.datasets["added"] = project.datasets["quiz"] | {"target": "no"}
    evaluate(project, "new")
    assert [gate(*words)[0] for words in (["--fail-on-drop"], ["--floor", "0.5"])] == [0, 1]


def test_numbers_that_do_not_fit_the_metric_are_refused(project, gate):
    evaluate(project, "old")
    project.datasets["text"] = project.datasets["quiz"] | {"scorer": "chrf"}
    evaluate(project, "new")
    for words, said in {
        "--tolerate-drop quiz=2": "could never fail on quiz, where accuracy runs from 0 to 1",
        "--floor quiz=0": "could never fail",
        "--floor 0.8": "one number cannot serve",
        "--floor quizz=0.8": "Did you mean 'quiz'",
        "--floor quiz=nan": "not a number",
        "--floor quiz=80%": "not a number",
        "--tolerate-drop quiz=-0.1": "positive number",
        "--floor quiz=0.1 --floor quiz=0.2": "twice",
    }.items():
        with pytest.raises(UserError, match=said):
            gate(*words.split())
    assert gate("--floor", "0.8", "--floor", "text=80")[0] == 0


def written(project):
    folder = project.folder / "out"
    markdown = (folder / "gate.md").read_text("utf-8")
    return markdown, json.loads((folder / "gate.json").read_bytes()), ElementTree.parse(folder / "gate.xml").getroot()


def test_each_file_agrees_with_the_exit_status_and_holds_no_item(project, gate):
    evaluate(project, "old", scorer=ERRORS, private=True)
    cases = [("yes", "passed", 0, []), ("wrong", "failed", 1, ["failure"]), ("skip", "undecided", 2, ["error"])]
    for reply, word, status, tags in cases:
        evaluate(project, "new", 20, reply, scorer=ERRORS, private=True)
        assert gate("--fail-on-drop", "--items", *FILES)[0] == status
        markdown, document, junit = written(project)
        assert markdown.startswith(f"### evalmake: {word}\n")
        assert document["status"] == word
        assert [each.tag for each in junit.iter() if each.tag in ("failure", "error")] == tags
        assert int(junit.get("failures")) + int(junit.get("errors")) == len(tags)
        assert not any("item1" in file.read_text("utf-8") for file in (project.folder / "out").iterdir())


def test_an_error_replaces_files_that_said_passed(project, gate):
    evaluate(project, "new")
    assert gate("--fail-on-drop", *FILES, sides=("new", "new"))[0] == 0
    with pytest.raises(UserError):
        gate("--fail-on-drop", *FILES, sides=("./lost", "new"))
    markdown, document, junit = written(project)
    assert ("undecided" in markdown, document["status"], junit.get("errors")) == (True, "undecided", "1")


def test_a_users_text_stays_text_in_each_file(project, gate):
    name = '`` a|b \\| <img src=x> [c](d) @team #1 **é** "&" ]]> `'
    evaluate(project, "old", scorer=ERRORS, metric=f"{name}\n\x1b", primary=f"{name}\n\x1b")
    evaluate(project, "new", 20, scorer=ERRORS, metric=f"{name}\n\x1b", primary=f"{name}\n\x1b")
    assert "\x1b" not in gate("--fail-on-drop", *FILES)[1]
    markdown, document, junit = written(project)
    spans = [span for block in MarkdownIt().enable("table").parse(markdown) for span in block.children or []]
    assert name in [span.content for span in spans if span.type == "code_inline"]
    assert not any("team" in span.content for span in spans if span.type != "code_inline")
    assert document["checks"][0]["metric"] == f"{name}\n\x1b"
    assert name in junit.find(".//failure").get("message")
