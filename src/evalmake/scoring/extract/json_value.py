"""The JSON object or list that a reply gives, whether bare, in a code fence, or with prose around it."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from evalmake.scoring.extract.structure import first_turn

MAX_DEPTH = 50

_START = re.compile(r"""\{\s*(?:["'}]|\w{1,50}\s?:|//)|\[\s*(?:[\[\]{"\d-]|true|false|null)""")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.S)
_OPENING_FENCE = re.compile(r"```(?:json\w?)?\s*\Z", re.I)
_LIST_OF_OBJECTS = re.compile(r"\[\s*\{")


def find_json(reply: str, wants_list: bool = False) -> Any:
    """The last value in a code fence, or else the last one. A ValueError says why there is none.

    Broken JSON is not repaired, since the program that reads such a reply would fail on it too.
    """
    start, end = json_span(reply, wants_list)
    return msgspec.json.decode(reply[start:end])


def json_span(reply: str, wants_list: bool) -> tuple[int, int]:
    """Where the value that `find_json` reads starts and ends."""
    reply = first_turn(reply)

    def rank(span: tuple[int, int, int]) -> tuple[bool, bool, bool, int]:
        start, end, _ = span
        # In prose, "[1]" and "{}" are seldom the answer.
        is_wanted_kind = (reply[start] == "[") == wants_list or bool(_LIST_OF_OBJECTS.match(reply, start))
        is_fenced = bool(_OPENING_FENCE.search(reply, max(0, start - 40), start))
        return is_wanted_kind, is_fenced, end - start > 2, start

    best = max(_outermost_spans(reply), key=rank, default=None)
    if not best:
        raise ValueError("The reply holds no JSON object or list.")
    start, end, depth = best
    if depth > MAX_DEPTH:
        raise ValueError(f"The JSON is nested more than {MAX_DEPTH} deep.")
    return start, end


def _outermost_spans(reply: str) -> Iterator[tuple[int, int, int]]:
    """The start, end and depth of each value. A sound part of a broken or cut-off value is not one of its own."""
    end = 0
    while opening := _START.search(reply, end):
        depth = deepest = 0
        end = len(reply)
        for token in _STRING_OR_BRACKET.finditer(reply, opening.start()):
            if token[0] in "[{":
                depth += 1
                deepest = max(deepest, depth)
            elif token[0] in "]}":
                depth -= 1
            if depth == 0:
                end = token.end()
                break
        yield opening.start(), end, deepest
