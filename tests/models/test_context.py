"""Prompts and length limits that do not fit the server's context."""

import random
import shutil

import pytest
from provider import answer, completion, error

from evalmake.models.backends.api.context import CutPromptDetector
from evalmake.records import Request, Usage

OVERFLOWS = {
    "OpenAI": "This model's maximum context length is 4096 tokens. However, you requested {total} tokens "
    "({prompt} in the messages, {limit} in the completion).",
    "vLLM": "'max_tokens' is too large: {limit}. This model's maximum context length is 4096 tokens and your request "
    "has {prompt} input tokens ({limit} > 4096 - {prompt}).",
    "SGLang": "Requested token count exceeds the model's maximum context length of 4096 tokens. You requested a total "
    "of {total} tokens: {prompt} tokens from the input messages and {limit} tokens for the completion.",
    "TGI": "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: {prompt} `inputs` tokens and {limit}",
    "Anthropic": "input length and `max_tokens` exceed context limit: {prompt} + {limit} > 4096",
    "no numbers": "context_length_exceeded",
}


def counting_the_limit(message, prompt):
    def script(call):
        limit = call.body["max_tokens"]
        if prompt + limit > 4096:
            return error(400, message.format(prompt=prompt, limit=limit, total=prompt + limit))

    return script


@pytest.mark.parametrize("server", OVERFLOWS)
def test_a_length_limit_is_lowered_to_what_fits(project, provider, server):
    project.sums(count=4)
    project.api(provider, params={"max_tokens": 4000})
    provider.script = counting_the_limit(OVERFLOWS[server], prompt=200)
    assert project.evaluate()
    assert (project.value(), len(provider.calls)) == (0.75, 8)
    assert project.status()["meter"]["settings"][0]["max_tokens"] == (2000 if server == "no numbers" else 3895)


@pytest.mark.parametrize("server", OVERFLOWS)
def test_a_prompt_that_alone_is_too_long_stays_too_long(project, provider, server):
    project.sums(count=1, prompt="word " * 5000 + "{{ question }}")
    project.api(provider, params={"max_tokens": 4000})
    provider.script = counting_the_limit(OVERFLOWS[server], prompt=5000)
    assert project.evaluate()
    assert (project.row()["too_long"], len(provider.calls)) == ("1", 1)


@pytest.mark.parametrize("fingerprint", ["fp_ollama", None])
@pytest.mark.parametrize("kept", [4096, 2050])
def test_a_prompt_that_the_server_cut_in_silence_is_too_long(project, provider, fingerprint, kept):
    rows = [{"question": "word " * length + "What is 1 + 1?", "answer": 2} for length in (10, 3000, 6000)]
    project.dataset("sums", rows, scorer="number")
    project.api(provider)

    def script(call):
        tokens = len(call.prompt.split())
        usage = {"prompt_tokens": tokens if tokens <= 4096 else kept, "completion_tokens": 5}
        return completion(answer(call.prompt)) | {"usage": usage, "system_fingerprint": fingerprint}

    provider.script = script
    assert project.evaluate()
    assert [row["outcome"] for row in project.scores()] == ["ok", "ok", "too_long"]


def test_prompts_that_were_too_long_are_asked_again_once_the_context_is_larger(project, provider):
    project.sums()
    project.api(provider, max_workers=1)
    provider.script = lambda call: error(400, "context_length_exceeded") if len(provider.calls) > 4 else None
    for calls in (8, 9):  # A rerun tries one of them.
        assert project.evaluate()
        assert (project.row()["too_long"], len(provider.calls)) == ("4", calls)
        shutil.rmtree(project.results)
    provider.script = lambda call: None
    assert project.evaluate()
    assert (project.value(), len(provider.calls)) == (0.75, 13)


def test_stored_too_long_replies_serve_a_rerun_without_the_server(project, provider):
    project.sums()
    project.api(provider, max_workers=1, retries=0)
    provider.script = lambda call: error(400, "context_length_exceeded") if len(provider.calls) <= 2 else None
    assert project.evaluate()
    before = project.value()
    provider.stop()
    shutil.rmtree(project.results)
    assert project.evaluate()
    assert project.value() == before


def asking(*texts):
    return Request(messages=[{"role": "user", "content": text} for text in texts])


def test_a_conversation_whose_first_messages_ollama_dropped_is_too_long():
    assert CutPromptDetector().was_cut(asking(*["word " * 900] * 6), Usage(input_tokens=3641), "fp_ollama")


@pytest.mark.parametrize("fingerprint", ["fp_ollama", None])
def test_a_server_that_leaves_cached_tokens_out_of_its_count_raises_no_alarm(fingerprint):
    detector, request = CutPromptDetector(), asking("word " * 6000)
    assert not detector.was_cut(request, Usage(input_tokens=2048, cached_tokens=4000), fingerprint)
    for uncached in (0, 1, 512, 700, 2048):
        assert not detector.was_cut(request, Usage(input_tokens=uncached), fingerprint)


@pytest.mark.xdist_group("torch")  # The tokenizer imports it.
def test_no_text_raises_an_alarm_when_the_server_reads_it_whole():
    from transformers import AutoTokenizer

    tokenizer, rng = AutoTokenizer.from_pretrained("openai-community/gpt2"), random.Random(0)
    pieces = [
        " the",
        " it's",
        " 1234567",
        "\n\n",
        " " * 40,
        "-" * 64,
        " 北京",
        ' {"a":',
        ");",
        ". ",
        " a_b",
        "...",
        "\t",
    ]
    for _ in range(100):
        some = rng.sample(pieces, rng.randint(1, 4))
        text = tokenizer.decode(tokenizer.encode("".join(rng.choices(some, k=600)), verbose=False)[:512])
        usage = Usage(input_tokens=len(tokenizer.encode(text)))
        assert not CutPromptDetector().was_cut(asking(text), usage, "fp_ollama"), some
