"""Reads the tool calls that a local model wrote as text.

This happens above the store, each time a reply is read, so a better parser costs no request. A call that cannot be
parsed is kept as it was written, so that the model is told of its mistake.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from evalmake.models.thinking import Markers, split_thinking
from evalmake.records import Reply, Request, ToolCall

Tools = list[dict[str, Any]]


class _Call(NamedTuple):
    name: str
    arguments: Any
    """An object, or the text that the model wrote for it."""


Parsed = tuple[str, list[_Call]]
"""The text without its calls, and the calls."""

_UNREADABLE = "unreadable_call"
"""The name given to a call whose own name cannot be found."""
_NAME = re.compile(r'"name"\s*:\s*"([^"]+)"')
_HERMES_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|(?=<tool_call>)|\Z)", re.DOTALL)
_XML_FUNCTION = re.compile(r"\s*<function=([^<>\n]+)>")
_XML_PARAMETER = re.compile(r"<parameter=([^<>\n]+)>\n?(.*?)\n?(?:</parameter>|\Z)", re.DOTALL)
_LLAMA_START = re.compile(
    r'\{\s*(?:"type"\s*:\s*"function"\s*,\s*)?"name"\s*:\s*"[^"]+"\s*,\s*"(?:parameters|arguments)"'
)
_LLAMA_SEPARATOR = re.compile(r"[\s;]*")
_HARMONY_RECIPIENT = re.compile(r"\bto=(?:functions\.)?([\w.-]+)")


def parse_calls(reply: Reply, request: Request, markers: Markers = True) -> Reply:
    """The reply with its calls moved from `text` to `tool_calls`. A reply that was cut off makes no calls."""
    if not reply.call_format or reply.outcome != "ok":
        return reply
    reasoning, answer = split_thinking(reply.text, markers)
    if isinstance(reply.call_format, dict):
        text, calls = _by_response_template(reply.text, reply.call_format, request.tools)
    elif reply.call_format == "harmony":
        # Its calls are messages between those of the reasoning, so they are taken out first.
        rest, calls = _harmony(reply.text, request.tools)
        reasoning, answer = split_thinking(rest, markers)
        text = answer or ""
    else:
        # A call in the reasoning is only a draft.
        text, calls = CALL_FORMATS[reply.call_format](answer or "", request.tools)
    if not calls:
        return reply
    tool_calls = [
        ToolCall(f"call_{len(request.messages)}_{number}", call.name, _as_text(call.arguments))
        for number, call in enumerate(calls)
    ]
    sealed = {"reasoning_content": reasoning} if reasoning else {}
    return replace(reply, text=text.strip(), reasoning=reasoning, tool_calls=tool_calls, sealed=sealed)


def sendable_arguments(arguments: Any) -> Any:
    """A past tool call's arguments as a JSON object. Servers parse the history, and reject it for anything else.

    Invalid arguments are wrapped in an object, so that the model can still see what it wrote.
    """
    if not isinstance(arguments, str):
        return arguments
    with suppress(ValueError, RecursionError):
        if isinstance(json.loads(arguments), dict):
            return arguments
    return json.dumps({"invalid_arguments": arguments}, ensure_ascii=False)


def parsed_arguments(arguments: Any) -> Any:
    """As `sendable_arguments`, for Anthropic's API and for chat templates, which take a dict in place of JSON text."""
    return json.loads(sendable_arguments(arguments)) if isinstance(arguments, str) else arguments


def _as_text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _hermes(text: str, tools: Tools) -> Parsed:
    """`<tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>`, as Hermes, Qwen and Granite write."""
    calls = []
    for body in _HERMES_CALL.findall(text):
        if function := _XML_FUNCTION.match(body):
            calls.append(_xml_call(function[1], body, tools))
        else:
            calls += _json_calls(body)
    return _HERMES_CALL.sub("", text), calls


