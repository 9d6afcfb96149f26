"""`local: "checkpoints/step-{step}"`."""

import shutil
from argparse import ArgumentParser

import pytest
from tiny_models import save_tiny

from evalmake.cli import export
from evalmake.errors import UserError


def checkpoint(project, step, seed=None):
    folder = project.folder / f"checkpoints/step-{step}"
    if seed is not None:
        save_tiny(folder, seed=seed)
    return folder


@pytest.fixture
def series(project):
    """Three steps, whose order as text is not their order as numbers."""
    for step in (100, 20, 3):
        checkpoint(project, step, seed=step)
    project.models["run"] = {"local": "checkpoints/step-{step}"}
    rows = [{"question": "the sun sets"}, {"question": "a b c d"}]
    project.dataset("text", rows, method="perplexity", target=None)
    return project


@pytest.fixture
def loads(monkeypatch):
    """The names of the folders whose weights get loaded."""
    from evalmake.models.backends.local import load  # Every worker collects this file, and only one needs torch.

    loaded = []
    load_runner = load.load_runner

    def noting(folders, *arguments):
        loaded.append(folders[-1].name)
        return load_runner(folders, *arguments)

    monkeypatch.setattr(load, "load_runner", noting)
    return loaded


def values(project, dataset="text"):
    models = dict.fromkeys(row["model"] for row in project.table() if row["dataset"] == dataset)
    return {model: project.value(dataset, model) for model in models}


def test_each_folder_is_a_model_in_the_order_of_the_steps(series):
    checkpoint(series, "20-best").mkdir()
    series.models["one"] = {"local": "checkpoints/step-20"}
    series.datasets["same"] = series.datasets["text"] | {"models": ["run"]}
    assert series.evaluate()
    found = values(series)
    assert list(found) == ["run-3", "run-20", "run-100", "one"]
    assert found.pop("one") == found["run-20"] != found["run-3"]
    assert values(series, "same") == found


def test_a_deleted_checkpoint_keeps_its_scores(series, loads, capsys):
    series.sums(count=2, params={"max_tokens": 3})
    assert series.evaluate()
    before = values(series)
    shutil.rmtree(checkpoint(series, 20))
    shutil.rmtree(series.results)
    series.datasets["sums"]["scorer"] = "contains"
    loads.clear()
    assert series.evaluate()
    assert values(series) == before
    assert list(values(series, "sums")) == list(before)
    assert "deleted checkpoint" in series.row("text", "run-20")["notes"]
    assert not loads

    series.dataset("new", [{"question": "sunset"}], method="perplexity", target=None)
    assert series.evaluate()
    assert list(values(series, "new")) == ["run-3", "run-100"]
    assert "new is not asked of deleted checkpoints: run-20." in capsys.readouterr().out

    series.datasets["text"]["prompt"] = "so {{ question }}"
    assert not series.evaluate()
    assert [row["model"] for row in series.table() if row["status"] != "done"][:1] == ["run-20"]
    assert "step-20 is deleted, and no reply" in series.row("text", "run-20")["notes"]


def test_a_deleted_step_of_an_earlier_training_is_left_out(series):
    assert series.evaluate()
    shutil.rmtree(checkpoint(series, 3))
    shutil.rmtree(checkpoint(series, 100))
    checkpoint(series, 20, seed=7)
    for _ in range(2):
        assert series.evaluate()
        assert list(values(series)) == ["run-3", "run-20"]


def test_a_half_written_checkpoint_waits_until_it_is_whole(series, capsys):
    weights = checkpoint(series, 100) / "model.safetensors"
    whole = weights.read_bytes()
    weights.unlink()
    for kept in (0, 20, -1, len(whole)):
        assert series.evaluate()
        assert list(values(series)) == ["run-3", "run-20"]
        assert "step-100 is left out, because its weights are not all written" in capsys.readouterr().out
        weights.write_bytes(whole[:kept])
    assert series.evaluate()
    assert list(values(series)) == ["run-3", "run-20", "run-100"]


def test_variants_share_the_loaded_weights(series, loads):
    series.sums(count=1, prompt=None, prompts={"a": "{{ answer }}", "b": "so {{ answer }}"})
    series.models["run"]["sweep"] = {"max_tokens": [1, 2]}
    assert series.evaluate()
    assert sorted(loads) == ["step-100", "step-20", "step-3"]
    variants = {(row["dataset"], row["variant"]) for row in series.table()}
    assert variants == {("text", "")} | {("sums", f"{prompt},max_tokens={n}") for prompt in "ab" for n in (1, 2)}


def test_a_pattern_that_matches_nothing_is_refused(series):
    series.models["run"]["local"] = "checkpoints/stp-{step}"
    with pytest.raises(UserError, match="local: no checkpoint matches"):
        series.evaluate()


def test_a_series_is_one_run_with_steps_in_mlflow(series, monkeypatch):
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")  # A new database would take seconds to set up.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", str(series.folder / "mlruns"))
    monkeypatch.chdir(series.folder)
    assert series.evaluate()
    export.main(ArgumentParser(), ["mlflow"])
    client = mlflow.MlflowClient()
    [run] = client.search_runs([client.get_experiment_by_name("evalmake").experiment_id])
    history = client.get_metric_history(run.info.run_id, f"text/{series.row('text', 'run-3')['metric']}")
    assert {f"{run.info.run_name}-{point.step}": point.value for point in history} == pytest.approx(values(series))
