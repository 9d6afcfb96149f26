"""Gives tools to a model through its chat template, and finds the format in which the model writes its calls."""

from os.path import commonprefix
from typing import Any

from evalmake.files import digest
from evalmake.models.base import Stop
from evalmake.models.call_formats import CALL_FORMATS, parse_calls, parsed_arguments
from evalmake.models.tokens import PromptEncoder
from evalmake.records import CallFormat, Message, Reply, Request

_ONE_CALL_PER_MESSAGE = ("llama", "harmony")
"""The templates of these formats refuse or drop a message's second call."""
_ADVICE = "Choose a model that is trained to call tools, or skip this dataset with its `models:` key."

_PROBE_NAME = "probe_tool"
_PROBE_ARGUMENTS = {"city": "Oslo"}
_PROBE_SCHEMA = {"type": "object", "properties": {"city": {"type": "string", "description": "A city."}}, "required": []}
_PROBE_TOOLS = [
    {"type": "function", "function": {"name": _PROBE_NAME, "description": "A tool.", "parameters": _PROBE_SCHEMA}}
]


def find_call_format(encoder: PromptEncoder, eos_ids: set[int]) -> CallFormat:
    """Have the template write a call, and take the first format that reads it back.

    A model whose calls cannot be read is refused, because it would otherwise score 0 with no sign of why.
    """
    if not encoder.chat_for_generation:
        raise Stop(f"tools are given through a chat template, and this model runs without one. {_ADVICE}")
    tokenizer = encoder.tokenizer
    question = {"role": "user", "content": "Go."}
    prompt = _render(tokenizer, [question], add_generation_prompt=True)
    if _PROBE_NAME not in prompt:
        raise Stop(f"the model's chat template has no place for tools. {_ADVICE}")

    call = {"id": "1", "type": "function", "function": {"name": _PROBE_NAME, "arguments": _PROBE_ARGUMENTS}}
    messages = template_messages([question, {"role": "assistant", "tool_calls": [call]}], "")
    whole = _render(tokenizer, messages, add_generation_prompt=False)
    written = whole[_reply_start(prompt, whole) :]
    for end_token in tokenizer.convert_ids_to_tokens(list(eos_ids)):
        if end_token:
            written = written.partition(end_token)[0]

    candidates: list[CallFormat] = [getattr(tokenizer, "response_template", None) or "", *CALL_FORMATS]
    for call_format in candidates:
        reply = parse_calls(Reply(text=written, call_format=call_format), Request(tools=_PROBE_TOOLS))
        found = [(call.name, parsed_arguments(call.arguments)) for call in reply.tool_calls]
        if found == [(_PROBE_NAME, _PROBE_ARGUMENTS)]:
            return call_format
    raise Stop(
        f"the model's chat template writes a call to tools as {written!r:.200}, which evalmake cannot read. "
        "Give its tokenizer a `response_template`, or run the model with `serve`."
    )


def _reply_start(prompt: str, whole: str) -> int:
    """Where the two first differ. If that is inside a tag, as for `<think>` and `<tool_call>`, the tag's start."""
    shared = commonprefix([prompt, whole])  # noqa: RUF071 (these are not paths)
    is_inside_tag = shared != prompt and shared.rfind("<") > shared.rfind(">")
    return shared.rfind("<") if is_inside_tag else len(shared)


def _render(tokenizer: Any, messages: list[Message], **options: bool) -> str:
    try:
        return str(tokenizer.apply_chat_template(messages, tools=_PROBE_TOOLS, tokenize=False, **options))
    except Exception as error:  # A template is a program, and may raise anything.
        raise Stop(f"the model's chat template refused a conversation with tools: {error}. {_ADVICE}") from None


def template_messages(messages: list[Message], call_format: CallFormat) -> list[Message]:
    """Messages in the form of OpenAI's chat API, as chat templates expect them."""
    converted = []
    names = {}
    for message in messages:
        message = message | {"content": message.get("content") or ""}
        if calls := message.pop("tool_calls", None):
            names = {call["id"]: call["function"]["name"] for call in calls}
            message["tool_calls"] = list(map(_template_call, calls))
        if message.get("reasoning_content") and not message["content"]:
            message["thinking"] = message["reasoning_content"]  # gpt-oss's name. Its template refuses it with content.
        if call_id := message.get("tool_call_id"):
            message |= {"name": names.get(call_id, ""), "tool_call_id": _short_id(call_id)}
        converted.append(message)
    return _one_call_per_message(converted) if call_format in _ONE_CALL_PER_MESSAGE else converted


def _template_call(call: dict[str, Any]) -> dict[str, Any]:
    function = {"name": call["function"]["name"], "arguments": parsed_arguments(call["function"]["arguments"])}
    return {"id": _short_id(call["id"]), "type": "function", "function": function}


def _short_id(call_id: str) -> str:
    """Mistral's templates refuse an id that is not nine letters or digits."""
    return digest(call_id)[:9]


def _one_call_per_message(messages: list[Message]) -> list[Message]:
    """Each call after a message's first moves to a message of its own, just before its result."""
    split = []
    later_calls = {}
    for message in messages:
        if calls := message.get("tool_calls"):
            later_calls = {call["id"]: call for call in calls[1:]}
            message = message | {"tool_calls": calls[:1]}
        elif call := later_calls.pop(message.get("tool_call_id"), None):
            split.append({"role": "assistant", "content": "", "tool_calls": [call]})
        split.append(message)
    return split
