"""Errors in the words of real providers, and what a run makes of each kind."""

import json
import re
from pathlib import Path

import pytest
from aiohttp import web
from project import read_lines
from provider import answer, completion, error


def case(provider, status, right, message, **fields):
    return {"provider": provider, "status": status, "body": {"error": {"message": message, **fields}}, "right": right}


def ended(provider, right, finish_reason, **choice):
    body = {"choices": [{"finish_reason": finish_reason, **choice}]}
    return {"provider": provider, "status": 200, "body": body, "right": right}


WAIT, STOP = "wait and retry", "stop the model"
# The lines with a `request` are about the Batch API, and are tested with it.
CASES = [line for line in read_lines(Path(__file__).with_name("server-errors.jsonl")) if "request" not in line] + [
    case("OpenAI", 400, "refused", "Flagged.", code="cyber_policy"),
    case("Azure", 400, "refused", "Filtered.", innererror={"code": "ResponsibleAIPolicyViolation"}),
    case("Moonshot", 400, "refused", "The request was rejected because it was considered high risk"),
    case("OpenRouter", 403, "refused", "The model requires moderation. Your input was flagged.", code=403),
    ended("Zhipu", "refused", "sensitive"),
    ended("Gemini", "refused", "RECITATION"),
    ended("Zhipu", "truncated", "model_context_window_exceeded"),
    ended("OpenRouter", "too_long", "error", error={"code": 400, "message": "The prompt is too long"}),
    case("Groq", 400, "no_answer", "Failed to generate JSON.", code="json_validate_failed"),
    case("Ollama", 500, "no_answer", "error parsing tool call: raw='{', err=unexpected end of JSON input"),
    case("SGLang", 400, "too_long", "Input length (4091 tokens) exceeds the maximum allowed length (4090 tokens)."),
    case("xAI", 400, "too_long", "This model's maximum prompt length is 131072 but the request has 200000 tokens."),
    case("TGI", 422, "too_long", "Input validation error: `inputs` must have less than 4095 tokens. Given: 5000"),
    case("DashScope", 400, "too_long", "InvalidParameter: Range of input length should be [1, 98304]"),
    case("LiteLLM", 400, "too_long", "litellm.ContextWindowExceededError: OpenAIException"),
    case("Bedrock", 429, WAIT, "Too many tokens, please wait before trying again."),
    case("Bedrock", 200, WAIT, "Too many requests.", type="throttlingException"),
    case("Anthropic", 529, WAIT, "Overloaded", type="overloaded_error"),
    case("Gemini", 429, WAIT, "You exceeded your current quota, please check your plan and billing details."),
    case("llama.cpp", 500, WAIT, "Context size has been exceeded."),
    case("a gateway", 500, WAIT, "Client.Timeout exceeded while awaiting headers: context deadline exceeded"),
    case("Azure", 500, WAIT, "The content filter service is unavailable."),
    case("OpenAI", 429, STOP, "You exceeded your current quota.", code="insufficient_quota"),
    case("Anthropic", 400, STOP, "You have reached your specified API usage limits."),
    case("DashScope", 400, STOP, "Make sure that your account is in good standing.", code="Arrearage"),
    case("LiteLLM", 400, STOP, "Budget has been exceeded!", type="budget_exceeded"),
    case("Anthropic", 413, "failed", "Request exceeds the maximum size", type="request_too_large"),
]


def cases(*rights):
    chosen = [case for case in CASES if case["right"].startswith(rights)]
    return pytest.mark.parametrize("case", chosen, ids=[f"{case['provider']} {case['right']}" for case in chosen])


def send(case):
    body, options = case["body"], {"status": case["status"], "headers": case.get("headers")}
    return web.Response(text=body, **options) if isinstance(body, str) else web.json_response(body, **options)


@pytest.mark.parametrize("api", sorted({case.get("api", "chat") for case in CASES}))
def test_an_error_about_the_prompt_is_its_outcome_and_is_not_retried(project, provider, api):
    outcomes = ("refused", "truncated", "no_answer", "too_long")
    chosen = [case for case in CASES if case["right"] in outcomes and case.get("api", "chat") == api]
    project.dataset("d", [{"question": number, "answer": 1} for number in range(len(chosen))], scorer="number")
    project.api(provider, api=api)
    provider.script = lambda call: send(chosen[int(re.search(r"\d+", call.prompt)[0])])
    assert project.evaluate()
    found = [(case["provider"], row["outcome"]) for case, row in zip(chosen, project.scores("d"), strict=True)]
    assert found == [(case["provider"], case["right"]) for case in chosen]
    assert (project.value("d"), len(provider.calls)) == (0, len(chosen))


@cases(WAIT)
def test_a_limit_or_fault_that_passes_is_waited_for(project, provider, case):
    project.sums(count=1, start=1)
    project.api(provider, retries=int(case["status"] >= 500))
    case = case | {"headers": case.get("headers") or {"retry-after-ms": "10"}}
    provider.script = lambda call: send(case) if len(provider.calls) == 1 else None
    assert project.evaluate()
    assert project.value() == 1


@cases(STOP)
def test_an_empty_account_stops_the_model_at_once(project, provider, case):
    project.sums()
    project.api(provider, max_workers=1)
    provider.script = lambda call: send(case)
    assert not project.evaluate()
    assert "out of credit" in project.status()["error"]
    assert len(provider.calls) == 1


