import base64
import json
import random

import pytest
from anthropic_server import AnthropicServer, blocks_of, events_of, failure, prompt_of, server_sent, text

from evalmake.errors import UserError
from evalmake.models import retry
from evalmake.models.backends.api import settings
from evalmake.models.backends.api.prompt_cache import PromptCache

THOUGHT = {"type": "thinking", "thinking": "Not 7.", "signature": "c2lnbmVk"}
LONG_TEXT = "Add the numbers with care. " * 200
either_way = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@pytest.fixture(autouse=True)
def short_outages(monkeypatch):
    monkeypatch.setattr(retry, "MAX_OUTAGE_SECONDS", 1)


@pytest.fixture
def server(provider):
    return AnthropicServer(provider)


def claude(project, server, /, **keys):
    return project.api(server, **{"api": "anthropic", "max_workers": 1, **keys})


@either_way
def test_claude_thinks_and_answers_with_no_setting_but_thinking(project, server, stream):
    project.sums(count=2, start=1001, system="Add.")
    claude(project, server, stream=stream, params={"thinking": {"type": "enabled", "budget_tokens": 30_000}})
    server.script = lambda body: [THOUGHT, text("10"), text("01")]
    assert project.evaluate()
    prediction = project.predictions()[0]
    assert (prediction["response"], prediction["reasoning"]) == ("1001", "Not 7.")
    assert (prediction["usage"]["input_tokens"], prediction["usage"]["output_tokens"]) == (21, 5)
    assert server.calls[-1].body["system"][0]["text"] == "Add."
    assert server.calls[-1].headers["anthropic-version"]


@pytest.mark.parametrize(("limit", "streamed"), [(100, False), (64_000, True)])
def test_a_reply_that_may_take_ten_minutes_is_streamed_unasked(project, server, limit, streamed):
    project.sums(count=4)
    claude(project, server, base_url=f"{server.url}/v1", params={"max_completion_tokens": limit})
    assert project.evaluate()
    assert project.value() == 0.75
    assert {(call.body["max_tokens"], "stream" in call.body) for call in server.calls} == {(limit, streamed)}


@either_way
def test_signed_thinking_goes_back_unchanged_with_the_tools_results(project, server, stream):
    (project.folder / "tools.py").write_text('def add(a: int, b: int):\n    """Add."""\n    return a + b\n')
    project.sums(count=1, functions=["tools.py:add"])
    claude(project, server, stream=stream, prompt_cache=False)
    calls = [{"type": "tool_use", "id": f"t{b}", "name": "add", "input": {"a": 1000, "b": b}} for b in (0, 1)]
    turn = [THOUGHT, {"type": "redacted_thinking", "data": "b3BhcXVl"}, text("Let me add."), *calls]
    server.script = lambda body: (
        {"content": turn, "stop_reason": "tool_use"} if len(body["messages"]) == 1 else [text("1000")]
    )
    assert project.evaluate()
    assert project.value() == 1
    body = server.calls[-1].body
    results = [{"type": "tool_result", "tool_use_id": f"t{b}", "content": str(1000 + b)} for b in (0, 1)]
    assert body["messages"][1:] == [{"role": "assistant", "content": turn}, {"role": "user", "content": results}]
    assert (body["tools"][0]["name"], body["tools"][0]["input_schema"]["required"]) == ("add", ["a", "b"])


def test_an_image_is_sent_as_a_block(project, server):
    png = b"\x89PNG\r\n\x1a\n" + bytes(40)
    (project.folder / "a.png").write_bytes(png)
    project.dataset("d", [{"question": "What is 1 + 2?", "answer": 3, "file": "a.png"}], images="file", scorer="number")
    claude(project, server)
    assert project.evaluate()
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(png).decode()}
    assert server.calls[0].body["messages"][0]["content"][0] == {"type": "image", "source": source}


@either_way
@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (lambda: {"content": [THOUGHT], "stop_reason": "max_tokens"}, "truncated"),
        (lambda: {"content": [text("So")], "stop_reason": "model_context_window_exceeded"}, "truncated"),
        (lambda: {"content": [], "stop_reason": "refusal"}, "refused"),
        (lambda: failure(400, "invalid_request_error", "prompt is too long: 201000 tokens > 200000"), "too_long"),
    ],
)
def test_what_claude_does_is_counted(project, server, stream, reply, outcome):
    project.sums(count=4)
    claude(project, server, stream=stream)
    server.script = lambda body: reply() if "+ 1?" in prompt_of(body) else None
    assert project.evaluate()
    assert project.row()[outcome] == "1"


