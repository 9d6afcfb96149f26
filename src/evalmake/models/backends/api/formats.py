"""The bodies and replies of the chat, completions and responses APIs."""

import base64
import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalmake.models.backends.api.errors import Response, check
from evalmake.models.base import Failed, Passing, Stop
from evalmake.models.call_formats import sendable_arguments
from evalmake.records import Message, Outcome, Reply, Request, ToolCall, Usage

Json = dict[str, Any]
# Gemini adds detail to a finish reason, as in "content_filter: PROHIBITED_CONTENT".
_TRUNCATED = re.compile(r"length|max_(output_)?tokens|context_window", re.IGNORECASE)
_REFUSED = re.compile(
    r"content_filter|refusal|safety|recitation|prohibited|blocklist|spii|sensitive|guardrail", re.IGNORECASE
)
_BROKEN_OFF = ("error", "abort", "network_error", "insufficient_system_resource")
_COMPLETION_TOKENS = 4096
"""The completions API stops at 16 tokens unless told otherwise."""


def _usage(body: Json) -> Usage:
    usage = body.get("usage") or {}
    inputs = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    outputs = usage.get("completion_tokens_details") or usage.get("output_tokens_details") or {}
    input_tokens = int(usage.get("prompt_tokens") or usage.get("input_tokens") or 0)
    output_tokens = int(usage.get("completion_tokens") or usage.get("output_tokens") or 0)
    return Usage(
        input_tokens=input_tokens,
        # Some providers bill thinking as output, and count it only in the total.
        output_tokens=max(output_tokens, int(usage.get("total_tokens") or 0) - input_tokens),
        cached_tokens=int(inputs.get("cached_tokens") or 0),
        reasoning_tokens=int(outputs.get("reasoning_tokens") or 0),
    )


@dataclass(frozen=True)
class Format:
    path: str
    body: Callable[[Request], Json]
    reply: Callable[[Json], Reply]
    usage: Callable[[Json], Usage] = _usage
    default_max_tokens: Callable[[Request], int] | None = None
    """For an API that needs a length limit, the one to send if the user set none."""
    length_field: str | None = None
    """The name that every length limit is sent under, if the API knows only one."""


def outcome_of(finish_reason: str | None) -> Outcome:
    if _REFUSED.search(finish_reason or ""):
        return "refused"
    return "truncated" if _TRUNCATED.search(finish_reason or "") else "ok"


def _sendable_call(call: Json) -> Json:
    function = call["function"]
    return call | {"function": function | {"arguments": sendable_arguments(function.get("arguments", "{}"))}}


def _text(value: Any) -> str:
    """The words in a string, a part, or a list of parts."""
    if isinstance(value, list):
        return "".join(map(_text, value))
    if isinstance(value, dict):
        return _text(value.get("text") or value.get("thinking") or value.get("summary"))
    return "" if value is None else str(value)


def image_url(image: Json) -> str:
    """The URL of a message's image. A file becomes a data URL."""
    if "image_url" in image:
        return str(image["image_url"]["url"])
    data = Path(image["path"]).read_bytes()
    if hashlib.sha256(data).hexdigest() != image["sha256"]:
        raise Failed(f"{image['path']} changed during the run")
    return f"data:{image['media_type']};base64,{base64.b64encode(data).decode()}"


def _choice(body: Json) -> tuple[Json, Outcome]:
    choice = body["choices"][0]
    if choice.get("error"):
        # Only `PromptRejected` is final. After any other error in the middle of a reply, ask again.
        with suppress(Failed, Stop):
            check(Response(200, choice), answered_before=True)
    if choice.get("error") or choice.get("finish_reason") in _BROKEN_OFF:
        raise Passing(f"the server broke off its reply: {choice.get('error') or choice['finish_reason']}")
    return choice, outcome_of(choice.get("finish_reason"))


def _chat_body(request: Request) -> Json:
    body: Json = {"messages": list(map(_chat_message, request.messages))}
    if request.tools:
        body["tools"] = request.tools
    return body


def _chat_message(message: Message) -> Message:
    if message.get("tool_calls"):
        message = message | {"tool_calls": list(map(_sendable_call, message["tool_calls"]))}
    if isinstance(message.get("content"), list):
        message = message | {"content": list(map(_chat_part, message["content"]))}
    return message


def _chat_part(part: Json) -> Json:
    if part["type"] == "image":
        return {"type": "image_url", "image_url": {"url": image_url(part)}}
    return part


