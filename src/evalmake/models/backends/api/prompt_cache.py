"""Where to put Anthropic's cache breakpoints. It caches only what is marked, and charges a quarter more to write it.

A request does not say which part of it the others share, so that is found by comparing it with those before it.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import msgspec

from evalmake.models.backends.api.client import Post
from evalmake.models.backends.api.errors import Response
from evalmake.models.backends.api.formats import Json

_MAX_SHARED_BREAKPOINTS = 3
"""The API takes four, and one is for the system prompt."""
_MIN_SPLIT_BYTES = 4000
"""A prefix under about 1,024 tokens is not cached, so no text is split for it."""
_MAX_REMEMBERED_PREFIXES = 200_000
_PARAGRAPH_START = re.compile(r"(?<=\n\n)(?=\S)")
_MARK = {"cache_control": {"type": "ephemeral"}}


@dataclass(frozen=True)
class _Breakpoint:
    message: int
    block: int
    offset: int | None
    """Within the block's text, or None for the block's end."""
    prefix: int
    """A hash of all that comes before it."""


class PromptCache:
    def __init__(self) -> None:
        self._seen: Counter[int] = Counter()

    def marked(self, body: Json, may_split: bool) -> Json:
        """The body with breakpoints after the system prompt, and after each prefix that earlier requests shared.

        With `may_split`, a text is cut into two blocks where the shared part ends, as it does after a prompt's shots.
        """
        if b'"cache_control":' in msgspec.json.encode(body):  # The user has placed breakpoints.
            return body
        possible = _possible_breakpoints(body)
        may_split = may_split and "tools" not in body  # Signed thinking needs an unchanged history.
        places = [place for place in possible if may_split or place.offset is None]
        counts = [self._seen[place.prefix] for place in places]
        if len(self._seen) > _MAX_REMEMBERED_PREFIXES:
            self._seen.clear()
        self._seen.update(place.prefix for place in possible)
        # A shared prefix ends where fewer of the earlier requests go on as this one does.
        steps = zip(places, pairwise([*counts, 0]), strict=True)
        shared = [place for place, (count, following) in steps if count > following]

        messages = list(body["messages"])
        for place in reversed(shared[-_MAX_SHARED_BREAKPOINTS:]):
            messages[place.message] = _with_mark(messages[place.message], place)
        body = body | {"messages": messages}
        if isinstance(system := body.get("system"), list) and system:
            body["system"] = [*system[:-1], system[-1] | _MARK]
        elif tools := body.get("tools"):
            body["tools"] = [*tools[:-1], tools[-1] | _MARK]
        return body


class CachingPost:
    """Marks each request. A text is split only for a server that has reported on cache writes.

    One that merely takes Anthropic's format may put a line break between two blocks, as llama.cpp does.
    """

    def __init__(self, post: Post) -> None:
        self._post = post
        self._cache = PromptCache()
        self._has_cache = False

    async def __call__(self, path: str, body: Json, repeat: int) -> Response:
        response = await self._post(path, self._cache.marked(body, may_split=self._has_cache), repeat)
        match response.body:
            case {"usage": {"cache_creation_input_tokens": int()}}:
                self._has_cache = True
        return response


def _blocks(message: Json) -> list[Json]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _possible_breakpoints(body: Json) -> list[_Breakpoint]:
    """Every place that can take a breakpoint, in order."""
    head = msgspec.json.encode([body.get("tools"), body.get("system")])
    prefix = hash(head)
    size = len(head)
    places = []
    for message_index, message in enumerate(body["messages"]):
        for block_index, block in enumerate(_blocks(message)):
            is_text = block["type"] == "text"
            pieces = _PARAGRAPH_START.split(block["text"]) if is_text else [msgspec.json.encode(block).decode()]
            offset = 0
            for number, piece in enumerate(pieces, 1):
                prefix = hash((prefix, message["role"], piece))
                size += len(piece.encode())
                offset += len(piece)
                if "thinking" in block["type"] or not piece.strip():
                    continue  # Neither can take one.
                if number == len(pieces):
                    places.append(_Breakpoint(message_index, block_index, None, prefix))
                elif size >= _MIN_SPLIT_BYTES:
                    places.append(_Breakpoint(message_index, block_index, offset, prefix))
    return places


def _with_mark(message: Json, place: _Breakpoint) -> Json:
    blocks = _blocks(message)
    block = blocks[place.block]
    if place.offset is None:
        blocks[place.block] = block | _MARK
    else:
        first = block | {"text": block["text"][: place.offset]} | _MARK
        rest = block | {"text": block["text"][place.offset :]}
        blocks[place.block : place.block + 1] = [first, rest]
    return message | {"content": blocks}
