import asyncio
import json
import socket
import time

import pytest
from aiohttp import web
from provider import PASSING, completion, error

from evalmake.errors import UserError
from evalmake.models.backends.api import replicas


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried(project, provider, fault):
    project.sums(count=4)
    project.api(provider, timeout=1 if fault == "hang" else 60)
    provider.script = lambda call: PASSING[fault](call) if len(provider.calls) <= 2 else None
    assert project.evaluate()
    assert (project.value(), len(provider.calls)) == (0.75, 6)


def test_a_hang_is_named_and_time_in_our_queue_does_not_count(project, provider):
    project.sums(count=12)
    project.api(provider, timeout=1, max_workers=1, retries=0)
    provider.script = lambda call: asyncio.sleep(60 if "+ 0?" in call.prompt else 0)
    project.evaluate()
    assert project.row()["failed"] == "1"
    assert "no reply within 1 s" in project.status()["error"]


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (lambda: error(401), "the key was rejected"),
        (lambda: error(404, "no such model", code="model_not_found"), "check `model`"),
        (lambda: error(400, "x is not a valid model ID"), "check `model`"),
        (lambda: error(429, type="insufficient_quota"), "out of credit"),
        (lambda: error(429, code="project_spend_limit_exceeded"), "out of credit"),
        (lambda: error(200, code=402), "out of credit"),
        (lambda: error(429, headers={"retry-after": "86400"}), "does not lift"),
    ],
)
def test_what_waiting_cannot_fix_stops_that_model_alone_and_keeps_its_work(project, provider, response, cause):
    project.sums("a", 4)
    project.sums("b", 8)
    project.api(provider, max_workers=1)
    project.api(provider, "other")
    provider.script = lambda call: response() if call.body["model"] == "m" and "2000" in call.prompt else None
    assert not project.evaluate()
    assert cause in project.status("b")["error"]
    assert len(provider.calls) == 12 + 4 + 1
    assert project.value("a") == project.value("b", "other") == 0.75


def test_a_dead_address_is_named(project, provider):
    project.sums(count=50)
    project.api(provider, retries=10**6, max_workers=2)
    provider.stop()
    assert not project.evaluate()
    assert f"cannot connect to 127.0.0.1:{provider.port}" in project.status()["error"]


def test_a_dataset_that_always_fails_is_given_up_and_the_next_goes_on(project, provider):
    project.sums("bad", 300)
    project.sums()
    project.api(provider, retries=0, max_workers=4)
    provider.script = lambda call: error(500) if "1000 +" in call.prompt else None
    project.evaluate()
    assert len(provider.calls) < 150
    assert project.value() == 0.75


def test_throttling_uses_no_attempts_even_when_it_says_quota(project, provider):
    project.sums(count=1)
    project.api(provider, retries=0)
    throttle = {"message": "insufficient quota for this minute", "headers": {"retry-after-ms": "10"}}
    provider.script = lambda call: error(429, **throttle) if len(provider.calls) <= 12 else None
    assert project.evaluate()


@pytest.mark.parametrize("status", [413, 429])
def test_a_request_over_the_accounts_limit_is_neither_scored_nor_waited_for(project, provider, status):
    project.sums(count=1)
    project.api(provider)
    provider.script = lambda call: error(status, "Request too large for m on tokens per min (TPM): Limit 6000")
    assert not project.evaluate()
    assert (project.row()["failed"], len(provider.calls)) == ("1", 1)


def test_a_strict_limit_is_waited_for(project, provider):
    project.sums(count=12)
    project.api(provider, retries=0)
    admitted = []

    def five_in_half_a_second(call):
        if sum(call.time - then < 0.5 for then in admitted) >= 5:
            return error(429, headers={"retry-after": "1"})
        admitted.append(call.time)

    provider.script = five_in_half_a_second
    assert project.evaluate()
    assert admitted[5] - admitted[0] >= 1
    assert len(provider.calls) < 24


def test_a_limit_on_requests_in_flight_uses_no_attempts(project, provider):
    project.sums(count=40)
    project.api(provider, retries=0, max_workers=8)
    full = {"headers": {"retry-after-ms": "10"}}
    provider.script = lambda call: error(429, **full) if provider.in_flight["m"] > 3 else asyncio.sleep(0.01)
    assert project.evaluate()
    assert (project.value(), provider.paid) == (0.75, 40)