def _chat_reply(body: Json) -> Reply:
    choice, outcome = _choice(body)
    message = choice.get("message") or {}
    if not choice.get("finish_reason") and not any(value for key, value in message.items() if key != "role"):
        raise Passing("the reply holds neither text nor a reason for ending")
    content = message.get("content")
    reasoning = message.get("reasoning") or message.get("reasoning_content") or message.get("reasoning_details")
    if isinstance(content, list):
        reasoning = reasoning or [part for part in content if part["type"] in ("thinking", "reasoning")]
        content = [part for part in content if part["type"] == "text"]
    calls = []
    for number, call in enumerate(message.get("tool_calls") or ()):
        arguments = call["function"].get("arguments") or "{}"
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        name = str(call["function"]["name"])
        sealed = _pick(call, "extra_content")
        calls.append(ToolCall(str(call.get("id") or f"call_{number}"), name, arguments, sealed))
    return Reply(
        text=_text(content) or _text(message.get("refusal")),
        reasoning=_text(reasoning or message.get("thinking")),
        outcome="refused" if message.get("refusal") else outcome,
        tool_calls=calls,
        sealed=_pick(message, "reasoning_content", "reasoning_details") if calls else {},
    )


def _pick(fields: Json, *names: str) -> Json:
    return {name: fields[name] for name in names if fields.get(name) is not None}


def _completions_body(request: Request) -> Json:
    if request.tools or not all(isinstance(message["content"], str) for message in request.messages):
        raise Stop("`api: completions` takes neither tools nor images. Skip that dataset with its `models:` key.")
    return {"prompt": request.text}


def _completions_reply(body: Json) -> Reply:
    choice, outcome = _choice(body)
    return Reply(text=_text(choice["text"]), outcome=outcome)


def _responses_body(request: Request) -> Json:
    items: list[Json] = []
    for message in request.messages:
        content = message.get("content")
        if message["role"] == "tool":
            items.append({"type": "function_call_output", "call_id": message["tool_call_id"], "output": content})
        elif isinstance(content, list):
            items.append({"role": message["role"], "content": list(map(_responses_part, content))})
        elif content or not message.get("tool_calls"):
            items.append({"role": message["role"], "content": content})
        for call in message.get("tool_calls") or ():
            items.append({"type": "function_call", "call_id": call["id"], **_sendable_call(call)["function"]})
    # Unlike chat, this API defaults to `strict`, which makes the model fill in every optional argument.
    tools = [{"type": "function", "strict": False, **tool["function"]} for tool in request.tools]
    body = {"input": items, "store": False}
    return body | {"tools": tools} if tools else body


def _responses_part(part: Json) -> Json:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    return {"type": "input_image", "image_url": image_url(part)}


def _responses_reply(body: Json) -> Reply:
    if body.get("status") not in (None, "completed", "incomplete"):
        raise Passing(f"the response is {body['status']}")
    items = body["output"]
    messages = [item for item in items if item["type"] == "message"]
    refusal = "".join(part["refusal"] for item in messages for part in item["content"] if part["type"] == "refusal")
    # Commentary is what the model says on the way to its answer.
    answers = [item for item in messages if item.get("phase") != "commentary"]
    thoughts = [item for item in items if item["type"] == "reasoning" or item.get("phase") == "commentary"]

    outcome: Outcome = "ok"
    incomplete_reason = (body.get("incomplete_details") or {}).get("reason")
    if refusal or outcome_of(incomplete_reason) == "refused":
        outcome = "refused"
    elif incomplete_reason or body.get("status") == "incomplete":
        outcome = "truncated"
    return Reply(
        text=_paragraphs(answers) or refusal,
        reasoning=_paragraphs(thoughts),
        outcome=outcome,
        tool_calls=[ToolCall(i["call_id"], i["name"], i["arguments"]) for i in items if i["type"] == "function_call"],
    )


def _paragraphs(items: list[Json]) -> str:
    texts = (_text(item.get("content") or item.get("summary")) for item in items)
    return "\n\n".join(filter(None, texts))


FORMATS = {
    "chat": Format("/chat/completions", _chat_body, _chat_reply),
    "completions": Format(
        "/completions", _completions_body, _completions_reply, default_max_tokens=lambda request: _COMPLETION_TOKENS
    ),
    "responses": Format("/responses", _responses_body, _responses_reply, length_field="max_output_tokens"),
}
