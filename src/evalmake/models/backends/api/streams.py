"""Server-sent events, put together into the body that a plain reply has. Formats then read both alike."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from typing import Protocol

from evalmake.models.backends.api.formats import Json
from evalmake.models.base import Failed

MAX_STREAM_BYTES = 256 << 20
"""More than a plain reply may have, since each token comes wrapped in some 250 bytes."""
_SENT_WHOLE = {"id", "type", "role", "format", "finish_reason", "native_finish_reason", "stop_reason", "matched_stop"}
"""Fields that servers repeat in each chunk. Any other text is a piece, to be added to those before it."""


class IncompleteStream(Exception):
    """The stream ended before the reply did, or a part of it was unreadable."""


class _Assembler(Protocol):
    def add(self, event: Json) -> None: ...

    def body(self) -> Json | None:
        """None unless the server has said that the reply is at its end."""


async def assemble(path: str, chunks: AsyncIterator[bytes]) -> str:
    """The JSON text of the whole reply, or of the error that the server sent in the middle of it."""
    assembler = _ASSEMBLERS[path]()
    try:
        async with aclosing(_event_data(chunks)) as events:
            async for data in events:
                if data == "[DONE]":
                    continue  # Reading on to the end lets the connection be used again.
                event = json.loads(data)
                if event.get("error") or "error" in (event.get("type"), event.get("object")):
                    return json.dumps({"error": event.get("error") or event})
                assembler.add(event)
        body = assembler.body()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise IncompleteStream(f"the stream holds a malformed event ({error!r:.100})") from None
    if body is None:
        raise IncompleteStream("the stream ended before the reply did")
    # As JSON, the two halves of an emoji that came in two chunks are one character again.
    return json.dumps(body, default="".join)


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytearray]:
    pending = bytearray()
    size = 0
    async for chunk in chunks:
        size += len(chunk)
        if size > MAX_STREAM_BYTES:
            raise Failed(f"the streamed reply is larger than the limit of {MAX_STREAM_BYTES >> 20} MB")
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                yield line
    yield pending
    yield bytearray()  # Some servers leave out the blank line after the last event.


async def _event_data(chunks: AsyncIterator[bytes]) -> AsyncGenerator[str, None]:
    data: list[bytearray] = []
    async for line in _lines(chunks):
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif line.startswith(b"error:"):  # llama.cpp's own kind of line.
            data.append(bytearray(b'{"error":') + line[6:] + b"}")
        elif not line.strip():
            if text := b"\n".join(data).decode(errors="replace").strip():
                yield text
            data = []


class _Pieces:
    """A text that is still arriving. It is joined once, since adding to a string each time takes quadratic time."""

    def __init__(self) -> None:
        self.pieces: list[str] = []

    def __iter__(self) -> Iterator[str]:
        return iter(self.pieces)


def _merge(whole: Json, delta: Json) -> None:
    """Add a delta to what has come so far: texts are joined, objects merged, and lists extended."""
    for key, value in delta.items():
        if value is None or (value == "" and key in whole):
            continue
        known = whole.get(key)
        if isinstance(value, str) and isinstance(known, list):
            known.append({"type": "text", "text": value})  # Mistral sends thinking as parts, then the answer as text.
        elif isinstance(value, str) and key not in _SENT_WHOLE:
            if not isinstance(known, _Pieces):
                known = whole[key] = _Pieces()
            if key != "name" or "".join(known) != value:  # Some servers repeat a function's name.
                known.pieces.append(value)
        elif isinstance(value, dict):
            _merge(whole.setdefault(key, {}), value)
        elif isinstance(value, list):
            if not isinstance(known, list):
                known = whole[key] = [{"type": "text", "text": known}] if known else []
            for item in value:
                if key in ("tool_calls", "reasoning_details"):
                    _merge(_continued(known, item), item)
                else:
                    known.append(item)
        else:
            whole[key] = value


def _continued(items: list[Json], delta: Json) -> Json:
    """The item that a delta adds to, which may be a new one. Gemini gives each call index 0 or none, and its own id."""
    for item in reversed(items):
        if item.get("index") == delta.get("index"):
            if all(item[key] == delta[key] for key in ("id", "type") if item.get(key) and delta.get(key)):
                return item
            break
    items.append({})
    return items[-1]


class _Choices:
    """The chat and completions APIs."""

    def __init__(self) -> None:
        self._fields: Json = {}
        self._choice: Json = {}

    def add(self, event: Json) -> None:
        for choice in event.pop("choices", None) or ():
            choice.pop("message", None)  # Perplexity repeats the whole message so far.
            _merge(self._choice, choice)
        self._fields |= {key: value for key, value in event.items() if value}

    def body(self) -> Json | None:
        if not self._choice.get("finish_reason"):
            return None
        choice = {"message" if key == "delta" else key: value for key, value in self._choice.items()}
        return self._fields | {"choices": [choice]}


class _Responses:
    """The Responses API, whose last event holds the whole response."""

    def __init__(self) -> None:
        self._items: list[Json] = []
        self._response: Json | None = None

    def add(self, event: Json) -> None:
        if event.get("type") == "response.output_item.done":
            self._items.append(event["item"])
        elif event.get("type") in ("response.completed", "response.incomplete", "response.failed"):
            self._response = event["response"]

    def body(self) -> Json | None:
        if self._response is None:
            return None
        return self._response | {"output": self._response.get("output") or self._items}


class _Messages:
    """Anthropic's Messages API."""

    def __init__(self) -> None:
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._ended = False

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._message = event["message"]
            case "content_block_start":
                _merge(self._blocks.setdefault(event["index"], {}), event["content_block"])
            case "content_block_delta":
                delta = {key: value for key, value in event["delta"].items() if key not in ("type", "citation")}
                _merge(self._blocks[event["index"]], delta)
            case "message_delta":
                counts = {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
                self._message |= event["delta"] | {"usage": (self._message.get("usage") or {}) | counts}
            case "message_stop":
                self._ended = True

    def body(self) -> Json | None:
        if not (self._ended and self._message.get("stop_reason")):
            return None
        for block in self._blocks.values():
            if arguments := "".join(block.pop("partial_json", "")):
                try:
                    block["input"] = json.loads(arguments)
                except ValueError:  # The length limit cut the call short.
                    block["input"] = arguments
        return self._message | {"content": list(self._blocks.values())}


_ASSEMBLERS: dict[str, type[_Assembler]] = {
    "/chat/completions": _Choices,
    "/completions": _Choices,
    "/responses": _Responses,
    "/messages": _Messages,
}
