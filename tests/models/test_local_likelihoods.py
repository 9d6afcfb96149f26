import json
import math
import random

import pytest
from tiny_models import (
    TEMPLATE,
    VOCABULARY,
    ask,
    ids,
    plain_greedy,
    plain_weight,
    record_passes,
    request,
    save_tiny,
    small_batches,
    spelt,
)

from evalmake.models.base import Stop
from evalmake.records import Request

CAUSAL = ["gpt2", "llama", "mistral", "gemma3_text", "gemma2", "phi3", "mixtral", "llama4_text", "bloom", "mamba"]


def pairs(seed, count=10):
    """Few letters, so that contexts and choices share prefixes of all lengths, and some contain others."""
    rng = random.Random(seed)

    def text(most):
        return "".join(rng.choices("ab", k=rng.randint(1, most)))

    blocks = ["", text(8), text(30) + "c" * 14]
    contexts = [rng.choice(blocks) + text(9) for _ in range(count)]
    return [(context, text(6)) for context in contexts for _ in range(3)]


def assert_plain(model, cases, replies):
    for (context, continuation), reply in zip(cases, replies, strict=True):
        total, greedy = plain_weight(model, ids(context), ids(continuation))
        assert (reply.loglikelihood, reply.greedy) == (pytest.approx(total, abs=2e-4), greedy)


@pytest.mark.parametrize("architecture", CAUSAL)
def test_every_architecture_agrees_with_a_plain_forward_pass(tmp_path, architecture):
    model, cases = save_tiny(tmp_path, architecture), pairs(architecture)
    assert_plain(model, cases, ask(tmp_path, [request(*case) for case in cases], small_batches))


def test_a_model_that_runs_its_last_layer_twice_is_right_in_half_precision(tmp_path, monkeypatch):
    """Where the comparison at load time is too coarse to show a small fault."""
    from transformers.models.llama.modeling_llama import LlamaDecoderLayer

    once = LlamaDecoderLayer.forward
    monkeypatch.setattr(LlamaDecoderLayer, "forward", lambda self, x, **rest: once(self, once(self, x, **rest), **rest))
    monkeypatch.setattr("evalmake.models.backends.local.probe._agree", lambda *_: True)
    model, cases = save_tiny(tmp_path), pairs(5, count=2)
    assert_plain(model, cases, ask(tmp_path, [request(*case) for case in cases]))


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "mistral", "gemma3_text", "mixtral"])
def test_a_shared_prefix_is_computed_once_and_logits_only_where_scored(tmp_path, architecture):
    save_tiny(tmp_path, architecture)
    cases, passes, scored = pairs(1), [], []

    def adjust(runner):
        record_passes(runner, passes)
        runner.model.get_output_embeddings().register_forward_hook(lambda *call: scored.append(call[2].shape[1]))

    ask(tmp_path, [request(*case) for case in cases], adjust)
    assert sum(passes) == len({(a + b)[:end] for a, b in cases for end in range(1, len(a + b))})
    assert sum(scored) == len({a + b[:end] for a, b in cases for end in range(len(b))})


@pytest.mark.parametrize("architecture", ["phi", "gpt2"])
def test_layers_with_a_bias_agree_too(tmp_path, architecture):
    model, cases = save_tiny(tmp_path, architecture), pairs(4, count=4)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.data.normal_()
    model.save_pretrained(tmp_path)
    assert_plain(model, cases, ask(tmp_path, [request(*case) for case in cases]))


def test_greedy_is_true_for_what_the_model_would_write(tmp_path):
    model = save_tiny(tmp_path)
    own = spelt(plain_greedy(model, ids("Hello"), 3))
    replies = ask(tmp_path, [request("Hello", own), request("Hello", own[:-1] + "?")])
    assert [reply.greedy for reply in replies] == [True, False]


@pytest.mark.parametrize("architecture", ["gpt2", "mamba"])
def test_at_the_limit_exactly_the_continuation_is_scored(tmp_path, architecture):
    model, text = save_tiny(tmp_path, architecture), "abcdefghijklmnopqr0123"
    lengths = [15, 16, 17, 18, 22]
    replies = ask(tmp_path, [request(text[: n - 3], text[n - 3 : n]) for n in lengths], max_length=16)
    assert_plain(model, [(text[max(0, n - 17) : n - 3], text[n - 3 : n]) for n in lengths], replies)
    assert [reply.outcome for reply in replies] == ["ok", "ok", "ok", "truncated", "truncated"]


