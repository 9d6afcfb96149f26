import asyncio
import json
import os
import re
import shutil
import signal
from contextlib import chdir

import jsonschema
import pytest
import yaml
from project import ROOT, Project, wait_for
from provider import Provider, completion, error

import evalmake
from evalmake.cli.main import COMMANDS
from evalmake.cli.schema import schema
from evalmake.config.parse_task import parse_task
from evalmake.config.yaml_file import parse_yaml
from evalmake.data.downloads import download_folder
from evalmake.plan.parse import parse_config


def test_every_command_explains_itself(call):
    assert all(f"usage: evalmake {name}" in call(name, "--help") for name in COMMANDS)
    assert "Did you mean 'check'?" in call("chek", code=2)
    assert "evalmake init" in call("run", code=1)
    assert re.search(r"mmlu +generate, loglikelihood", call("tasks"))


def test_init_writes_a_config_that_checks_out_and_overwrites_nothing(project, call):
    call("init")
    assert "A box holds 12 pens" in call("check", "eval.yaml")
    assert "exists already" in call("init", code=1)
    written = json.loads((project.folder / "evalmake.schema.json").read_text())
    config = yaml.safe_load((project.folder / "eval.yaml").read_text())
    jsonschema.validate(config, written)
    config["models"]["mine"]["max_worker"] = 1
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(config, written)


def examples():
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))):
        if page.name == "extending.md":  # Its config needs its other files. tests/plugins runs it.
            continue
        for number, text in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)):
            if re.search(r"(?m)^(models|datasets|judges):", text):
                block = parse_yaml(text.encode(), page.name)
                yield pytest.param(block, id=f"{page.stem}-{number}")


@pytest.fixture(scope="module")
def validator():
    return jsonschema.Draft202012Validator(schema())


@pytest.mark.parametrize("example", list(examples()))
def test_the_examples_in_the_docs_are_valid(example, validator, tmp_path, monkeypatch):
    config = {
        "models": {"m": {"base_url": "http://localhost/v1", "model": "m"}},
        "datasets": {"d": {"task": "gsm8k"}},
    } | example
    validator.validate(config)
    text = json.dumps(config)
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "x")
    for name in re.findall(r'"([\w./*-]+\.(?:jsonl?|csv|tsv|xlsx|parquet|py|pem))[":]', text):
        (path := tmp_path / name.replace("*", "a")).parent.mkdir(parents=True, exist_ok=True)
        path.write_text('{"properties": {"a": {"type": "string"}}}' if path.suffix == ".json" else "")
    for name in re.findall(r'"folder": "([\w./-]+)"', text):
        (tmp_path / name).mkdir(exist_ok=True)
    for model in (config["models"] | config.get("judges", {})).values():
        if "python" in model:
            file, _, function = model["python"].partition(":")
            (tmp_path / file).write_text(f"def {function}(**inputs): ...")
        for key in model.keys() & {"local", "adapter"}:  # Stand-ins, so that nothing is downloaded.
            model[key] = "."
            model.pop("revision", None)
            (tmp_path / "config.json").touch()
            (tmp_path / "adapter_config.json").touch()
    for name, block in config["datasets"].items():
        if "lm_eval" in block:  # A whole config would have lm-eval download the data.
            if block["lm_eval"].endswith(".yaml"):
                (tmp_path / block["lm_eval"]).touch()
            assert parse_task(block, tmp_path, name).lm_eval
            config["datasets"][name] = {"task": "gsm8k"}
    assert parse_config(config, tmp_path).pairs()


def test_check_counts_stored_and_new_requests_and_spends_nothing(project, provider, call):
    dataset = project.sums(limit=3, system="Be \x1b[31mbrief.")
    project.api(provider, price={"input": 0, "output": 1e6}, params={"top_p": 0.5})
    project.evaluate()
    dataset["limit"] = 8
    said = call("check", "eval.yaml")
    assert "[system]\nBe  [31mbrief.\n[user]\nWhat is 1000 + 0?" in said
    assert '{"temperature": 0, "top_p": 0.5}' in said
    assert re.search(r"m +sums +3 +5 +\d+ +25 +25\.0", said)
    assert len(provider.calls) == 3
    project.models["m"]["api_key_env"] = "NOT_SET"
    assert "NOT_SET is not set" in call("check", "eval.yaml", code=1)