HALF = list(events_of({"content": [text("It is 7")], "stop_reason": "end_turn", "usage": {"output_tokens": 3}}))[:-2]


@pytest.mark.parametrize(
    "fault",
    [
        lambda: failure(529, "overloaded_error", "Overloaded"),
        lambda: server_sent(HALF),
        lambda: server_sent([*HALF, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]),
    ],
)
def test_an_overload_or_half_a_stream_is_asked_again_by_us_alone(project, server, fault):
    project.sums(count=1, start=1001)
    model = claude(project, server, stream=True, retries=0)
    server.script = lambda body: fault() if len(server.calls) < 3 else None
    assert not project.evaluate()
    assert len(server.calls) == 1
    model["retries"] = 1
    assert project.evaluate()
    assert project.value() == 1


def cached_share(project):
    usage = [row["usage"] for row in project.predictions()]
    return [sum(u.get(key, 0) for u in usage) / len(LONG_TEXT) for key in ("cached_tokens", "cache_write_tokens")]


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize(("place", "reads"), [("system", 7), ("intro", 6)])
def test_a_shared_prefix_is_written_to_the_cache_once_and_then_read(project, server, place, reads, batch):
    project.sums(**{place: LONG_TEXT})
    claude(project, server, batch=batch)
    assert project.evaluate()
    assert project.value() == 0.75
    assert cached_share(project) == pytest.approx([reads, 1], rel=0.01)


def test_prompts_that_share_nothing_pay_for_no_cache_writes(project, server):
    project.sums(prompt="{{ question }}\n\n" + LONG_TEXT + "\n\nGo.")
    claude(project, server)
    assert project.evaluate()
    assert cached_share(project) == [0, 0]


def test_the_users_own_breakpoints_are_the_only_ones(project, server):
    project.sums(count=3, intro=LONG_TEXT)
    claude(project, server, params={"system": [text("Add.") | {"cache_control": {"type": "ephemeral", "ttl": "1h"}}]})
    assert project.evaluate()
    assert json.dumps(server.calls[-1].body).count("cache_control") == 1
    assert server.calls[-1].body["system"][0]["cache_control"]["ttl"] == "1h"


def test_a_server_with_no_cache_gets_each_text_in_one_piece(project, server):
    server.has_cache = False
    project.sums(intro=LONG_TEXT)
    claude(project, server)
    assert project.evaluate()
    assert {len(blocks_of(call.body["messages"][0])) for call in server.calls} == {1}


@pytest.mark.parametrize("seed", range(5))
def test_breakpoints_never_change_a_prompts_text_or_pass_the_apis_limits(seed):
    rng = random.Random(seed)
    cache = PromptCache()
    for _ in range(60):
        texts = ["".join(rng.choices([LONG_TEXT, "\n\n", "\n\né"], k=5)) + "?" for _ in range(rng.randint(1, 4))]
        body = {"system": [text("Add.")], "messages": [{"role": "user", "content": words} for words in texts]}
        before = json.dumps(body)
        marked = cache.marked(body, may_split=True)
        assert json.dumps(body) == before
        assert ["".join(block["text"] for block in blocks_of(message)) for message in marked["messages"]] == texts
        assert all(block["text"].strip() for message in marked["messages"] for block in blocks_of(message))
        assert json.dumps(marked).count("cache_control") <= 4