def test_headers_slow_us_down_before_any_rejection(project, provider):
    project.sums(count=2)
    project.api(provider, max_workers=1)
    headers = {"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "0m0.4s"}
    provider.script = lambda call: web.json_response(completion("1"), headers=headers)
    began = time.monotonic()
    project.evaluate()
    assert provider.calls[1].time - began >= 0.4


@pytest.mark.parametrize("limit", [{"rpm": 2400}, {"tpm": 2400 * 100, "params": {"max_tokens": 92}}])
def test_a_stated_limit_holds_over_shards_and_over_an_account(project, provider, limit):
    project.sums(count=16)
    project.api(provider, shards=2, account="ours", **limit)
    project.api(provider, "other", account="ours", params=limit.get("params", {}))
    began = time.monotonic()
    assert project.evaluate()
    # Each of the three jobs sends its first request at once; the rest come at 40 a second at most.
    assert all(call.time - began >= (number - 4) / 40 for number, call in enumerate(provider.calls))


@pytest.mark.parametrize(
    ("response", "outcome"),
    [
        (lambda: error(400, code="content_policy_violation"), "refused"),
        (lambda: completion(None, "content_filter"), "refused"),
        (lambda: completion(None, refusal="No. The answer is 1001."), "refused"),
        (lambda: error(400, code="context_length_exceeded"), "too_long"),
        (lambda: error(400, "This model's maximum context length is 9 tokens."), "too_long"),
        (lambda: error(500, type="exceed_context_size_error"), "too_long"),
        (lambda: error(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."), "too_long"),
        (lambda: error(413, "The prompt is too long."), "too_long"),
        (lambda: completion(None, "length", reasoning_content="It is 1001"), "truncated"),
        (lambda: completion("<think>It is 1001", "length"), "truncated"),
        (lambda: completion("I wonder."), "no_answer"),
    ],
)
def test_what_the_model_does_is_counted_kept_and_not_retried(project, provider, response, outcome):
    project.sums(count=4)
    project.api(provider)
    provider.script = lambda call: response() if "+ 1?" in call.prompt else None
    assert project.evaluate()
    project.sums("again", 4, start=1000)
    assert project.evaluate()
    probes = 1 if outcome == "too_long" else 0  # The rerun asks, free of charge, whether the context has grown.
    assert (project.row("again")[outcome], project.row()["n"], project.value(), len(provider.calls)) == (
        "1",
        "4",
        0.5,
        4 + probes,
    )


def test_tolerated_failures_leave_the_denominator_and_show_bounds(project, provider):
    project.sums(count=10, start=1003, tolerate_failures=0.2)
    project.api(provider, retries=0, shards=2)
    provider.script = lambda call: error(500) if call.prompt.endswith(("+ 0?", "+ 1?")) else None
    assert project.evaluate()
    row = project.row()
    assert [row[key] for key in ("value", "n", "failed", "bound_low", "bound_high")] == ["0.75", "8", "2", "0.6", "0.8"]
    provider.script = lambda call: None
    project.evaluate()
    assert (project.row()["n"], len(provider.calls)) == ("10", 12)


def test_the_tolerance_is_for_the_dataset_and_not_for_each_shard(project, provider):
    project.sums(count=20, tolerate_failures=0.25)
    project.api(provider, retries=0, shards=4)
    provider.script = lambda call: error(500) if call.prompt.endswith(("+ 0?", "1?", "2?", "+ 3?")) else None
    assert not project.evaluate()
    assert (project.row()["failed"], project.row()["value"]) == ("6", "")


def test_a_rejected_default_is_dropped_and_a_length_field_renamed(project, provider):
    project.sums()
    project.api(provider, params={"max_tokens": 9}, max_workers=1)

    def reasoning_model(call):
        for name in call.body.keys() & {"max_tokens", "temperature"}:
            return error(400, f"Unsupported parameter: '{name}'.", param=name)

    provider.script = reasoning_model
    assert project.evaluate()
    assert len(provider.calls) == 10
    assert project.status()["meter"]["settings"] == [{"max_completion_tokens": 9, "model": "sim"}]


def test_replies_made_without_a_default_are_not_served_once_the_user_sets_that_value(project, provider):
    project.sums()
    model = project.api(provider, max_workers=1)
    provider.script = lambda call: error(400, "temperature must be 1") if "temperature" in call.body else "0"
    assert project.evaluate()
    model["params"] = {"temperature": 0}
    assert not project.evaluate()
    assert "params: {temperature: null}" in project.status()["error"]
    provider.script = lambda call: None
    for params, value in [({"temperature": 0}, 0.75), ({}, 0)] * 2:
        model["params"] = params
        assert project.evaluate()
        assert (project.value(), provider.paid) == (value, 16)


def test_a_default_survives_a_complaint_that_only_mentions_it(project, provider):
    project.sums()
    project.api(provider, max_workers=1)
    provider.script = lambda call: error(400, "bad prompt in {temperature: 0}") if "+ 0?" in call.prompt else None
    project.evaluate()
    assert provider.calls[-1].body["temperature"] == 0


def test_a_rejected_choice_of_the_users_stops_and_names_the_line(project, provider):
    project.sums(count=99, params={"temperature": 0.2})
    project.api(provider, max_workers=1)
    provider.script = lambda call: error(400, "temperature must be 1") if "temperature" in call.body else None
    assert not project.evaluate()
    assert "params: {temperature: null}" in project.status()["error"]
    assert len(provider.calls) == 1
    project.models["m"]["params"] = {"temperature": None}
    assert project.evaluate()


def test_extra_body_is_refused_since_a_server_would_ignore_it(project, provider):
    project.sums()
    project.api(provider, params={"extra_body": {"top_k": 20}})
    with pytest.raises(UserError, match="straight under `params`"):
        project.evaluate()


def test_the_users_parameters_beat_the_tasks_and_each_repeat_has_its_own_seed(project, provider):
    project.sums(count=1, repeats=3, params={"temperature": 0, "seed": 5})
    project.api(provider, params={"temperature": 0.8})
    project.evaluate()
    assert sorted((call.body["temperature"], call.body["seed"]) for call in provider.calls) == [
        (0.8, 5),
        (0.8, 6),
        (0.8, 7),
    ]


@pytest.mark.parametrize(
    "reply",
    [
        completion("8", reasoning="not 7"),
        completion("\n\n8", reasoning_content="not 7"),
        completion("8", reasoning_details=[{"type": "reasoning.text", "text": "not 7"}]),
        completion("<think>not 7</think>\n\n8"),
        completion("not 7\n</think>\n\n8\n\nQuestion: 9"),
        completion(
            [{"type": "thinking", "thinking": [{"type": "text", "text": "not 7"}]}, {"type": "text", "text": "8"}]
        ),
    ],
)
def test_reasoning_is_kept_apart_and_stop_strings_do_not_fire_in_it(project, provider, reply):
    project.sums(count=1, start=8)
    project.api(provider, params={"stop": ["\n\n"]})
    provider.script = lambda call: reply
    project.evaluate()
    assert [project.predictions()[0][key] for key in ("response", "reasoning")] == ["8", "not 7"]
    assert provider.calls[0].body.keys() == {"model", "messages", "temperature"}


def test_thinking_cut_off_before_its_only_tag_is_not_graded_and_is_called_out(project, provider):
    project.sums(count=4, start=0)
    project.api(provider)
    provider.script = lambda call: (
        completion("So 1", "length") if "+ 1?" in call.prompt else f"Hm.</think>{call.prompt[-2]}"
    )
    project.evaluate()
    assert (project.value(), project.row()["truncated"]) == (0.75, "1")
    assert "25% truncated: raise max_tokens" in (project.results / "summary.md").read_text()


def test_a_reply_past_the_limit_fails_at_once(project, provider, monkeypatch):
    monkeypatch.setattr(replicas, "MAX_REPLY_BYTES", 1 << 20)
    project.sums(count=1)
    project.api(provider)
    provider.script = lambda call: web.Response(body=b" " * (2 << 20))
    assert not project.evaluate()
    assert ("larger than the limit" in project.status()["error"], len(provider.calls)) == (True, 1)


def test_half_an_emoji_in_a_reply_is_stored(project, provider):
    project.sums(count=1)
    project.api(provider)
    provider.script = lambda call: web.Response(text=json.dumps(completion("1000 \ud83d")))
    assert project.evaluate()
    assert project.value() == 1


def test_replicas_share_the_work_and_a_dead_one_is_taken_back(project, providers):
    first, second = providers(), providers()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    project.sums(count=100)
    project.api(first, base_url=[first.url, second.url, f"http://127.0.0.1:{port}/v1"], max_workers=3, retries=0)
    late = []

    async def script(call):
        if first.calls[9:10] == [call]:
            late.append(await asyncio.to_thread(providers, port=port))
        await asyncio.sleep(0.01 if len(first.calls) < 10 or (late and late[0].calls) else 0.3)

    first.script = second.script = script
    assert project.evaluate()
    assert min(first.paid, second.paid) >= 8
    assert late[0].paid > 0
    assert first.paid + second.paid + late[0].paid == 100


@pytest.mark.parametrize("sign", ["model", "weights"])
def test_new_weights_under_an_old_name_are_never_mixed_in(project, provider, sign):
    dataset, model = project.sums(limit=4), project.api(provider)
    said = {"model": "v1", "weights": "/v1"}

    async def models(request):
        return web.json_response({"data": [{"id": "m", "root": said["weights"]}]})

    provider.routes["GET /v1/models"] = models
    provider.script = lambda call: completion("1") | {"model": said["model"]}
    project.evaluate()
    said[sign], dataset["limit"] = "v2", 8
    assert not project.evaluate()
    assert '`revision: "v2"`' in project.status()["error"]
    model["revision"] = "v2"
    assert project.evaluate()
    assert provider.paid == 4 + 8


def test_a_method_that_the_api_lacks_is_refused_with_the_line_that_skips_it(project, provider):
    project.sums(method="loglikelihood")
    project.api(provider, api="responses")
    project.api(provider, "able")
    del project.datasets["sums"]["scorer"]
    with pytest.raises(UserError, match=r"`models: \[able\]`"):
        project.evaluate()