def test_check_has_no_table_of_costs_for_a_replay(project, call):
    project.sums(count=1)
    project.replay("sums", ["1"])
    screen = call("check", "eval.yaml")
    assert "\n\nReplayed replies cost nothing.\n" in screen
    assert "input tokens" not in screen


def test_forget_names_what_it_forgets_and_only_that_is_asked_again(project, provider, call):
    project.sums()
    project.sums("other")
    project.api(provider)
    provider.script = lambda call: completion(None, "content_filter") if "+ 1?" in call.prompt else None
    project.evaluate()
    project.datasets["renamed"] = project.datasets.pop("sums")
    provider.script = lambda call: None
    words = ("forget", "eval.yaml", "--model", "m", "--dataset", "renamed", "--outcome", "refused")
    assert "m on sums: 1 refused\nWould forget 1" in call(*words)
    project.evaluate()
    assert (project.row("renamed")["refused"], provider.paid) == ("1", 16)
    call(*words, "--yes")
    project.evaluate()
    assert (project.row("renamed")["refused"], project.row("other")["refused"], provider.paid) == ("0", "1", 17)


def test_status_tells_a_running_run_from_a_dead_one(project, provider, call, monkeypatch):
    project.sums()
    project.api(provider)
    assert "No run has started" in call("status", code=1)
    provider.script = lambda call: asyncio.sleep(60 * ("+ 7?" in call.prompt))
    process = project.start()
    wait_for(lambda: project.status().get("completed") == 7)
    assert re.search(r"running, as process.*m +sums +running +7/8", call("status"), re.DOTALL)
    monkeypatch.setattr("socket.gethostname", lambda: "another machine")
    assert "running, as" in call("status", "eval.yaml", "--wait", "30")
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert re.search(r"dead.*stopped +7/8", call("status", "--wait", "0.2"), re.DOTALL)


