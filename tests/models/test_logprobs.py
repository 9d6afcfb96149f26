"""Log-likelihoods over an API: from an echo of the prompt, or from the likeliest first tokens."""

import math
import re

import pytest
from provider import completion, error

from evalmake.errors import UserError
from evalmake.plan.parse import parse_config
from evalmake.report.summary import read_summary


def echo(tokens):
    logprobs = [None] + [-1] * len(tokens)
    return {"choices": [{"logprobs": {"tokens": [*tokens, " next"], "token_logprobs": logprobs}}]}


def echo_words(call):
    return echo(re.findall(r"\s*\S+", call.prompt))


def test_the_empty_tokens_that_begin_a_character_are_summed_with_it(project, provider):
    project.dataset("d", [{"question": "is", "answer": "北京"}], method="loglikelihood")
    project.api(provider)
    provider.script = lambda call: echo(["is", "", "", " 北", "", "京"]) if "北" in call.prompt else echo_words(call)
    assert project.evaluate()
    assert project.predictions("d")[0]["loglikelihoods"] == [-5]


@pytest.mark.xdist_group("torch")  # The tokenizer imports it.
@pytest.mark.parametrize("context_length", [32, 64])
def test_perplexity_allows_for_the_tokens_that_sglang_reserves(project, provider, context_length):
    project.dataset("book", [{"question": " the" * 100}], method="perplexity", target=None)
    project.api(provider, tokenizer="openai-community/gpt2", context_length=context_length)

    def script(call):
        prompt = call.body["prompt"]
        if isinstance(prompt, str):
            return echo_words(call)
        if len(prompt) >= 32 - 6:
            return error(400, f"Input length ({len(prompt)} tokens) exceeds the maximum allowed length (26 tokens).")
        return echo(["x"] * len(prompt))

    provider.script = script
    if context_length == 32:
        assert project.evaluate()
        assert project.predictions("book")[0]["loglikelihoods"] == [-100]
    else:
        assert not project.evaluate()
        assert "Lower this model's `context_length`" in project.status("book")["error"]


@pytest.mark.xdist_group("torch")
@pytest.mark.parametrize("retries", [1, 0])
def test_an_error_in_a_long_document_does_not_pay_for_its_earlier_windows_again(project, provider, retries):
    project.dataset("book", [{"question": " the" * 50}], method="perplexity", target=None)
    price = {"input": 1e6, "output": 0}
    project.api(provider, tokenizer="openai-community/gpt2", context_length=16, retries=retries, price=price)

    def script(call):
        if isinstance(call.body["prompt"], str):
            return echo_words(call)
        if len(provider.calls) == 4:  # The third window, after the probe.
            return error(500)
        return echo(["x"] * len(call.body["prompt"])) | {"usage": {"prompt_tokens": 1}}

    provider.script = script
    assert project.evaluate() == bool(retries)
    windows_paid = 4 if retries else 2
    assert (provider.paid - 1, read_summary(project.results).spent) == (windows_paid, windows_paid)
    if retries:
        assert project.predictions("book")[0]["loglikelihoods"] == [-50]


def quiz(project, count=4, **keys):
    rows = [{"question": f"Question {n}?", "options": ["w", "x", "y"], "answer": "B"} for n in range(count)]
    return project.dataset("quiz", rows, choices="options", method="loglikelihood", weigh="letter", **keys)


def first_token(probabilities):
    """A chat server with no completions route."""

    def script(call):
        if "messages" not in call.body:
            return error(404)
        top = [{"token": token, "logprob": math.log(share)} for token, share in probabilities.items()]
        reply = completion(top[0]["token"], "length")
        reply["choices"][0]["logprobs"] = {"content": [top[0] | {"top_logprobs": top}]}
        return reply

    return script


@pytest.mark.parametrize("workers", [1, 32])
def test_without_an_echo_one_request_weighs_all_of_a_questions_letters(project, provider, workers):
    quiz(project)
    project.api(provider, max_workers=workers)
    provider.script = first_token({"A": 0.3, "B": 0.25, " B": 0.25, "C": 0.1, "Because": 0.1})
    assert project.evaluate()
    assert project.predictions("quiz")[0]["loglikelihoods"] == pytest.approx(list(map(math.log, [0.3, 0.5, 0.1])))
    assert (project.value("quiz"), len(provider.calls)) == (1, 1 + 4)
    assert project.table("usage.csv")[0]["input_tokens"] == "40"
    provider.stop()
    project.datasets["again"] = project.datasets["quiz"]
    assert project.evaluate()
    assert project.value("again") == 1


