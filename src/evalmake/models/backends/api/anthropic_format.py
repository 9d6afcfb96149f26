"""The bodies and replies of Anthropic's Messages API."""

import json
from itertools import groupby, takewhile

from evalmake.models.backends.api.formats import Format, Json, image_url, outcome_of
from evalmake.models.base import Passing
from evalmake.models.call_formats import parsed_arguments
from evalmake.records import Message, Reply, Request, ToolCall, Usage

_DEFAULT_MAX_TOKENS = 16_000
"""The API requires a limit. This one leaves room for thinking, and a reply of this length needs no streaming."""
_CONTENT = "anthropic_content"
"""In `Reply.sealed`: the reply's blocks. Signed thinking must come back unchanged and in order with tool results."""


def _body(request: Request) -> Json:
    system = list(takewhile(lambda message: message["role"] in ("system", "developer"), request.messages))
    turns: list[Json] = []
    for is_result, messages in groupby(request.messages[len(system) :], lambda message: message["role"] == "tool"):
        if is_result:  # The results of one turn's calls go in one message.
            turns.append({"role": "user", "content": list(map(_tool_result, messages))})
        else:
            turns += [{"role": message["role"], "content": _content(message)} for message in messages]
    body: Json = {"messages": turns}
    if blocks := [block for message in system for block in _blocks(message)]:
        body["system"] = blocks
    if request.tools:
        body["tools"] = list(map(_tool, request.tools))
    return body


def _content(message: Message) -> str | list[Json]:
    if _CONTENT in message:
        return list(message[_CONTENT])
    if isinstance(message.get("content"), str) and not message.get("tool_calls"):
        return str(message["content"])
    return _blocks(message) + list(map(_tool_use, message.get("tool_calls") or ()))


def _blocks(message: Message) -> list[Json]:
    content = message.get("content") or []
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return list(map(_block, _without_blank_text(parts)))


def _without_blank_text(blocks: list[Json]) -> list[Json]:
    """The API rejects a text block that is blank."""
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


def _block(part: Json) -> Json:
    if part["type"] not in ("image", "image_url"):
        return part
    url = image_url(part)
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def _tool(tool: Json) -> Json:
    function = tool["function"]
    described = {key: function[key] for key in ("name", "description", "strict") if function.get(key)}
    return described | {"input_schema": function.get("parameters") or {"type": "object"}}


def _tool_use(call: Json) -> Json:
    arguments = parsed_arguments(call["function"].get("arguments", "{}"))
    return {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments}


def _tool_result(message: Message) -> Json:
    return {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": _content(message)}


def _reply(body: Json) -> Reply:
    blocks = body["content"]
    stop_reason = body.get("stop_reason")
    if not stop_reason and not blocks:
        raise Passing("the reply holds neither text nor a reason for ending")
    calls = [
        ToolCall(block["id"], block["name"], json.dumps(block["input"], ensure_ascii=False))
        for block in blocks
        if block["type"] == "tool_use"
    ]
    # Citations cut one text into blocks. Texts with something else between them are separate paragraphs.
    runs = groupby(blocks, lambda block: block["type"] == "text")
    texts = ["".join(block["text"] for block in run) for is_text, run in runs if is_text]
    return Reply(
        text="\n\n".join(filter(None, texts)),
        reasoning="\n\n".join(block["thinking"] for block in blocks if block.get("thinking")),
        outcome="truncated" if stop_reason == "pause_turn" else outcome_of(stop_reason),
        tool_calls=calls,
        sealed={_CONTENT: _without_blank_text(blocks)} if calls else {},
    )


def _usage(body: Json) -> Usage:
    usage = body.get("usage") or {}
    cache_reads = int(usage.get("cache_read_input_tokens") or 0)
    cache_writes = int(usage.get("cache_creation_input_tokens") or 0)
    return Usage(
        # Unlike OpenAI's, this API's `input_tokens` leaves out what went through the cache.
        input_tokens=int(usage.get("input_tokens") or 0) + cache_reads + cache_writes,
        output_tokens=int(usage.get("output_tokens") or 0),
        cached_tokens=cache_reads,
        cache_write_tokens=cache_writes,
        reasoning_tokens=int((usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0),
    )


def _default_max_tokens(request: Request) -> int:
    """The limit must be above the budget for thinking."""
    match request.params.get("thinking"):
        case {"budget_tokens": int(budget)}:
            return budget + _DEFAULT_MAX_TOKENS
    return _DEFAULT_MAX_TOKENS


MESSAGES = Format("/messages", _body, _reply, _usage, _default_max_tokens, length_field="max_tokens")
