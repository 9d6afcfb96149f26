import asyncio
import hashlib
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
from project import ROOT
from tiny_models import ask, record_passes, request, save_tiny

from evalmake import machine
from evalmake.errors import UserError
from evalmake.models.backends.local.backend import Local
from evalmake.models.base import Stop


@pytest.fixture
def quiz(project):
    """A local model in ./ckpt, with a dataset for each method."""
    save_tiny(project.folder / "ckpt")
    project.models["m"] = {"local": "./ckpt", "params": {"max_tokens": 3}}
    rows = [{"question": f"Is {i} odd?", "options": ["no", "yes"], "answer": "AB"[i % 2]} for i in range(4)]
    project.dataset("quiz", rows, choices="options", method="loglikelihood", scorer="likelihood")
    project.dataset("words", rows)
    return project


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty hub cache with no network. Returns a function that puts a commit of org/tiny there."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def cache(digit, revision="main"):
        repository, commit = tmp_path / "hub/models--org--tiny", str(digit) * 40
        save_tiny(repository / "snapshots" / commit, seed=digit)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / revision).write_text(commit)

    return cache


def weights_of(project):
    assert project.evaluate()
    return [row["loglikelihoods"] for row in project.predictions("quiz")]


def stored(project):
    return sum(len(path.read_text().splitlines()) for path in project.folder.glob("store/models/*/replies/*"))


def test_an_overwritten_checkpoint_is_asked_anew_and_a_moved_one_is_not(quiz):
    first = weights_of(quiz)
    (quiz.folder / "ckpt/trainer_state.json").write_text("{}")
    (quiz.folder / "ckpt").rename(quiz.folder / "moved")
    quiz.models["m"]["local"] = "moved"
    assert (weights_of(quiz), stored(quiz)) == (first, 12)

    weights = quiz.folder / "moved/model.safetensors"
    before = weights.stat()
    save_tiny(quiz.folder / "later", seed=1)
    shutil.copyfile(quiz.folder / "later/model.safetensors", weights)
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert weights_of(quiz) != first
    assert stored(quiz) == 24


def test_identity_holds_what_changes_a_reply_and_nothing_else(tmp_path):
    save_tiny(tmp_path / "m")
    (tmp_path / "lora").mkdir()
    for name in ("adapter_config.json", "adapter_model.safetensors"):
        (tmp_path / "lora" / name).write_text("{}")

    def marks(**keys):
        model = Local(local="m", **keys).resolve(tmp_path, "m")
        return json.dumps(model.identity()), json.dumps(model.fingerprint())

    plain = marks()
    (tmp_path / "m/train.py").write_text("")
    assert marks(max_workers=3, cores=1, gpus=0, shards=2, params={"chat_template_kwargs": {"a": 1}}) == plain
    different = [
        marks(),
        marks(dtype="bfloat16"),
        marks(chat_template=False),
        marks(max_length=9),
        marks(adapter="lora"),
        marks(trust_remote_code=True),
    ]
    (tmp_path / "m/train.py").write_text("other")
    different.append(marks(trust_remote_code=True))
    (tmp_path / "lora/adapter_model.safetensors").write_text("other")
    different.append(marks(adapter="lora"))
    (tmp_path / "m/chat_template.jinja").write_text("{{ messages }}")
    different.append(marks())
    assert [len(set(column)) for column in zip(*different, strict=True)] == [9, 9]


def test_a_hub_model_works_offline_and_follows_its_cached_commit(quiz, hub):
    hub(1)
    hub(1, "step1")
    quiz.models["m"]["local"] = "org/tiny"
    first = weights_of(quiz)
    hub(2)
    assert weights_of(quiz) != first
    quiz.models["m"]["revision"] = "step1"
    assert (weights_of(quiz), stored(quiz)) == (first, 24)


def test_the_form_of_an_identity_is_fixed(tmp_path, hub):
    """Replies are stored under it."""
    hub(1)
    for name in ("adapter_config.json", "adapter_model.safetensors"):
        (tmp_path / name).write_text("")
    files = dict.fromkeys(["adapter_config.json", "adapter_model.safetensors"], hashlib.sha256().hexdigest())
    model = Local(local="org/tiny", adapter=".").resolve(tmp_path, "m")
    assert model.identity() == {"hub": "org/tiny", "commit": "1" * 40, "adapter": {"files": files}, "dtype": "float32"}


def test_a_chat_template_that_the_cache_lacks_is_downloaded(tmp_path, hub, monkeypatch):
    def download(name, file, revision):
        (tmp_path / f"hub/models--org--tiny/snapshots/{revision}/{file}").write_text("abc")

    hub(1)
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert ask("org/tiny", [request("a", max_tokens=1)])[0].usage.input_tokens == 3


