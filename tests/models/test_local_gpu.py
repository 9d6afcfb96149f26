"""What matters on a GPU. These tests run on a CPU too, and use a GPU if there is one."""

import json
import shutil
import threading

import pytest
from tiny_models import ask, ids, plain_greedy, plain_weight, record_passes, request, save_tiny, spelt

from evalmake import files, machine
from evalmake.models.backends.local.backend import Local

READS = ["item", "tolist", "cpu", "nonzero", "__bool__", "__int__", "__float__", "__index__"]
"""The methods of a tensor that wait for the device."""
SAMPLING = [
    {},
    {"temperature": 0.7},
    {"temperature": 2, "top_p": 0.5},
    {"temperature": 2, "top_k": 5, "top_p": 0.9, "min_p": 0.1},
    {"temperature": 1, "repetition_penalty": 1.3, "presence_penalty": 0.5, "frequency_penalty": 0.5},
]


def save_half(folder, **keys):
    import torch

    model = save_tiny(folder, **keys).to(torch.bfloat16)
    model.save_pretrained(folder)
    return model


@pytest.fixture
def gpu_in_plan(monkeypatch):
    """Sets the number of GPUs of the machine that makes the plan."""
    return lambda count: monkeypatch.setattr(machine, "gpus", lambda: count)


@pytest.fixture
def quiz(project):
    save_half(project.folder / "ckpt-1")
    project.models["m"] = {"local": "./ckpt-1"}
    project.dataset("d", [{"question": "abc", "answer": "de"}], method="loglikelihood")
    return project


def stored_dtypes(project):
    """For each stored reply: the precision that its folder's identity names, and the one that computed it."""
    found = []
    for journal in project.folder.glob("store/models/*/replies/*"):
        identity = json.loads((journal.parent.parent / "identity.json").read_text())
        replies = [json.loads(line)["reply"] for line in journal.read_text().splitlines()]
        found += [(identity["dtype"], reply["settings"]["dtype"]) for reply in replies]
    return sorted(found)


@pytest.mark.parametrize(
    ("present", "keys", "dtype"),
    [
        (1, {}, "bfloat16"),
        (0, {}, "float32"),
        (0, {"gpus": 1}, "bfloat16"),  # A login node.
        (1, {"gpus": 0}, "float32"),
        (1, {"dtype": "float16"}, "float16"),
    ],
)
def test_the_precision_is_the_checkpoints_own_if_the_plan_asks_for_a_gpu(tmp_path, gpu_in_plan, present, keys, dtype):
    save_half(tmp_path)
    gpu_in_plan(present)
    model = Local(local=".", **keys).resolve(tmp_path, "m")
    gpu_in_plan(1 - present)  # The job and the scoring may run on other machines.
    assert model.identity() == Local(local=".", dtype=dtype).resolve(tmp_path, "m").identity()


@pytest.mark.parametrize(
    ("config", "dtype"),
    [
        ({"torch_dtype": "float16"}, "float16"),
        ({"dtype": None, "text_config": {"dtype": "bfloat16"}}, "bfloat16"),
        ({"dtype": "float8_e4m3fn"}, "float32"),
        ({}, "float32"),
    ],
)
def test_the_checkpoints_precision_is_read_from_older_and_nested_configs(tmp_path, config, dtype):
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors").touch()
    assert Local(local=".", gpus=1).resolve(tmp_path, "m").identity()["dtype"] == dtype


def test_float32_replies_are_not_mixed_with_a_gpus_and_stay_reachable(quiz, gpu_in_plan):
    gpu_in_plan(0)
    assert quiz.evaluate()
    in_float32 = quiz.predictions("d")[0]["loglikelihoods"]
    gpu_in_plan(1)
    assert quiz.evaluate()
    assert quiz.predictions("d")[0]["loglikelihoods"] != in_float32
    quiz.models["m"]["dtype"] = "float32"
    assert quiz.evaluate()
    assert quiz.predictions("d")[0]["loglikelihoods"] == in_float32
    assert stored_dtypes(quiz) == [("bfloat16", "bfloat16"), ("float32", "float32")]


def test_a_deleted_checkpoint_keeps_the_replies_of_its_own_precision(quiz, gpu_in_plan):
    gpu_in_plan(1)
    quiz.models["m"] = {"local": "./ckpt-{step}"}
    assert quiz.evaluate()
    shutil.rmtree(quiz.folder / "ckpt-1")
    shutil.rmtree(quiz.results)
    assert quiz.evaluate()
    assert len(quiz.predictions("d", "m-1")) == 1
    assert stored_dtypes(quiz) == [("bfloat16", "bfloat16")]


@pytest.mark.parametrize("local", ["./ckpt-1", "./ckpt-{step}"])
def test_new_weights_are_hashed_while_they_load_and_known_ones_are_not_loaded(quiz, monkeypatch, local):
    from evalmake.models.backends.local import load

    loading, overlapped, load_runner, read_sha256 = threading.Event(), [], load.load_runner, files._read_sha256

    def hash_once_loading(path):
        if path.suffix == ".safetensors":
            overlapped.append(loading.wait(20))
        return read_sha256(path)

    monkeypatch.setattr(files, "_MIN_BYTES_TO_CACHE_HASH", 10_000)
    monkeypatch.setattr(files, "_read_sha256", hash_once_loading)
    monkeypatch.setattr(load, "load_runner", lambda *arguments: loading.set() or load_runner(*arguments))
    quiz.models["m"]["local"] = local
    assert quiz.evaluate()
    assert overlapped == [True]
    loading.clear()
    shutil.rmtree(quiz.results)
    assert quiz.evaluate()
    assert not loading.is_set()


