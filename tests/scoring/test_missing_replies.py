"""A score depends on one sample and its scorer, and a reply that is missing is never credited."""

import pytest
from provider import completion, error

ROWS = [{"question": f"Question number {i}", "answer": "5"} for i in range(4)]
MISSING = {
    "too_long": lambda call: error(400, code="context_length_exceeded"),
    "refused": lambda call: completion("No.", "content_filter"),
    "truncated": lambda call: completion("<think>The answer is 5", "length"),
}


@pytest.mark.parametrize("outcome", MISSING)
def test_no_scorer_credits_a_sample_that_has_no_reply(project, provider, outcome):
    (project.folder / "mine.py").write_text(
        "def brief(response, row):\n    return len(response) < len(row['question'])\n"
        "def sizes(response):\n    return {'spare': 10 - len(response), 'words': len(response.split())}"
    )
    project.dataset("d", ROWS, scorer=["mine.py:brief", {"name": "mine.py:sizes", "lower_is_better": ["words"]}])
    project.api(provider)
    provider.script = lambda call: "Five it is" if "0" in call.prompt else MISSING[outcome](call)
    assert project.evaluate()
    assert [row["outcome"] for row in project.scores("d")] == ["ok", outcome, outcome, outcome]
    assert [project.value("d", metric=name) for name in ("accuracy", "spare", "words")] == [0.25, 0, 3]


def test_a_functions_value_stands_for_an_empty_reply_that_ended_by_itself(project, provider):
    (project.folder / "mine.py").write_text("def abstains(response):\n    return {'abstained': response.strip() == ''}")
    project.dataset("d", ROWS, scorer=["mine.py:abstains", "exact", "contains", "number", "f1"])
    project.api(provider)
    provider.script = lambda call: "5" if "0" in call.prompt else completion("")
    assert project.evaluate()
    values = {row["metric"]: float(row["value"]) for row in project.table()}
    assert values.pop("abstained") == 0.75
    assert list(values.values()) == [0.25] * 4


def test_a_score_does_not_change_when_another_row_is_added(project, provider):
    project.api(provider)
    provider.script = lambda call: "Hm.</think>5" if "last" in call.prompt else completion("Answer: 5\nAnd", "length")
    scores = []
    for rows in (ROWS, [*ROWS, {"question": "The last", "answer": "5"}]):
        project.dataset("d", rows, scorer="number")
        assert project.evaluate()
        scores.append([row["scores"] for row in project.scores("d")[:4]])
    assert scores == [[{"accuracy": 1}] * 4] * 2


@pytest.mark.parametrize("let_through", ["a", None])
def test_a_filtered_turn_is_wrong_and_the_next_turn_keeps_its_score(project, provider, let_through):
    rows = [{"question": "First", "next": ["Second"], "answer": ["a", "b"]}]
    project.dataset("d", rows, turns="next", scorer={"name": "exact", "each_turn": True})
    project.api(provider)
    provider.script = lambda call: completion(let_through, "content_filter") if call.prompt == "First" else "b"
    assert project.evaluate()
    assert project.scores("d")[0]["scores"] == {"accuracy": 0.5, "accuracy_turn1": 0, "accuracy_turn2": 1}


def test_a_metric_that_some_rows_lack_is_an_error_that_names_it(project):
    (project.folder / "mine.py").write_text(
        "def grade(response):\n    return {'valid': True, 'accuracy': 1} if response == '5' else {'valid': False}"
    )
    project.dataset("d", ROWS, scorer="mine.py:grade")
    project.replay("d", ["x", "y", "z", "5"])
    assert not project.evaluate()
    assert "'accuracy' for id 3 but not for id 0" in project.row("d")["notes"]


def test_a_replay_needs_a_reply_for_each_rotation(project):
    rows = [{"question": "Which?", "options": ["yes", "no"], "answer": "yes"}]
    project.dataset("d", rows, choices="options", choice_order="rotate")
    project.replay("d", ["A"])
    assert not project.evaluate()
    assert "give a reply for each `rotation`" in project.row("d")["notes"]
    project.replay("d", ["A", {"id": 0, "rotation": 1, "response": "B"}])
    assert project.evaluate()
    assert project.value("d") == 1


@pytest.mark.parametrize("path", ["predictions/m/sums_0.jsonl", "scores/m/sums.jsonl"])
def test_a_file_that_was_changed_to_the_same_size_is_made_again_from_the_store(project, provider, path):
    project.sums()
    project.api(provider)
    project.evaluate()
    file = project.results / path
    whole = file.read_text()
    file.write_text(whole.replace("1002", "9002"))
    assert project.evaluate()
    assert (file.read_text(), project.value(), provider.paid) == (whole, 0.75, 8)


def test_a_samples_file_that_was_cut_is_made_again(project, provider):
    dataset = project.sums()
    project.api(provider)
    project.evaluate()
    samples = project.results / ".work/samples/sums.jsonl"
    samples.write_text("".join(samples.read_text().splitlines(keepends=True)[:4]))
    dataset["scorer"] = "math"
    assert project.evaluate()
    assert (project.row()["n"], project.value(), provider.paid) == ("8", 0.75, 8)


def test_a_question_scores_as_its_worst_rotation_when_lower_is_better_too(project):
    (project.folder / "mine.py").write_text("def error(response, target):\n    return float(response != target)")
    scorers = ["choice", {"name": "mine.py:error", "lower_is_better": ["error"]}]
    rows = [{"question": "Which?", "options": ["yes", "no"], "answer": "yes"}]
    project.dataset("d", rows, choices="options", choice_order="rotate", scorer=scorers)
    project.replay("d", ["A", {"id": 0, "rotation": 1, "response": "A"}])
    assert project.evaluate()
    assert (project.value("d"), project.value("d", metric="error")) == (0, 1)
