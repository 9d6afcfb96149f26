import asyncio
import json
import random

import pytest
from aiohttp import web
from provider import answer, completion, cut, error

from evalmake.errors import UserError
from evalmake.models.backends.api import stream_policy, streams
from evalmake.models.backends.api.replicas import parse

USAGE = {"prompt_tokens": 10, "completion_tokens": 5}


def encoded(events):
    return "".join(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n" for event in events).encode()


def sse(events):
    return web.Response(body=encoded(events), content_type="text/event-stream")


def delta(finish=None, **fields):
    return {"model": "sim", "choices": [{"index": 0, "delta": fields, "finish_reason": finish}], "usage": None}


def chat_events(call):
    usage = [{"choices": [], "usage": USAGE}] if call.body.get("stream_options") else []
    return [
        *(delta(role="assistant", content=letter) for letter in answer(call.prompt)),
        delta("stop"),
        *usage,
        "[DONE]",
    ]


def streams_if_asked(call):
    return sse(chat_events(call)) if call.body.get("stream") else None


def assembled(path, data, sizes=lambda: 1 << 20):
    async def chunks():
        start = 0
        while start < len(data):
            end = start + sizes()
            yield data[start:end]
            start = end

    return parse(asyncio.run(streams.assemble(path, chunks())))


def test_a_streamed_reply_is_scored_and_costed_and_serves_a_plain_request(project, provider):
    project.sums()
    model = project.api(provider, stream=True, price={"input": 1e6, "output": 2e6})
    provider.script = streams_if_asked
    assert project.evaluate()
    assert project.value() == 0.75
    assert float(project.table("usage.csv")[0]["cost"]) == 8 * 20
    model["stream"] = False
    project.sums("again", start=1000)
    assert project.evaluate()
    assert [call.body.get("stream") for call in provider.calls] == [True] * 8


@pytest.mark.parametrize("seed", range(20))
def test_however_a_reply_is_cut_into_events_and_packets_it_comes_out_whole(seed):
    rng = random.Random(seed)

    def pieces(text):
        """Cut between UTF-16 units, as servers written in JavaScript do."""
        units = text.encode("utf-16-le")
        cuts = sorted(rng.choices(range(0, len(units) + 1, 2), k=6))
        return [units[a:b].decode("utf-16-le", "surrogatepass") for a, b in zip([0, *cuts], [*cuts, None], strict=True)]

    text, reasoning, *arguments = ("".join(rng.choices('aa \n\r\u2028é北😀"data:', k=20)) for _ in range(4))
    events = [{"id": "", "model": "", "choices": []}]
    events += [delta(role="assistant", reasoning_content=piece, content=None) for piece in pieces(reasoning)]
    events += [delta(content=piece) for piece in pieces(text)]
    events += [delta(tool_calls=[{"index": i, "id": f"c{i}", "function": {"name": "add"}}]) for i in (0, 1)]
    for both in zip(*map(pieces, arguments), strict=True):
        events += [delta(tool_calls=[{"index": i, "function": {"arguments": both[i]}}]) for i in (0, 1)]
    data = b": keep-alive\n\n" + encoded([*events, delta("tool_calls"), {"choices": [], "usage": USAGE}, "[DONE]"])
    data = data.replace(b"\\u5317", "北".encode()).replace(b"\n", rng.choice([b"\n", b"\r\n"]))
    body = assembled("/chat/completions", data, lambda: rng.randint(1, 60))
    calls = [{"index": i, "id": f"c{i}", "function": {"name": "add", "arguments": arguments[i]}} for i in (0, 1)]
    message = {"role": "assistant", "content": text, "reasoning_content": reasoning, "tool_calls": calls}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
    assert body == {"model": "sim", "usage": USAGE, "choices": [choice]}


def test_calls_that_share_an_index_stay_apart_and_keep_their_signatures():
    calls = [
        {"index": 0, "id": name, "function": {"name": "f", "arguments": "{}"}, "extra_content": {"signature": name}}
        for name in "ab"
    ]
    events = [*(delta(tool_calls=[call]) for call in calls), delta("stop")]
    assert assembled("/chat/completions", encoded(events))["choices"][0]["message"]["tool_calls"] == calls


def test_thinking_that_comes_as_parts_is_kept_apart_from_an_answer_that_comes_as_text(project, provider):
    project.sums(count=1)
    project.api(provider, stream=True)
    thinking = [{"type": "thinking", "thinking": [{"type": "text", "text": "not 7"}]}]
    provider.script = lambda call: sse(
        [delta(content=""), delta(content=thinking), delta(content="10"), delta("stop", content="00")]
    )
    assert project.evaluate()
    assert [project.predictions()[0][key] for key in ("response", "reasoning")] == ["1000", "not 7"]


def test_the_completions_and_responses_apis_stream_too(project, provider):
    project.sums(count=4)
    for api in ("completions", "responses"):
        project.api(provider, api, api=api, stream=True)

    def script(call):
        if call.body["model"] == "completions":
            letters = [{"choices": [{"text": letter, "finish_reason": None}]} for letter in answer(call.prompt)]
            return sse([*letters, {"choices": [{"text": "", "finish_reason": "stop"}]}, "[DONE]"])
        item = {"type": "message", "content": [{"type": "output_text", "text": answer(call.prompt)}]}
        return sse(
            [
                {"type": "response.created", "response": {"status": "in_progress", "output": []}},
                {"type": "response.output_item.done", "item": item},
                {"type": "response.completed", "response": {"status": "completed", "error": None, "output": []}},
            ]
        )

    provider.script = script
    assert project.evaluate()
    assert project.value(model="completions") == project.value(model="responses") == 0.75


async def cut_in_the_middle(call):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(call.request)
    await response.write(encoded([delta(content="The answer is 7")]))
    call.request.transport.close()
    return response


BROKEN = {
    "cut": cut_in_the_middle,
    "ended early": lambda call: sse([delta(content="The answer is 7")]),
    "done with no finish reason": lambda call: sse([delta(content="The answer is 7"), "[DONE]"]),
    "error event": lambda call: sse([delta(content="7"), {"error": {"message": "oops"}}, delta("stop"), "[DONE]"]),
    "aborted": lambda call: sse([delta(content="7"), delta("abort"), "[DONE]"]),
    "an unreadable event": lambda call: sse([delta(content="7"), '{"choi', delta("stop")]),
    "empty": lambda call: sse([]),
}


@pytest.mark.parametrize("query", ["", "?api-version=1"], ids=["plain", "sdk"])
@pytest.mark.parametrize("fault", BROKEN)
def test_a_stream_that_breaks_off_is_asked_again_and_never_scored(project, provider, fault, query):
    project.sums(count=1, start=1001)
    project.api(provider, stream=True, base_url=provider.url + query)
    provider.script = lambda call: BROKEN[fault](call) if len(provider.calls) == 1 else streams_if_asked(call)
    assert project.evaluate()
    assert (project.value(), len(provider.calls)) == (1, 2)


def test_an_error_in_a_stream_means_what_it_means_in_a_plain_reply(project, provider):
    project.sums(count=1)
    project.api(provider, stream=True)
    provider.script = lambda call: sse([{"error": {"message": "Too long", "code": "context_length_exceeded"}}])
    assert project.evaluate()
    assert project.row()["too_long"] == "1"


@pytest.mark.parametrize(
    "complaint",
    [
        "This model only support stream mode, please enable the stream parameter to access the model.",
        "parameter.enable_thinking must be set to false for non-streaming calls",
        "Requests with max_tokens > 4096 must have stream=true",
    ],
)
def test_a_provider_that_demands_streaming_gets_it_unasked(project, provider, complaint):
    project.sums(count=4)
    project.api(provider, max_workers=1, retries=0, params={"max_tokens": 9000, "enable_thinking": True})
    provider.script = lambda call: streams_if_asked(call) or error(400, complaint)
    assert project.evaluate()
    assert (project.value(), len(provider.calls)) == (0.75, 5)


@pytest.mark.parametrize(
    ("fault", "long_wait", "streamed"),
    [
        (lambda call: error(504), 999, True),
        (lambda call: error(524), 999, True),
        (cut, 0, True),
        (cut, 999, False),
        (lambda call: error(500), 0, False),
    ],
)
def test_streaming_starts_once_a_gateway_cuts_a_long_request(
    project, provider, monkeypatch, fault, long_wait, streamed
):
    monkeypatch.setattr(stream_policy, "LONG_WAIT", long_wait)
    project.sums(count=4)
    project.api(provider, max_workers=1)
    provider.script = lambda call: fault(call) if len(provider.calls) == 1 else streams_if_asked(call)
    assert project.evaluate()
    assert project.value() == 0.75
    assert [call.body.get("stream", False) for call in provider.calls] == [False] + [streamed] * 4


def test_stream_false_holds_whatever_the_gateway_does(project, provider):
    project.sums(count=2)
    project.api(provider, stream=False)
    provider.script = lambda call: error(504) if len(provider.calls) == 1 else None
    assert project.evaluate()
    assert not any("stream" in call.body for call in provider.calls)


def test_a_provider_that_refuses_streaming_goes_back_to_plain_replies(project, provider):
    project.sums(count=4)
    project.api(provider, max_workers=1)

    def script(call):
        if call.body.get("stream"):
            return error(400, "Your organization must be verified to stream this model.")
        return error(504) if len(provider.calls) == 1 else None

    provider.script = script
    assert project.evaluate()
    assert (project.value(), len(provider.calls)) == (0.75, 6)


def test_a_server_may_reject_stream_options_or_ignore_stream(project, provider):
    project.sums(count=4)
    project.api(provider, stream=True, max_workers=1)
    provider.script = lambda call: (
        error(422, "stream_options: Extra inputs are not permitted")
        if "stream_options" in call.body
        else completion(answer(call.prompt))
    )
    assert project.evaluate()
    assert (project.value(), len(provider.calls)) == (0.75, 5)


def test_a_stream_that_is_not_labelled_as_one_is_read(project, provider):
    project.sums(count=4)
    project.api(provider, stream=True, retries=0)
    provider.script = lambda call: web.Response(body=encoded(chat_events(call)))
    assert project.evaluate()
    assert project.value() == 0.75


def test_a_stream_past_the_limit_fails_at_once(project, provider, monkeypatch):
    monkeypatch.setattr(streams, "MAX_STREAM_BYTES", 1000)
    project.sums(count=1)
    project.api(provider, stream=True)
    provider.script = streams_if_asked
    assert not project.evaluate()
    assert "larger than the limit" in project.status()["error"]
    assert len(provider.calls) == 1


def test_a_batch_cannot_be_streamed(project, provider):
    project.sums()
    project.api(provider, stream=True, batch=True)
    with pytest.raises(UserError, match="cannot be streamed"):
        project.evaluate()