def test_a_rerun_from_the_store_imports_no_torch(quiz):
    first = weights_of(quiz)
    shutil.rmtree(quiz.results)
    script = (
        "import json, pathlib, sys; from project import Project; project = Project(pathlib.Path(sys.argv[1]));"
        "project.config = json.loads(sys.argv[2]); assert project.evaluate();"
        "assert not {'torch', 'transformers'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, quiz.folder, json.dumps(quiz.config)], cwd=ROOT / "tests", check=True)
    assert [row["loglikelihoods"] for row in quiz.predictions("quiz")] == first


def test_weights_are_loaded_once_and_earlier_datasets_finish_first(quiz, monkeypatch):
    from evalmake.models.backends.local import scheduler

    engines, start = [], scheduler.Engine.__init__
    monkeypatch.setattr(scheduler.Engine, "__init__", lambda *arguments: engines.append(start(*arguments)))
    quiz.dataset("last", [{"question": "A?", "answer": "b"}], method="loglikelihood", scorer="likelihood")
    quiz.evaluate()
    (journal,) = quiz.folder.glob("store/models/*/replies/*")
    datasets = [json.loads(line)["dataset"] for line in journal.read_text().splitlines()]
    assert (len(engines), datasets) == (1, ["quiz"] * 8 + ["words"] * 4 + ["last"])


def test_requests_that_arrive_one_by_one_share_a_pass(quiz, monkeypatch):
    from evalmake.models.backends.local import scheduler

    passes, start = [], scheduler.Engine.run
    monkeypatch.setattr(scheduler.Engine, "run", lambda engine: record_passes(engine._runner, passes) or start(engine))
    del quiz.datasets["words"]
    assert quiz.evaluate()
    assert len(passes) == 1


def test_the_event_loop_goes_on_during_a_load_and_a_forward_pass(quiz, monkeypatch):
    from evalmake.models.backends.local import load

    loops, answered, opening, loading = [], [], Local.open, load.load_runner

    def call_the_loop(*_):
        answered.append(asyncio.run_coroutine_threadsafe(asyncio.sleep(0, True), loops[0]).result(30))

    def runner(*arguments):
        call_the_loop()
        loaded = loading(*arguments)
        loaded.model.register_forward_pre_hook(call_the_loop)
        return loaded

    monkeypatch.setattr(Local, "open", lambda *given: loops.append(asyncio.get_running_loop()) or opening(*given))
    monkeypatch.setattr(load, "load_runner", runner)
    assert quiz.evaluate()
    assert len(answered) > 4


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"local": "./ckpts"}, "ckpts does not exist. Did you mean 'ckpt'"),
        ({"local": "org/tyni"}, "'org/tyni' is not a folder, and the Hugging Face hub gave no config.json"),
        ({"local": "."}, "is not a folder that holds config.json"),
        ({"adapter": "ckpt"}, "m.adapter: .* holds adapter_config.json"),
        ({"revision": "main"}, "is a folder, which has no `revision`"),
        ({"params": {"max_token": 3}}, "m.params.max_token: unknown key. Did you mean 'max_tokens'"),
        ({"params": {"temperature": -1}}, "m.params.temperature"),
    ],
)
def test_a_mistake_in_the_config_is_named_before_anything_runs(quiz, hub, keys, message):
    quiz.models["m"] |= keys
    with pytest.raises(UserError, match=message):
        quiz.evaluate()


def test_a_folder_that_another_rule_makes_need_not_exist_yet(tmp_path, hub):
    model = Local(local="out/ckpt", needs=[str(tmp_path / "out/ckpt/model.safetensors")]).resolve(tmp_path, "m")
    before = model.fingerprint()
    model.fetch()
    with pytest.raises(UserError, match="holds no weights"):
        model.identity()
    save_tiny(tmp_path / "out/ckpt")
    assert model.fingerprint() != before
    assert "model.safetensors" in model.identity()["files"]


def test_a_checkpoint_that_would_give_wrong_numbers_is_refused(tmp_path):
    def refused(folder, message, **keys):
        with pytest.raises(Stop, match=message):
            ask(tmp_path / folder, [request("a", "b")], **keys)

    def edit(**keys):
        config = tmp_path / "m/config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | keys))

    save_tiny(tmp_path / "encoder", "bert")
    refused("encoder", "not a causal language model")
    save_tiny(tmp_path / "m")
    refused("m", "has no chat template", chat_template=True)
    refused("m", "the model holds 96 tokens", max_length=97)
    refused("m", "asks for `gpus: 99`", gpus=99)
    (tmp_path / "m/generation_config.json").write_text('{"eos_token_id": [1, 5],}')
    refused("m", "generation_config.json is not valid JSON")
    (tmp_path / "m/generation_config.json").unlink()
    edit(num_hidden_layers=3)
    refused("m", "lacks weights that a LlamaForCausalLM needs")

    edit(model_type="vit")
    refused("m", "cannot run it as a causal language model")

    (tmp_path / "m/own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit(model_type="own", auto_map={"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"})
    refused("m", "set `trust_remote_code: true`")
    assert not (tmp_path / "ran").exists()


def test_jobs_declare_their_cores_and_gpus(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 16)

    def declared(present, **keys):
        monkeypatch.setattr(machine, "gpus", lambda: present)
        model = Local(local="m", **keys)
        return model.threads(), model.resources()

    assert declared(0) == declared(2, gpus=0) == (16, {})
    assert declared(0, shards=3) == (5, {})
    assert declared(2) == (4, {"gpu": 1})
    assert declared(0, gpus=2, cores=12) == (12, {"gpu": 2})


@pytest.mark.parametrize(("given", "threads"), [("0", 6), ("3", 3), ("64", 8)])
def test_threads_are_those_that_snakemake_grants(monkeypatch, given, threads):
    monkeypatch.setattr(machine, "cores", lambda: 8)
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": given})
    assert machine.prepare_threads(6) == threads


def test_jobs_take_different_gpus_while_there_are_any():
    with ExitStack() as first, ExitStack() as second:
        assert [machine.claim_gpus("abc", 2, first), machine.claim_gpus("abc", 1, second)] == [["a", "b"], ["c"]]
        assert machine.claim_gpus("abc", 1, second) == ["a"]
        first.close()
        assert machine.claim_gpus("cba", 1, second) == ["b"]
