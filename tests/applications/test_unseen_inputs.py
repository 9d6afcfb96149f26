"""Environment variables that a user's function reads, and files that a notebook's function reads."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from project import read_lines

import evalmake

HEADER = "import os\nfrom os import environ\n"
LOG = "open('calls.log', 'a').write('1\\n')"


def write_app(project, source):
    (project.folder / "app.py").write_text(HEADER + source)


def calls(project):
    return len(read_lines(project.folder / "calls.log"))


def test_a_model_is_asked_again_when_its_variable_changes_but_not_when_it_changes_back(project, monkeypatch):
    reads = 'os.environ["A"] + os.getenv("B", "") + environ.get("C") + AT_IMPORT'
    write_app(project, f'AT_IMPORT = os.environ.get("D")\ndef answer(prompt):\n    {LOG}\n    return {reads}')
    project.models["m"] = {"python": "app.py:answer"}
    project.dataset("d", [{"question": "?", "answer": "x"}], scorer="exact")
    for values, total in [("0000", 1), ("1000", 2), ("0100", 3), ("0010", 4), ("0001", 5), ("0000", 5)]:
        for name, value in zip("ABCD", values, strict=True):
            monkeypatch.setenv(name, value)
        assert project.evaluate()
        assert (project.predictions("d")[0]["response"], calls(project)) == (values, total)


def test_keys_job_settings_and_copies_of_the_environment_ask_nothing_again(project, monkeypatch):
    source = f"""def answer(prompt):
        {LOG}
        os.environ.setdefault("OWN", "set by the function")
        os.environ["OWN"], os.environ["SERVICE_API_KEY"], os.environ["SLURM_JOB_ID"], os.environ["DATABASE"]
        dict(os.environ), {{**os.environ}}, os.environ.copy(), [os.environ[name] for name in os.environ]
        return "x"
    """
    write_app(project, source)
    project.models["m"] = {"python": "app.py:answer"}
    project.dataset("d", [{"question": "?", "answer": "x"}], scorer="exact")
    for number in (1, 2):
        for name in ("SERVICE_API_KEY", "SLURM_JOB_ID", "UNRELATED"):
            monkeypatch.setenv(name, f"value{number}")
        monkeypatch.setenv("DATABASE", f"postgres://me:Zx81-secret-{number}-q7@host/db")
        assert project.evaluate()
    assert calls(project) == 1


@pytest.mark.parametrize(
    ("source", "keys"),
    [
        ("def f(response):\n    return READ == 'new'", {"scorer": "app.py:f"}),
        ("def f(row):\n    return row | {'answer': READ}", {"row": "app.py:f", "scorer": "exact"}),
        (
            "class Shop:\n    def __init__(self, row): pass\n    def look(self): pass\n"
            "    def state(self): return READ\n"
            "def f(state):\n    return state == 'new'",
            {"environment": "app.py:Shop", "scorer": "app.py:f"},
        ),
    ],
    ids=["scorer", "row", "environment"],
)
def test_other_functions_run_again_when_their_variable_is_set(project, monkeypatch, source, keys):
    write_app(project, source.replace("READ", 'os.getenv("MARK", "unset")'))
    project.dataset("d", [{"question": "?", "answer": "new"}], **keys)
    project.replay("d", ["new"])
    assert project.evaluate()
    assert project.value("d") == 0
    monkeypatch.setenv("MARK", "new")
    assert project.evaluate()
    assert project.value("d") == 1


def notebook_value(model, **keys):
    frame = pd.DataFrame({"prompt": ["?"], "target": ["new"]})
    dataset = {"path": frame, "prompt": "{{ prompt }}", "target": "{{ target }}", "scorer": "exact", **keys}
    results = evalmake.evaluate({"models": {"m": model}, "datasets": {"d": dataset}})
    return evalmake.load_summary(results)["value"][0]


async def from_file(prompt):
    return Path("mark.txt").read_text()


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        (lambda prompt: Path("mark.txt").read_text(), {}),
        (from_file, {}),
        (lambda prompt: "new", {"scorer": lambda response: response == Path("mark.txt").read_text()}),
        (lambda prompt: "new", {"row": lambda row: row | {"target": Path("mark.txt").read_text()}}),
    ],
    ids=["model", "async model", "scorer", "row"],
)
def test_a_notebook_function_runs_again_when_its_file_is_edited(tmp_path, monkeypatch, model, keys):
    monkeypatch.chdir(tmp_path)
    for mark, value in [("old", 0), ("new", 1)]:
        Path("mark.txt").write_text(mark)
        assert notebook_value(model, **keys) == value


def test_a_notebook_model_is_asked_again_for_its_own_inputs_alone(tmp_path, monkeypatch):
    asked = []

    def model(prompt):
        asked.append(prompt)
        return Path("mark.txt").read_text() + os.getenv("SUFFIX", "")

    (tmp_path / "first").mkdir()
    monkeypatch.chdir(tmp_path / "first")
    Path("mark.txt").write_text("ne")
    for other in ("a", "b"):
        Path("other.txt").write_text(other)
        assert notebook_value(model, scorer=lambda response: len(Path("other.txt").read_text())) == 1
    monkeypatch.chdir(shutil.move(tmp_path / "first", tmp_path / "moved"))
    assert (notebook_value(model), len(asked)) == (0, 1)
    monkeypatch.setenv("SUFFIX", "w")
    assert (notebook_value(model), len(asked)) == (1, 2)
