"""Where in a reply its answer stands, so that the report can mark it.

Extraction rewrites a reply in many steps, which do not keep track of positions. So the span is found by a test, when
the report is made: places where the answer is written are overwritten, and the reply is read again. Only overwriting
the place that the scorer took changes what it reads.

That test is slow, and every run waits for it. Most replies end by stating their answer, and those need no test.
"""

import re
from bisect import bisect_left
from collections.abc import Callable

from evalmake.scoring.base import TextSpan
from evalmake.scoring.extract.statements import boxes, own_part, statements
from evalmake.scoring.extract.structure import first_turn, fold_signs, marked_answer
from evalmake.scoring.extract.unasserted import withdrawal

Read = Callable[[str], object]
"""Extracts the answer from a reply, as the scorer does."""

_INSIDE_WORD = re.compile(r"(?<=[A-Za-z\d])[A-Za-z\d]")
_CLOSING_SIGNS = " \n.*$)]\\"
"""What may follow a reply's last statement: a full stop, and the end of bold type, of brackets or of a formula."""
_CLOSING_STATEMENT = re.compile(
    r"""(?: \**(?:(?:final\ )?answer|(?<=\n)A)\**:                                           # Answer: 18
          | \#\#\#\#                                                                         # #### 18
          | (?:.*\.\ )?(?:(?:so|thus|therefore),?\ )?the\ (?:final\ |correct\ )?answer\ is   # So the answer is (B)
        ) [\ *$(]* (?P<answer>[^\ *$(]+)
    """,
    re.X | re.I,
)
_WORDS_AFTER_BOX = re.compile(r"[ \n.*$\\)\]]*(?P<words>[a-z][a-z' ]{0,60})?[ \n.*]*")
"""The end of the formula, and at most a few words, such as a unit."""
_NEAR = 200
"""Another box within this many characters may be part of the same answer."""


def closing_statement(reply: str, answer_form: re.Pattern[str]) -> list[TextSpan]:
    """The span of an answer of this form that the reply's last words state. The list is empty if there is none."""
    end = len(reply.rstrip(_CLOSING_SIGNS))
    line_start = reply.rfind("\n", 0, end) + 1
    statement = _CLOSING_STATEMENT.fullmatch(reply, line_start, end)
    if not statement or not answer_form.fullmatch(statement["answer"]):
        return []
    if "\nB:" in reply:
        return []  # "A:" may then be the label of an option.
    return [statement.span("answer")] if _is_read_to_its_end(reply) else []


def closing_box(reply: str) -> list[TextSpan]:
    """The span of what a box holds, if the reply ends with that box. Otherwise the list is empty."""
    box = next(boxes(reply, len(reply)), None)
    rest = box and _WORDS_AFTER_BOX.fullmatch(reply, box.end)
    if not box or not rest:
        return []
    if "box" in reply[max(0, box.start - _NEAR) : box.start] or not _is_read_to_its_end(reply):
        return []
    if rest["words"] and (any(statements(rest[0])) or withdrawal(reply, box.end)):
        return []
    start = reply.index(box.text, box.start + len("\\boxed"))
    return [(start, start + len(box.text))]


def _is_read_to_its_end(reply: str) -> bool:
    """False if scorers read only a part, such as what tags hold, or what comes before a question of the model's own."""
    plain = fold_signs(reply)
    return own_part(first_turn(plain)) == plain and not marked_answer(plain)


def deciding_span(
    reply: str, places: list[TextSpan], substitute: str, read: Read, answer: object = None
) -> list[TextSpan]:
    """The one of the places that `read` takes its answer from. The list is empty if it is none of them.

    The places are in order and do not overlap. `substitute` must be another answer of the same kind. If it were no
    answer at all, `read` would fall back on an earlier place, and give the same answer as before.
    `answer` is what `read` gives for the reply. A caller that knows it saves one reading.
    """
    if not places:
        return []
    start, end = places[0]
    if reply[start:end] == reply.strip(" \n."):
        return places  # The reply is only the answer, so there is no need to read it again.
    if answer is None:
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