def test_a_letter_that_is_not_among_the_likeliest_tokens_is_named(project, provider):
    quiz(project)
    project.api(provider)
    some, none = first_token({"The": 0.6, "B": 0.3}), first_token({"The": 0.9})
    provider.script = lambda call: none(call) if "Question 0" in call.prompt else some(call)
    assert project.evaluate()
    assert (project.value("quiz"), project.row("quiz")["no_answer"]) == (0.75, "1")
    assert project.scores("quiz")[1]["reason"].endswith("likeliest first tokens: A, C")
    assert "in 4 samples a letter was not among" in project.row("quiz")["notes"]


def test_letters_are_not_scored_for_a_model_that_starts_by_thinking(project, provider):
    quiz(project)
    project.api(provider)
    provider.script = first_token({"<think>": 0.9999, "A": 1e-9, "B": 1e-10, "C": 1e-11})
    assert not project.evaluate()
    assert "starts its reply with <think>" in project.status("quiz")["error"]


def test_a_server_that_echoes_is_asked_as_before_and_its_stored_replies_serve(project, provider):
    quiz(project, count=1)
    project.api(provider)
    provider.script = echo_words
    rows = [{"question": "Question 0?\nA. w\nB. x\nC. y\nAnswer:", "options": list("ABC"), "answer": "B"}]
    letters = project.datasets.pop("quiz")
    project.dataset("as_text", rows, choices="options", method="loglikelihood", target_is="letter")
    assert project.evaluate()
    project.datasets["quiz"] = letters
    assert project.evaluate()
    assert (project.predictions("quiz")[0]["loglikelihoods"], len(provider.calls)) == ([-1] * 3, 1 + 3)
    quiz(project, count=2)
    assert project.evaluate()
    assert all(call.body["echo"] for call in provider.calls)


@pytest.mark.parametrize(("status", "complete"), [(500, True), (503, False)])
def test_a_server_that_is_still_loading_is_not_taken_to_have_no_echo(project, provider, status, complete):
    quiz(project)
    project.api(provider, retries=1)
    provider.script = lambda call: error(status) if "echo" in call.body else first_token({"B": 0.9})(call)
    assert project.evaluate() == complete
    assert len(provider.calls) == (2 + 4 if complete else 2)


def test_a_server_may_want_fewer_top_logprobs_and_another_length_field(project, provider):
    quiz(project)
    project.api(provider, max_workers=1)

    def script(call):
        if "max_tokens" in call.body:
            return error(400, "Unsupported parameter: 'max_tokens'.")
        if call.body["top_logprobs"] > 5:
            return error(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.")
        return first_token({"B": 0.9})(call)

    provider.script = script
    assert project.evaluate()
    assert (project.value("quiz"), len(provider.calls)) == (1, 1 + 2 + 4)


def test_a_base_models_letters_come_from_the_completions_api(project, provider):
    quiz(project)
    project.api(provider, api="completions")
    logprobs = {"tokens": [" B"], "token_logprobs": [-1], "top_logprobs": [{" B": -1, " A": -2, " C": -3}]}
    provider.script = lambda call: {"choices": [{"text": " B", "logprobs": logprobs}]}
    assert project.evaluate()
    assert project.predictions("quiz")[0]["loglikelihoods"] == [-2, -1, -3]


@pytest.mark.parametrize("response", [lambda: "B", lambda: error(400, "logprobs is not supported with this model")])
def test_a_server_without_log_probabilities_stops_the_model(project, provider, response):
    quiz(project, count=50)
    project.api(provider, max_workers=1)
    provider.script = lambda call: response()
    assert not project.evaluate()
    assert "`method: generate`" in project.status("quiz")["error"]
    assert len(provider.calls) <= 3


def test_a_paid_reply_without_log_probabilities_counts_as_spent(project, provider):
    quiz(project, count=2)
    project.api(provider, max_workers=1, retries=1, price={"input": 1e5, "output": 0})
    provider.script = lambda call: "B" if len(provider.calls) == 3 else first_token({"B": 0.9})(call)
    assert project.evaluate()
    assert read_summary(project.results).spent == pytest.approx(provider.paid) == 3


def test_openai_may_weigh_letters_but_not_text(project):
    dataset = quiz(project)
    project.models["m"] = {"base_url": "https://api.openai.com/v1", "model": "gpt-4.1"}
    parse_config(project.config, project.folder)
    dataset["weigh"] = "text"
    with pytest.raises(UserError, match="cannot do `method: loglikelihood`"):
        parse_config(project.config, project.folder)