def test_one_line_needs_no_config(project, provider, data):
    path = download_folder(parse_task({"task": "gsm8k"}, project.folder, "")) / "test.jsonl"
    path.parent.mkdir(parents=True)
    path.write_bytes((data / "gsm8k/test.jsonl").read_bytes())
    provider.script = lambda call: "Answer: 18"
    project.evalmake(
        "run", "--model", "org/my model", "--base-url", provider.url, "--tasks", "gsm8k", "--limit", "5", "-c", "2"
    )
    assert (project.row("gsm8k", "my-model")["n"], provider.calls[0].body["model"]) == ("5", "org/my model")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A whole run, started from Python."""
    project = Project(tmp_path_factory.mktemp("finished"))
    provider = Provider()
    project.sums(until={"width": 0.9})
    project.api(provider, shards=2, headers={"X-Key": "hidden-0123456789"})
    try:
        with chdir(project.folder), pytest.MonkeyPatch.context() as patch:
            patch.setenv("EVALMAKE_CACHE", str(project.folder / "cache"))
            results = evalmake.evaluate(project.config, "--config", "stop_early=false")
    finally:
        provider.stop()
    assert project.folder / results == project.results
    project.config["stop_early"] = False
    return project


@pytest.mark.xdist_group("finished")
def test_a_run_from_python_takes_snakemakes_arguments_and_loads_as_frames(finished):
    summary = evalmake.load_summary(finished.results)
    samples = evalmake.load_samples(finished.results, model="m")
    assert summary[["model", "dataset", "value"]].values.tolist() == [["m", "sums", 0.75]]
    assert summary.stderr.notna().all()  # With `until`, it would be empty.
    assert (samples.id.tolist(), samples.rotation.tolist()) == (list(range(8)), [0] * 8)
    assert samples[samples.accuracy == 0].response.tolist() == ["The answer is 1001.", "The answer is 1005."]


def test_a_mistake_in_a_config_from_python_is_raised(project):
    with chdir(project.folder), pytest.raises(evalmake.UserError, match="Did you mean 'datasets'"):
        evalmake.evaluate({"models": {}, "dataset": {}})


@pytest.mark.xdist_group("finished")
def test_status_shows_a_finished_run(finished, call):
    assert re.search(r"finished.*scored +8/8", call("status", str(finished.results)), re.DOTALL)


@pytest.mark.xdist_group("torch")  # test_series.py imports MLflow in that worker.
def test_export_to_mlflow(project, provider, call, monkeypatch):
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")  # A database takes seconds to set up. That test has one.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (project.folder / "mlruns").as_uri())
    project.sums(repeats=2)
    project.api(provider)
    project.evaluate()
    monkeypatch.chdir(project.folder)
    call("export", "mlflow")
    client = mlflow.MlflowClient()
    [run] = client.search_runs([client.get_experiment_by_name("evalmake").experiment_id])
    assert (run.info.run_name, run.data.metrics["sums/accuracy"], run.data.metrics["sums/pass_at_2"]) == (
        "m",
        0.75,
        0.75,
    )
    assert "{{ question }}" in next(project.folder.rglob("provenance.json")).read_text()


def test_export_to_weights_and_biases(project, provider, monkeypatch):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "CACHE_DIR": ".", "CONFIG_DIR": "."}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    project.sums()
    project.sums("broken")
    project.api(provider)
    provider.script = lambda call: error(400, call.prompt) if "2000 + 1?" in call.prompt else None
    project.evaluate()
    project.evalmake("export", "wandb")
    record = next(project.folder.glob("wandb/offline-run-*/*.wandb")).read_bytes()
    assert all(part in record for part in (b"sums/accuracy", b"0.75", b"data_hash", b"incomplete"))
    assert b"What is" not in record


@pytest.mark.xdist_group("finished")
def test_snakemakes_report_holds_the_summary_and_not_the_config(finished):
    snakemake = ["snakemake", "-s", ROOT / "Snakefile", "--cores", "1", "--configfile", "eval.yaml"]
    finished.run("--report", "snakemake.zip", command=snakemake)
    shutil.unpack_archive(finished.folder / "snakemake.zip", finished.folder / "out")
    files = [path for path in (finished.folder / "out").rglob("*") if path.is_file()]
    assert {"summary.csv", "summary.md"} <= {path.name for path in files}
    assert not [path for path in files if b"hidden-0123456789" in path.read_bytes()]


def test_compare_fails_a_ci_job_only_on_a_real_drop_or_a_gap(project, call):
    def evaluate(folder, right, rows=100):
        project.config["results_dir"] = folder
        project.replay("sums", [str(i if i in right else -1) for i in range(rows)])
        project.replay("sums", map(str, range(100)), "perfect")
        project.evaluate()

    project.sums(count=100, start=0)
    evaluate("old", range(60))
    evaluate("results", [*range(10, 61)])
    said = call("compare", "old:m", "results:m", "--items")
    assert re.search(r"0\.600 +0\.510 +-0\.090 .* 0\.0117 .*B is worse", said)
    assert "A did better on 0, 1, 2, 3, 4, 5, 6, 7, 8, 9\n" in said
    call("compare", "old", "results", "--fail-on-drop", code=1)
    call("compare", "results", "old", "--fail-on-drop")
    assert "B is better" in call("compare", "m", "perfect", "--fail-on-drop")
    assert "Did you mean 'perfect'?" in call("compare", "m", "perfct", code=2)
    evaluate("noise", range(1, 60))
    evaluate("partial", range(60), rows=99)
    call("compare", "old", "noise", "--fail-on-drop")
    assert "incomplete" in call("compare", "old", "partial", "--fail-on-drop", code=2)