@pytest.mark.parametrize("mishap", ["none", "expiry", "lost response"])
def test_a_message_batch_bills_each_reply_once_at_half_price(project, server, mishap):
    project.sums()
    claude(project, server, batch=True, params={"max_tokens": 50}, price={"input": 0, "output": 1e6})
    too_long = failure(400, "invalid_request_error", "prompt is too long: 201000 tokens > 200000 maximum")
    server.script = lambda body: too_long if "+ 0?" in prompt_of(body) else None

    def lose_response():
        server.add_batch([{"custom_id": f"another-model-{i}", "result": {"type": "expired"}} for i in range(8)])
        return failure(502, "api_error", "Bad gateway")

    if mishap == "expiry":
        server.expire_after = 5
    if mishap == "lost response":
        server.after_create = lose_response
    assert project.evaluate()
    assert len(server.batches) == (1 if mishap == "none" else 2)
    assert (project.value(), project.row()["too_long"], len(server.billed)) == (0.75, "1", 7)
    assert float(project.table("usage.csv")[0]["cost"]) == 7 * 5 / 2
    assert not list(project.folder.glob("store/models/*/batches/*"))


@pytest.mark.parametrize("created", [True, False])
def test_a_restart_finds_out_whether_the_message_batch_was_created(project, provider, server, created):
    project.sums()
    claude(project, server, batch=True)
    routes = provider.routes

    async def create_and_lock_out(request):
        if created:
            await server.create_batch(request)
        return failure(401, "authentication_error", "invalid key")

    provider.routes = {"POST /v1/messages/batches": create_and_lock_out}
    assert not project.evaluate()
    provider.routes = routes
    assert project.evaluate()
    assert (project.value(), len(server.billed), len(server.batches)) == (0.75, 8, 1)


@pytest.fixture
def ambient_variables(monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "private-123")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Mine: private-123\nauthorization: private-123")
    monkeypatch.setenv("KEY", "stand-in-key-0123")


def sent_ambient_variables(server):
    return any("private" in value for call in server.calls for value in call.headers.values())


def test_anthropics_variables_go_to_no_other_address(project, server, ambient_variables):
    project.sums(count=1)
    claude(project, server)
    claude(project, server, name="keyed", api_key_env="KEY")
    assert project.evaluate()
    keys = {call.body["model"]: call.headers.get("authorization") for call in server.calls}
    assert keys == {"m": None, "keyed": "Bearer stand-in-key-0123"}
    assert not sent_ambient_variables(server)


@either_way
def test_bedrock_gets_signed_requests(project, server, monkeypatch, ambient_variables, stream):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "STANDIN")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "stand-in-secret")
    for name in ("AWS_PROFILE", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.delenv(name, raising=False)
    project.sums(count=4)
    claude(project, server, cloud="bedrock", region="us-east-1", model="anthropic.claude-v1:0", stream=stream)
    assert project.evaluate()
    assert project.value() == 0.75
    call = server.calls[0]
    assert call.request.path == "/model/anthropic.claude-v1:0/invoke" + ("-with-response-stream" if stream else "")
    assert call.headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=STANDIN/")
    signed = call.headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    assert all(name in call.headers for name in signed)
    assert not sent_ambient_variables(server)


@either_way
def test_vertex_gets_its_project_region_and_token(project, server, ambient_variables, stream):
    project.sums(count=4)
    claude(project, server, cloud="vertex", region="us-east5", project="ours", api_key_env="KEY", stream=stream)
    assert project.evaluate()
    assert project.value() == 0.75
    verb = "streamRawPredict" if stream else "rawPredict"
    assert server.calls[0].request.path == f"/v1/projects/ours/locations/us-east5/publishers/anthropic/models/m:{verb}"
    assert server.calls[0].headers["authorization"] == "Bearer stand-in-key-0123"
    assert not sent_ambient_variables(server)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cloud": "bedrock"}, "`cloud` and `region` go together"),
        ({"cloud": "vertex", "region": "eu"}, "`project` go together"),
        ({"cloud": "bedrock", "region": "eu", "api": "chat"}, "needs `api: anthropic`"),
        ({"cloud": "bedrock", "region": "eu", "batch": True}, "no Message Batches"),
        ({"base_url": "http://127.0.0.1:1/v1/messages"}, "before /v1/messages"),
    ],
)
def test_keys_that_do_not_fit_together_are_refused(project, server, keys, message):
    project.sums()
    claude(project, server, **keys)
    with pytest.raises(UserError, match=message):
        project.evaluate()


def test_a_missing_extra_is_named(project, server, monkeypatch):
    monkeypatch.setattr(settings, "find_spec", lambda name: None)
    project.sums()
    claude(project, server)
    project.evaluate()
    assert "evalmake[anthropic]" in project.status()["error"]
