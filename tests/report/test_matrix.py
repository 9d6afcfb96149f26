"""The scores that a run prints at its end."""

import re
from contextlib import chdir

import pytest
from msgspec.structs import replace
from project import Project

from evalmake.plan.paths import ResultPaths
from evalmake.report.matrix import Matrix
from evalmake.report.summary import read_summary
from evalmake.workflow.terminal import print_table

QUESTIONS = 20


def replay(project, model, **right_by_dataset):
    """The model gets so many questions right, and gives no answer to the last."""
    rows = [
        {"dataset": dataset, "id": i, "response": "No idea" if i == QUESTIONS - 1 else str(i if i < right else -1)}
        for dataset, right in right_by_dataset.items()
        for i in range(QUESTIONS)
    ]
    project.models[model] = {"replay": project.write(f"{model}.jsonl", rows)}


def printed(project, capsys):
    capsys.readouterr()
    with chdir(project.folder):
        print_table(project.plan.results)
    return capsys.readouterr().out


def cells(text):
    """Each row's cells by its name, without their intervals."""
    rows = [re.split(r"  +", re.sub(r" +\([\d.]+ to [\d.]+\)", "", line)) for line in text.splitlines()]
    return {name: rest for name, *rest in rows}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("matrix"))
    project.sums("easy", QUESTIONS, start=0)
    project.sums("hard", QUESTIONS, start=0)
    project.sums("own", QUESTIONS, start=0, models=["strong"], limit=5, pick="first")
    project.config["groups"] = {"both": ["easy", "hard"]}
    replay(project, "weak", easy=2, hard=1)
    replay(project, "close", easy=18, hard=15)
    replay(project, "strong", easy=19, hard=15, own=4)
    replay(project, "broken", easy=5)
    assert not project.evaluate()
    return project


def test_a_run_ends_with_a_row_for_each_model_and_marks_the_best_and_those_tied_with_it(finished, capsys):
    rows = cells(printed(finished, capsys))
    assert rows["dataset"] == ["easy", "hard", "own", "both (group)"]
    assert rows["metric"] == ["accuracy"] * 4
    assert rows["questions"] == ["20", "20", "5", "40"]
    assert rows["weak"] == ["0.100", "0.050", "-", "0.075"]
    assert rows["close"] == ["0.900~", "0.750*", "-", "0.825~"]
    assert rows["strong"] == ["0.950*", "0.750*", "0.800", "0.850*"]
    assert rows["broken"] == ["0.250", "incomplete", "-", "incomplete"]


def test_each_note_and_each_error_comes_once_and_says_where(finished, capsys):
    text = printed(finished, capsys)
    assert text.count("no_answer") == 1
    assert "\nall models on easy; weak, close, strong on hard: 1 no_answer\n" in text
    assert "\nstrong on own: the first rows only: 5 of 20\n" in text
    assert "\nbroken on both (group): lacks hard\n" in text
    assert re.search(r"\nbroken on hard: 20 of 20 failed.*has no row.*\n1 incomplete\.", text)


def test_where_lower_is_better_the_lowest_is_marked(project, capsys):
    (project.folder / "length.py").write_text("def score(response):\n    return {'size': len(response)}\n")
    project.sums(count=12, scorer={"name": "python", "function": "length.py:score", "lower_is_better": ["size"]})
    project.replay("sums", ["a long reply"] * 12, name="wordy")
    project.replay("sums", ["ok"] * 12, name="brief")
    assert project.evaluate()
    text = printed(project, capsys)
    assert (cells(text)["wordy"], cells(text)["brief"]) == (["12.00"], ["2.000*"])
    assert "Lower is better on sums." in text


def test_variants_are_rows_and_only_the_primary_metric_is_shown(project, provider, capsys):
    project.api(provider)
    dataset = project.sums(scorer=["exact", "number"], primary="number_accuracy")
    dataset["prompts"] = {"terse": dataset.pop("prompt"), "polite": "Please: {{ question }}"}
    assert project.evaluate()
    rows = cells(printed(project, capsys))
    assert rows["metric"] == ["number_accuracy"]
    assert rows["m/terse"] == rows["m/polite"] == ["0.750*"]


def scaled_up(project, models, datasets):
    """The matrix of many copies of one result, each with its own value and its own share of truncated replies."""
    summary = read_summary(project.results)
    entry = summary.entries[0]
    entries = []
    for m in range(models):
        for d in range(datasets):
            number = m * datasets + d
            outcomes = {"ok": 50, "truncated": 10 + number}
            metric = replace(entry.metrics[0], value=number / 1000, outcomes=outcomes)
            entries.append(replace(entry, model=f"model-{m}", dataset=f"dataset_{d}", metrics=[metric]))
    return Matrix(replace(summary, entries=entries, groups=[]), ResultPaths(project.results))


@pytest.mark.parametrize("models, datasets", [(1, 1), (4, 6), (20, 1), (3, 57), (20, 57)])
@pytest.mark.parametrize("width", [50, 80, 200])
def test_a_terminal_of_any_width_shows_every_score_once_and_few_notes(finished, models, datasets, width):
    matrix = scaled_up(finished, models, datasets)
    lines = matrix.lines(width, may_split=True)
    assert max(map(len, lines)) <= width
    values = re.findall(r"(?<=  )\d\.\d{3}", "\n".join(lines))
    assert sorted(values) == [f"{number / 1000:.3f}" for number in range(models * datasets)]
    [note] = matrix.notes()
    assert "truncated: raise max_tokens" in note
    assert len(note) < 160


def test_many_datasets_are_rows_and_a_pipe_gets_one_table(finished):
    lines = scaled_up(finished, 20, 57).lines(80, may_split=False)
    rows = cells("\n".join(lines))
    assert rows["dataset"] == ["metric", "questions", *(f"model-{m}" for m in range(20))]
    assert rows["dataset_56"][2:4] == ["0.056", "0.113"]
    assert "" not in lines
