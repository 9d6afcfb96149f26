import json
import random
from collections import Counter

import pytest
from msgspec.structs import replace
from tiny_models import (
    TEMPLATE,
    VOCABULARY,
    ask,
    ids,
    plain_greedy,
    plain_logits,
    record_passes,
    request,
    save_tiny,
    small_batches,
    spelt,
)

from evalmake.models.base import Stop
from evalmake.models.thinking import left_open, split_thinking


def prompts(seed, count=9):
    """Each with its `max_tokens`."""
    rng = random.Random(seed)
    blocks = ["", "Q: one A: 1\n", "Q: one A: 1\nQ: two A: 2\n"]
    return [
        (rng.choice(blocks) + "".join(rng.choices("abc", k=rng.randint(1, 12))), rng.randint(1, 12))
        for _ in range(count)
    ]


def assert_greedy(model, cases, replies):
    for (prompt, most), reply in zip(cases, replies, strict=True):
        written = plain_greedy(model, ids(prompt), most)
        assert reply.usage.output_tokens == min(len(written) + 1, most)
        if "think>" not in (text := spelt(written)):
            assert (reply.text, reply.outcome) == (
                text.replace("<s>", ""),
                "ok" if len(written) < most else "truncated",
            )


def scripted(*words):
    """Makes the model write these tokens."""

    def adjust(runner):
        script = iter(words)

        def force(module, inputs, logits):
            logits[..., VOCABULARY[next(script)]] = 1e3

        runner.model.get_output_embeddings().register_forward_hook(force)

    return adjust


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "gemma3_text", "gemma2", "phi3", "bloom", "mamba"])
def test_batched_replies_are_those_of_plain_greedy_decoding(tmp_path, architecture):
    model, cases = save_tiny(tmp_path, architecture), prompts(architecture)
    requests = [request(prompt, max_tokens=most) for prompt, most in cases]
    assert_greedy(model, cases, ask(tmp_path, requests, small_batches, max_workers=4))


def test_replies_are_the_same_when_they_outgrow_memory(tmp_path):
    import torch

    model, cases = save_tiny(tmp_path), [(prompt, most * 4) for prompt, most in prompts(1, count=5)]
    requests = [request(prompt, max_tokens=most) for prompt, most in cases]

    def cramped(runner):
        runner.kv_cache_bytes = 200 * runner.kv_bytes_per_token

    def refusing(runner):
        def refuse(_, inputs):
            if inputs[0].shape[1] > 2:
                raise torch.OutOfMemoryError("CUDA out of memory.")

        runner.model.get_output_embeddings().register_forward_hook(lambda module, inputs, _: refuse(module, inputs))

    when_cramped, when_refused = (ask(tmp_path, requests, adjust) for adjust in (cramped, refusing))
    assert_greedy(model, cases, when_cramped)
    assert [replace(reply, settings={}) for reply in when_refused] == [replace(r, settings={}) for r in when_cramped]


@pytest.mark.parametrize(("template", "text", "dropped"), [(None, "1", []), (TEMPLATE, "1\n\n2", ["stop"])])
def test_only_a_model_without_a_chat_template_ends_at_the_next_question(tmp_path, template, text, dropped):
    save_tiny(tmp_path, template=template)
    asked = replace(request("a"), defaults={"temperature": 0, "stop": ["\n\n"]})
    [reply] = ask(tmp_path, [asked], scripted(*"1\n\n2", "</s>"))
    assert (reply.text, reply.outcome, reply.dropped) == (text, "ok", dropped)


def test_a_short_reply_gives_its_row_to_the_next_prompt_and_shots_are_computed_once(tmp_path):
    save_tiny(tmp_path)
    passes, shots = [], "Q: one A: 1\nQ: two A: 2\n"
    requests = [request(shots + "a", max_tokens=12), *(request(shots + letter, max_tokens=2) for letter in "bcdefg")]
    replies = ask(tmp_path, requests, lambda runner: record_passes(runner, passes), max_workers=2)
    assert len(passes) == max(reply.usage.output_tokens for reply in replies) == 12
    assert sum(passes) == len(shots) + sum(reply.usage.output_tokens for reply in replies)


@pytest.mark.parametrize("architecture", ["llama", "mamba"])
def test_a_sampled_reply_depends_on_its_seed_and_repeat_but_not_on_its_batch(tmp_path, architecture):
    save_tiny(tmp_path, architecture)
    ours = [request("abc", repeat=repeat, temperature=3, max_tokens=8) for repeat in range(3)]
    ours.append(request("abc", temperature=3, max_tokens=8, seed=7))
    others = [request(prompt, temperature=2, max_tokens=most) for prompt, most in prompts(2)]
    alone, crowded = ask(tmp_path, ours, max_workers=1), ask(tmp_path, others + ours[::-1])[:-5:-1]
    assert [reply.text for reply in alone] == [reply.text for reply in crowded]
    assert len({reply.text for reply in alone}) == 4


@pytest.mark.parametrize("params", [{}, {"top_k": 3}, {"top_p": 0.6}, {"min_p": 0.3}, {"top_k": 6, "top_p": 0.7}])
def test_tokens_are_drawn_with_the_probabilities_that_transformers_gives(tmp_path, params):
    import transformers

    logits = plain_logits(save_tiny(tmp_path), ids("abc"))[-1:] / 0.8
    warpers = {"top_k": "TopKLogitsWarper", "top_p": "TopPLogitsWarper", "min_p": "MinPLogitsWarper"}
    for name, value in params.items():
        logits = getattr(transformers, warpers[name])(value)(None, logits)
    expected = Counter()
    for word, share in zip(VOCABULARY, logits.softmax(-1)[0].tolist(), strict=True):
        expected["" if word.startswith("<") else word] += share
    requests = [request("abc", repeat=repeat, temperature=0.8, max_tokens=1, **params) for repeat in range(600)]
    drawn = Counter(reply.text for reply in ask(tmp_path, requests))
    assert all(expected[word] for word in drawn)
    assert all(abs(drawn[word] / 600 - share) < 4 * (share / 600) ** 0.5 + 0.003 for word, share in expected.items())