def _xml_call(name: str, body: str, tools: Tools) -> _Call:
    """Newer Qwen models write `<function=add><parameter=a>1</parameter></function>`. Only the schema has the types."""
    functions = {tool["function"]["name"]: tool["function"] for tool in tools}
    schemas = functions.get(name, {}).get("parameters", {}).get("properties", {})
    return _Call(name, {key: _typed(value, schemas.get(key, {})) for key, value in _XML_PARAMETER.findall(body)})


def _typed(value: str, schema: dict[str, Any]) -> Any:
    if any("string" in choice.get("type", "") for choice in schema.get("anyOf", [schema])):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    # The templates print these as Python does, and so do the models.
    return {"True": True, "False": False, "None": None}.get(value.strip(), value)


def _mistral(text: str, tools: Tools) -> Parsed:
    """`[TOOL_CALLS][{"name": "add", "arguments": {"a": 1}}]`, or the newer `[TOOL_CALLS]add[ARGS]{"a": 1}`."""
    before, *bodies = text.split("[TOOL_CALLS]")
    calls = []
    for body in bodies:
        header, is_newer, arguments = body.partition("[ARGS]")
        if is_newer:
            calls.append(_Call(header.partition("[CALL_ID]")[0].strip(), arguments.strip()))
        else:
            calls += _json_calls(body)
    return before, calls


def _llama(text: str, tools: Tools) -> Parsed:
    """`{"name": "add", "parameters": {"a": 1}}` at the reply's start or after `<|python_tag|>`. More may follow."""
    before, _, body = text.rpartition("<|python_tag|>")
    body = body.strip()
    calls: list[_Call] = []
    position = 0
    while _LLAMA_START.match(body, position):
        try:
            value, end = json.JSONDecoder().raw_decode(body, position)
        except (ValueError, RecursionError):
            return before, [*calls, _unreadable(body[position:])]
        calls.append(_from_object(value))
        separator = _LLAMA_SEPARATOR.match(body, end)
        position = separator.end() if separator else end
    return before + body[position:], calls


def _harmony(text: str, tools: Tools) -> Parsed:
    """gpt-oss addresses a message to the tool: `<|channel|>commentary to=functions.add<|message|>{"a": 1}`."""
    kept = []
    calls = []
    for message in text.split("<|start|>"):
        header, has_body, body = message.partition("<|message|>")
        recipient = _HARMONY_RECIPIENT.search(header)
        if recipient and has_body:
            calls.append(_Call(recipient[1], body.strip().removesuffix("<|call|>").removesuffix("<|end|>")))
        else:
            kept.append(message)
    return "<|start|>".join(kept), calls


def _by_response_template(text: str, template: dict[str, Any], tools: Tools) -> Parsed:
    """A tokenizer's `response_template` tells transformers how to parse the model's replies."""
    from transformers.utils.chat_parsing import parse_response

    try:
        message = parse_response(text, template, prefix="", tools=tools)
    except (ValueError, KeyError, RecursionError):
        return "", [_unreadable(text)]
    calls = [_from_object(call.get("function", call)) for call in message.get("tool_calls") or ()]
    return message.get("content") or "", calls


def _json_calls(text: str) -> list[_Call]:
    """One call, or a list of them."""
    try:
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return [_unreadable(text)]
    return list(map(_from_object, value if isinstance(value, list) else [value]))


def _from_object(value: Any) -> _Call:
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return _Call(_UNREADABLE, value)
    return _Call(value["name"], value.get("arguments", value.get("parameters")) or {})


def _unreadable(text: str) -> _Call:
    name = _NAME.search(text)
    return _Call(name[1] if name else _UNREADABLE, text.strip())


CALL_FORMATS: dict[str, Callable[[str, Tools], Parsed]] = {
    "hermes": _hermes,
    "mistral": _mistral,
    "harmony": _harmony,
    "llama": _llama,
}
"""These names are stored with replies, so they must not change."""