def test_a_moved_checkpoint_that_cannot_be_loaded_here_still_has_its_replies(quiz, monkeypatch):
    from evalmake.models.backends.local import load

    assert quiz.evaluate()
    monkeypatch.setattr(files, "_MIN_BYTES_TO_CACHE_HASH", 10_000)
    monkeypatch.setattr(load, "load_runner", None)
    quiz.models["m"]["local"] = str((quiz.folder / "ckpt-1").rename(quiz.folder / "moved"))
    assert quiz.evaluate()
    assert len(stored_dtypes(quiz)) == 1


@pytest.mark.parametrize("sampling", [*([params] for params in SAMPLING), SAMPLING])
def test_a_step_of_generation_reads_the_device_once(tmp_path, monkeypatch, sampling):
    import torch

    save_tiny(tmp_path)
    passes, reads = [], []

    def counting(method):
        return lambda *arguments: reads.append(method) or method(*arguments)

    def adjust(runner):
        record_passes(runner, passes)
        for name in READS:
            monkeypatch.setattr(torch.Tensor, name, counting(getattr(torch.Tensor, name)))

    requests = [request(f"Q{n}", max_tokens=2 + n % 5, **sampling[n % len(sampling)]) for n in range(64)]
    assert all(reply.usage.output_tokens for reply in ask(tmp_path, requests, adjust))
    assert len(reads) == len(passes) == 6


def test_a_reply_is_the_same_beside_replies_with_other_sampling_parameters(tmp_path):
    save_tiny(tmp_path)
    requests = [request(f"Q{n % 3}", max_tokens=4 + n % 4, **SAMPLING[n % 5]) for n in range(15)]
    alone, together = ask(tmp_path, requests, max_workers=1), ask(tmp_path, requests)
    assert [reply.text for reply in alone] == [reply.text for reply in together]


@pytest.mark.parametrize(("cached_tokens", "rows"), [(10**6, 200), (16 * 45, 40)])
def test_the_batch_is_as_large_as_the_free_memory_allows(tmp_path, cached_tokens, rows):
    save_tiny(tmp_path)
    passes = []

    def adjust(runner):
        runner.kv_cache_bytes = cached_tokens * runner.kv_bytes_per_token
        record_passes(runner, passes)

    ask(tmp_path, [request("a", repeat=repeat, max_tokens=3) for repeat in range(200)], adjust)
    assert max(passes) == rows


def test_replies_that_outgrow_the_kv_cache_are_preempted_and_end_the_same(tmp_path):
    model, prompts, passes = save_tiny(tmp_path), ["abc", "abd", "b", "cab"], []

    def adjust(runner):
        runner.kv_reserve_tokens = 1
        runner.kv_cache_bytes = 100 * runner.kv_bytes_per_token
        runner.decode_block_rows = 3
        record_passes(runner, passes)

    replies = ask(tmp_path, [request(prompt, max_tokens=40) for prompt in prompts], adjust)
    written = [plain_greedy(model, ids(prompt), 40) for prompt in prompts]
    assert [reply.usage.output_tokens for reply in replies] == [min(len(tokens) + 1, 40) for tokens in written]
    assert all(
        spelt(tokens[-5:]) in reply.reasoning + reply.text for tokens, reply in zip(written, replies, strict=True)
    )
    assert max(passes) > 16  # A reply was computed again from its start.


def test_the_fused_norm_is_used_only_for_classes_that_compute_the_same():
    import importlib
    import re

    import torch

    from evalmake.models.backends.local import layers

    torch.manual_seed(0)
    x = torch.randn(5, 32)
    for name in layers._LLAMA_NORMS:
        family = re.sub("(?<=[0-9])Moe", "_moe", name.removesuffix("RMSNorm")).lower()
        norm = getattr(importlib.import_module(f"transformers.models.{family}.modeling_{family}"), name)(32, eps=0.1)
        norm.weight.data.normal_()
        for dtype in (torch.float32, torch.bfloat16):
            norm, given = norm.to(dtype), x.to(dtype)
            torch.testing.assert_close(layers._rms_norm(norm.weight, norm.variance_epsilon, given), norm(given))


@pytest.mark.parametrize(
    "options", [{"load_in_4bit": True, "bnb_4bit_compute_dtype": "bfloat16"}, {"load_in_8bit": True}]
)
def test_a_quantised_checkpoint_gives_the_numbers_that_transformers_gives(tmp_path, options):
    import transformers

    sizes = {"hidden_size": 64, "intermediate_size": 128, "head_dim": 16, "initializer_range": 0.1}
    save_half(tmp_path / "plain", **sizes)
    config = transformers.BitsAndBytesConfig(**options)
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "plain", quantization_config=config)
    shutil.copytree(tmp_path / "plain", tmp_path / "quantised")
    model.save_pretrained(tmp_path / "quantised")
    passes = []
    requests = [request("abcdefgh", "ij"), request("abcdefgh", "kl"), request("abc", max_tokens=3)]
    first, second, written = ask(tmp_path / "quantised", requests, lambda runner: record_passes(runner, passes))
    expected = [plain_weight(model, ids("abcdefgh"), ids(choice))[0] for choice in ("ij", "kl")]
    assert [first.loglikelihood, second.loglikelihood] == pytest.approx(expected, abs=0.05)
    assert (passes, written.usage.output_tokens) == ([10, 3, 1, 1], 3)