def test_a_continuation_longer_than_the_model_is_too_long(tmp_path):
    model = save_tiny(tmp_path)
    fits, too_long = ask(tmp_path, [request("abc", "d" * 16), request("abc", "d" * 17)], max_length=16)
    assert_plain(model, [("c", "d" * 16)], [fits])
    assert (too_long.outcome, too_long.loglikelihood) == ("too_long", None)


def test_a_token_that_spans_the_join_is_scored(tmp_path):
    model, sunset = save_tiny(tmp_path), [VOCABULARY["sunset"]]
    replies = ask(tmp_path, [request("sun", "set"), request("a sun", "set"), request("a ", "b"), request("", "b")])
    expected = [([0], sunset), (ids("a "), sunset), (ids("a"), ids(" b")), ([0], ids("b"))]
    assert [one.loglikelihood for one in replies] == pytest.approx([plain_weight(model, *one)[0] for one in expected])


def test_the_start_token_comes_once_and_survives_a_cut(tmp_path):
    model = save_tiny(tmp_path, start=True)
    replies = ask(tmp_path, [request(prompt, "z") for prompt in ("ab", "<s>ab", "", "abcdefghij")], max_length=6)
    expected = [plain_weight(model, [0, *ids(context)], ids("z"))[0] for context in ("ab", "ab", "", "fghij")]
    assert [reply.loglikelihood for reply in replies] == pytest.approx(expected, abs=1e-4)


def test_likelihoods_use_the_chat_template_only_if_asked(tmp_path):
    model = save_tiny(tmp_path, start=True, template=TEMPLATE)
    (bare,), (chat,) = (ask(tmp_path, [request("hi", " yo")], chat_template=flag) for flag in (None, True))
    assert bare.loglikelihood == pytest.approx(plain_weight(model, [0, *ids("hi")], ids(" yo"))[0], abs=1e-4)
    assert chat.loglikelihood == pytest.approx(plain_weight(model, [0, *ids("user:hi\nbot:")], ids("yo"))[0], abs=1e-4)


def test_likelihoods_give_the_chat_template_the_models_arguments(project):
    model = save_tiny(project.folder / "m", template=TEMPLATE)
    project.dataset("d", [{"question": "hi", "answer": "yo"}], method="loglikelihood")
    for opening in ("a", "b"):
        params = {"chat_template_kwargs": {"opening": opening}}
        project.models["m"] = {"local": "m", "chat_template": True, "params": params}
        assert project.evaluate()
        expected = plain_weight(model, [0, *ids(f"user:hi\nbot:{opening}")], ids("yo"))[0]
        assert project.predictions("d")[0]["loglikelihoods"] == pytest.approx([expected], abs=1e-4)


@pytest.mark.parametrize("architecture", ["gpt2", "mamba"])
def test_rolling_windows_score_each_token_once(tmp_path, architecture):
    model = save_tiny(tmp_path, architecture)
    windows = {
        "abc": [("", "abc")],
        "abcde": [("", "abcde")],
        "abcdef": [("", "abcde"), ("abcde", "f")],
        "abcdefghijkl": [("", "abcde"), ("e", "fghij"), ("ghij", "kl")],
    }
    replies = ask(tmp_path, [Request(continuation=text, rolling=True) for text in windows], max_length=5)
    for (text, parts), reply in zip(windows.items(), replies, strict=True):
        expected = sum(plain_weight(model, ids(before) or [0], ids(scored))[0] for before, scored in parts)
        assert (reply.loglikelihood, reply.usage.input_tokens) == (pytest.approx(expected, abs=1e-4), len(text) + 1)


def test_every_window_has_the_start_token_of_a_model_that_needs_one(tmp_path):
    model = save_tiny(tmp_path, "gemma2", start=True)
    [reply] = ask(tmp_path, [Request(continuation="abcdefghijk", rolling=True)], max_length=5)
    parts = [("", "abcde"), ("e", "fghi"), ("ghi", "jk")]
    expected = sum(plain_weight(model, [0, *ids(before)], ids(scored))[0] for before, scored in parts)
    assert reply.loglikelihood == pytest.approx(expected, abs=1e-4)