@cases("failed")
def test_a_limit_on_bytes_is_not_blamed_on_the_model(project, provider, case):
    project.sums(count=1)
    project.api(provider)
    provider.script = lambda call: send(case)
    assert not project.evaluate()
    assert (project.row()["failed"], project.row()["too_long"], len(provider.calls)) == ("1", "0", 1)


def rejecting(*endings, status=400):
    return lambda call: error(status, "Rule 7b does not allow this.") if call.prompt.endswith(endings) else None


@pytest.mark.parametrize("status", [400, 403, 422, 451])
def test_one_rejected_prompt_is_left_out_with_bounds_and_the_servers_words(project, provider, status):
    project.sums(count=50, start=1000)
    project.api(provider, max_workers=4)
    provider.script = rejecting("+ 0?", status=status)
    assert project.evaluate()
    row = project.row()
    assert [row[key] for key in ("n", "rejected", "failed", "status")] == ["49", "1", "0", "done"]
    assert [float(row[key]) for key in ("value", "bound_low", "bound_high")] == pytest.approx([37 / 49, 0.74, 0.76])
    assert "Rule 7b does not allow this." in row["notes"]
    assert "Rule 7b" in project.scores()[0]["reason"]
    assert project.evaluate()
    assert len(provider.calls) == 50


@pytest.mark.parametrize("shards", [1, 4])
def test_more_than_a_few_rejections_fail_the_dataset_and_are_asked_again(project, provider, shards):
    project.sums(count=50)
    project.api(provider, shards=shards)
    provider.script = rejecting("+ 0?", "+ 1?")
    assert not project.evaluate()
    assert "Rule 7b" in project.row()["notes"] + (project.results / "summary.md").read_text()
    provider.script = lambda call: None
    assert project.evaluate()
    assert (project.row()["n"], len(provider.calls)) == ("50", 52)


def test_rejections_can_be_tolerated_as_failures_are(project, provider):
    project.sums(count=10, tolerate_failures=0.2)
    project.api(provider)
    provider.script = rejecting("+ 0?", "+ 1?")
    assert project.evaluate()
    assert project.row()["n"] == "8"


def test_a_server_that_rejects_every_prompt_fails_soon_with_the_cause(project, provider):
    project.sums(count=300)
    project.api(provider, max_workers=4)
    provider.script = rejecting("?")
    assert not project.evaluate()
    assert "Rule 7b" in project.status()["error"]
    assert len(provider.calls) < 150


def test_a_prompt_that_the_judges_server_rejects_is_left_out_too(project, provider, providers):
    judge = providers()
    judge.script = lambda call: error(400, "Rule 7b.") if "+ 0?" in call.prompt else "Verdict: [[correct]]"
    project.config["judges"] = {"j": {"base_url": judge.url, "model": "j"}}
    project.sums(count=50, scorer="judge")
    project.api(provider)
    assert project.evaluate()
    assert (project.value(), project.row()["rejected"]) == (1, "1")
    assert "the judge 'j': HTTP 400: Rule 7b." in project.row()["notes"]


def test_a_rejection_that_happens_to_name_a_parameter_does_not_stop_the_model(project, provider):
    project.sums(count=50, params={"temperature": 0.5})
    project.api(provider, max_workers=1)
    provider.script = lambda call: error(400, "No talk of temperature.") if "+ 9?" in call.prompt else None
    assert project.evaluate()


def test_commentary_is_not_joined_to_the_final_answer(project, provider):
    project.sums(count=1, start=84)
    project.api(provider, api="responses")
    content = [{"type": "output_text", "text": "84"}]
    output = [{"type": "message", "phase": phase, "content": content} for phase in ("commentary", "final_answer")]
    provider.script = lambda call: {"status": "completed", "output": output}
    assert project.evaluate()
    assert (project.predictions()[0]["response"], project.predictions()[0]["reasoning"]) == ("84", "84")


def test_a_response_that_used_its_whole_length_limit_is_truncated_whatever_its_status(project, provider):
    project.sums(count=1)
    project.api(provider, api="responses", params={"max_tokens": 16})
    output = [{"type": "message", "content": [{"type": "output_text", "text": "First,"}]}]
    provider.script = lambda call: {"status": "completed", "output": output, "usage": {"output_tokens": 16}}
    assert project.evaluate()
    assert project.row()["truncated"] == "1"


@pytest.mark.parametrize("arguments", ["{a: 1", "[1]"])
def test_a_model_whose_tool_arguments_are_not_json_is_told_and_goes_on(project, provider, arguments):
    (project.folder / "tools.py").write_text("def double(a: int) -> int:\n    return 2 * a\n")
    project.sums(count=1, start=1, functions=["tools.py:double"])
    project.api(provider)

    def script(call):
        question, *rest = call.body["messages"]
        if not rest:
            calls = [{"id": "1", "function": {"name": "double", "arguments": arguments}}]
            return completion(None, "tool_calls", tool_calls=calls)
        try:
            json.loads(rest[0]["tool_calls"][0]["function"]["arguments"]).items()
        except (ValueError, AttributeError):
            return error(400, "Expecting property name enclosed in double quotes")
        return answer(question["content"])

    provider.script = script
    assert project.evaluate()
    assert project.value() == 1
    assert provider.calls[1].prompt.startswith("Error")