def test_a_vanishing_temperature_is_greedy(tmp_path):
    save_tiny(tmp_path)
    replies = ask(tmp_path, [request("abc", max_tokens=3, temperature=one) for one in (0, 1e-50, 1e-29)])
    assert len({reply.text for reply in replies}) == 1


def test_penalties_are_applied(tmp_path):
    import torch

    model = save_tiny(tmp_path, "gpt2")
    penalties = [{}, {"repetition_penalty": 1.8}, {"presence_penalty": 99}, {"frequency_penalty": 99}]
    free, repetition, *others = ask(tmp_path, [request("abc", max_tokens=12, **one) for one in penalties])
    tokens = model.generate(torch.tensor([ids("abc")]), max_new_tokens=12, repetition_penalty=1.8)[0, 3:].tolist()
    assert free.text != repetition.text == spelt(token for token in tokens if token > 1)
    unrepeated = []
    for _ in range(12):
        ranked = plain_logits(model, ids("abc") + unrepeated)[-1].argsort(descending=True).tolist()
        unrepeated.append(next(token for token in ranked if token not in unrepeated))
    assert [reply.text for reply in others] == [spelt(unrepeated)] * 2


def test_a_stop_string_ends_the_reply_at_once_but_not_inside_thinking(tmp_path):
    save_tiny(tmp_path)
    script = scripted("<think>", *"a\n\nb", "</think>", *"\n\n8\n\n")
    (reply,) = ask(tmp_path, [request("Q", stop="\n\n")], script)
    assert (reply.text, reply.reasoning, reply.outcome, reply.usage.output_tokens) == ("8", "a\n\nb", "ok", 11)


def test_thinking_that_the_template_opened_is_thinking(tmp_path):
    save_tiny(tmp_path, template=TEMPLATE)
    params = {"stop": ["\n"], "chat_template_kwargs": {"opening": "<think>\n"}}
    (whole,) = ask(tmp_path, [request("Q", **params)], scripted(*"a\nb", "</think>", "8", "</s>"))
    (cut,) = ask(tmp_path, [request("Q", max_tokens=3, **params)], scripted(*"a\nb"))
    assert [(one.text, one.reasoning, one.outcome) for one in (whole, cut)] == [
        ("8", "a\nb", "ok"),
        ("", "a\nb", "truncated"),
    ]


@pytest.mark.parametrize(
    ("opening", "closing"),
    [("<|channel>thought\n", "<channel|>"), ("<thinking>", "</thinking>"), ("◁think▷", "◁/think▷")],
)
def test_any_mark_of_thinking_may_be_opened_by_the_template(opening, closing):
    opened = left_open(f"user: Why?\nbot: {opening}")
    assert split_thinking(f"{opened}Hm.{closing}8") == ("Hm.", "8")
    assert not left_open(f"bot: {opening}{closing}")


def test_a_continuation_keeps_the_space_that_sentencepiece_strips_from_a_text(tmp_path):
    save_tiny(tmp_path)
    tokenizer = json.loads((tmp_path / "tokenizer.json").read_text())
    decoders = [{"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]
    tokenizer["decoder"] = {"type": "Sequence", "decoders": decoders}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    (reply,) = ask(tmp_path, [request("def f:\n")], scripted(*"    x", "</s>"))
    assert reply.text == "    x"


def test_generation_uses_the_chat_template_unless_told_not_to(tmp_path):
    model = save_tiny(tmp_path, start=True, template=TEMPLATE)
    for flag, prompt in [(None, "user:hi\nbot:"), (False, "hi")]:
        (reply,) = ask(tmp_path, [request("hi", max_tokens=3)], chat_template=flag)
        assert (reply.text, reply.usage.input_tokens) == (
            spelt(plain_greedy(model, [0, *ids(prompt)], 3)),
            len(prompt) + 1,
        )


@pytest.mark.parametrize("architecture", ["gpt2", "bloom"])
def test_a_reply_ends_with_the_context_and_a_prompt_beyond_it_is_too_long(tmp_path, architecture):
    save_tiny(tmp_path, architecture)
    replies = ask(tmp_path, [request("a" * length) for length in (92, 96, 97)], max_length=96)
    outcomes = [(reply.outcome, reply.usage.output_tokens) for reply in replies]
    assert outcomes == [("truncated", 5), ("truncated", 1), ("too_long", 0)]


def test_what_the_engine_cannot_honour_is_refused_and_the_rest_goes_on(tmp_path):
    save_tiny(tmp_path, template="{{ raise_exception('no x') if messages[0].content == 'x' else 'a' * (n or 1) }}")
    image = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
    refused = {
        "top_p": request("a", topp=0.5),
        "tools": replace(request("a"), tools=[{"type": "function"}]),
        "images": replace(request("a"), messages=image),
        "no x": request("x"),
        "template refused": request("a", chat_template_kwargs={"n": "2"}),
    }
    *errors, reply = ask(tmp_path, [*refused.values(), request("a", max_completion_tokens=2)])
    assert all(isinstance(error, Stop) and word in str(error) for word, error in zip(refused, errors, strict=True))
    assert reply.usage.output_tokens == reply.settings["max_tokens"] == 2
