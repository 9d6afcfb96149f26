"""Where in a reply its answer stands, so that the report can mark it.

Extraction rewrites a reply in many steps, which do not keep track of positions. So the span is found by a test, when
the report is made: places where the answer is written are overwritten, and the reply is read again. Only overwriting
the place that the scorer took changes what it reads.
"""

import re
from bisect import bisect_left
from collections.abc import Callable

from evalmake.scoring.base import TextSpan
from evalmake.scoring.extract.structure import fold_signs

Read = Callable[[str], object]
"""Extracts the answer from a reply, as the scorer does."""

_INSIDE_WORD = re.compile(r"(?<=[A-Za-z\d])[A-Za-z\d]")


def deciding_span(reply: str, places: list[TextSpan], substitute: str, read: Read) -> list[TextSpan]:
    """The one of the places that `read` takes its answer from. The list is empty if it is none of them.

    The places are in order and do not overlap. `substitute` must be another answer of the same kind. If it were no
    answer at all, `read` would fall back on an earlier place, and give the same answer as before.
    """
    if not places:
        return []
    start, end = places[0]
    if reply[start:end] == reply.strip(" \n."):
        return places  # The reply is only the answer, so there is no need to read it again.
    answer = read(reply)

    def keeps_answer(count: int) -> bool:
        """Whether the answer stays the same if only the first `count` places are left."""
        return read(_overwritten(reply, places[count:], substitute)) == answer

    if not keeps_answer(len(places) - 1):  # The usual case is the last place.
        return places[-1:]
    needed = bisect_left(range(len(places) - 1), True, key=keeps_answer)
    return [places[needed - 1]] if needed else []


def _overwritten(reply: str, places: list[TextSpan], substitute: str) -> str:
    kept = []
    position = 0
    for start, end in places:
        kept.append(reply[position:start])
        position = end
    return substitute.join([*kept, reply[position:]])


def places_of(reply: str, text: str) -> list[TextSpan]:
    """Where the text stands in the reply as whole words, whatever its letter case and its kind of quotes or dashes."""
    searched = _comparable(reply)
    wanted = _comparable(text)
    places = []
    start = searched.find(wanted) if wanted else -1
    while start >= 0:
        end = start + len(wanted)
        if not _INSIDE_WORD.match(reply, start) and not _INSIDE_WORD.match(reply, end):
            places.append((start, end))
        start = searched.find(wanted, end)
    return places


def _comparable(text: str) -> str:
    """The text in lower case with plain signs. Each character keeps its position."""
    if text.isascii():
        return text.lower()
    forms = {sign: fold_signs(sign).lower() for sign in set(text)}
    return text.translate({ord(sign): form for sign, form in forms.items() if len(form) == 1})


def only_place(reply: str, answer: str) -> list[TextSpan]:
    """For a scorer that cannot be run again, such as a user's function. With several places, any might be the one."""
    places = places_of(reply, answer)
    return places if len(places) == 1 and answer != reply.strip() else []