def test_choices_are_never_scored_inside_reasoning_that_the_template_opens(tmp_path):
    save_tiny(tmp_path, template=TEMPLATE)
    params = {"chat_template_kwargs": {"opening": "<think>\n"}}
    [error] = ask(tmp_path, [request("Why?", " so")], chat_template=True, params=params)
    assert "opens the reasoning with <think>" in str(error)


@pytest.mark.parametrize("architecture", ["llama", "bloom"])
def test_batches_shrink_when_memory_runs_out(tmp_path, architecture):
    import torch

    model, cases = save_tiny(tmp_path, architecture), pairs(2)

    def scarce(limit):
        def refuse(_, inputs):
            if inputs[0].shape[:-1].numel() > limit:
                raise torch.OutOfMemoryError("CUDA out of memory.")

        def adjust(runner):
            norms = [part for part in runner.model.modules() if "Norm" in type(part).__name__]
            norms[-1].register_forward_pre_hook(refuse)

        return adjust

    replies = ask(tmp_path, [request(*case) for case in cases], scarce(60))
    assert_plain(model, cases, replies)
    assert {reply.settings["batch_tokens"] for reply in replies} <= {32, 64}
    (error,) = ask(tmp_path, [request("ab", "c")], scarce(0))
    assert isinstance(error, Stop) and "memory ran out" in str(error)


def test_an_adapter_is_applied(tmp_path):
    from peft import LoraConfig, get_peft_model

    model, cases = save_tiny(tmp_path / "base"), pairs(3, count=3)
    before = plain_weight(model, *map(ids, cases[0]))[0]
    adapted = get_peft_model(model, LoraConfig(target_modules=["q_proj", "down_proj"], init_lora_weights=False)).eval()
    adapted.save_pretrained(tmp_path / "lora")
    replies = ask(tmp_path / "base", [request(*case) for case in cases], adapter=str(tmp_path / "lora"))
    assert_plain(adapted, cases, replies)
    assert abs(replies[0].loglikelihood - before) > 0.01

    for layers in (1, 3):
        save_tiny(tmp_path / "another", num_hidden_layers=layers)
        with pytest.raises(Stop, match="adapter keys"):
            ask(tmp_path / "another", [], adapter=str(tmp_path / "lora"))


def test_half_precision_is_recorded_and_still_shares_prefixes(tmp_path):
    model, passes = save_tiny(tmp_path), []
    requests = [request("abcdefgh", "ij"), request("abcdefgh", "kl")]
    reply, _ = ask(tmp_path, requests, lambda runner: record_passes(runner, passes), dtype="bfloat16", gpus=0)
    assert reply.loglikelihood == pytest.approx(plain_weight(model, ids("abcdefgh"), ids("ij"))[0], abs=0.3)
    assert (reply.settings, passes) == ({"device": "cpu", "dtype": "bfloat16", "batch_tokens": 1024}, [10])


def test_numbers_that_are_not_finite_are_never_replies(tmp_path):
    save_tiny(tmp_path)

    def overflow(runner):
        runner.model.get_input_embeddings().weight.data[VOCABULARY["x"]] = float("inf")

    for error in ask(tmp_path, [request("ax", "b"), request("ax"), request("ax", temperature=1)], overflow):
        assert isinstance(error, Stop) and "not a finite number" in str(error)


def test_gpt2_on_a_slice_of_lambada_agrees_with_a_plain_forward_pass(project, data):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    with (data / "lambada/lambada_test.jsonl").open() as file:
        texts = [json.loads(next(file))["text"].rsplit(" ", 1) for _ in range(4)]
    project.models["m"] = {"local": "openai-community/gpt2"}
    rows = [{"question": context, "answer": word} for context, word in texts]
    project.dataset("lambada", rows, method="loglikelihood", scorer="likelihood")
    assert project.evaluate()

    folder = project.plan.config.models["m"]._checkpoints()[0].fetch()
    model, encode = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder).encode
    totals, greedy = zip(*(plain_weight(model, encode(text), encode(f" {word}")) for text, word in texts), strict=True)
    assert [row["loglikelihoods"][0] for row in project.predictions("lambada")] == pytest.approx(totals, abs=1e-3)
    assert 0 < sum(greedy) < 4
    assert project.value("lambada", metric="accuracy") == pytest.approx(sum(greedy) / 4)
    assert project.value("lambada", metric="perplexity") == pytest.approx(math.exp(-sum(totals) / 4), rel=1e-3)
