"""Where in a reply its numeric answer stands. See answer_span.py."""

import re

from evalmake.scoring.answer_span import Read, deciding_span, places_of
from evalmake.scoring.base import TextSpan
from evalmake.scoring.extract.numerals import IN_WORDS, NUMBER, Value, plain_numbers, readings, with_digits
from evalmake.scoring.extract.sentences import WINDOW
from evalmake.scoring.extract.structure import fold_signs

_REWRITTEN = re.compile(
    r"""-?(?<!\d)(?:
        (?:\d+\ ?)?\\[dt]?frac\s?(?:\{-?[\d.]+\}|\d){2}         # \frac{1}{2}
      | \d+(?:(?:\{,\}|,\\!\ ?|\\[,\ ]|[，\u00a0\u2009\u202f])\d{3})+(?:\.\d+)?  # 1{,}200
      | (?:\d+\ ?)?[¼-¾⅐-⅞]                                     # 1½
      | \d+(?:[百千万萬亿億백천만억]+\d*)+                          # 1万2000
      | \d+(?:\.\d+)?\\%
    )""",
    re.X,
)
"""The common ways to write a number that `NUMBER` reads only after `plain_numbers`."""
PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(?:,[0-9]{3}){0,4}(?:\.[0-9]{1,15})?")
"""18, -1,200 or 0.5. Such a number can always be read."""
_JOINED_BEFORE = re.compile(r"\d[.,/^]\Z")
_JOINED_AFTER = re.compile(r"[.,/^]\d|%")


def number_span(reply: str, value: Value, read: Read, answer: object) -> list[TextSpan]:
    """Where `read` takes this value from, however it is written. `answer` is what `read` gives for the reply."""
    # Most answers are whole numbers in plain digits, and those are much quicker to find.
    if span := digits_span(reply, value, read, answer):
        return span
    size = max(value, -value)
    for pattern in (NUMBER, _REWRITTEN, IN_WORDS):
        places = [_without_currency(found) for found in pattern.finditer(reply) if size in _sizes(found, reply)]
        if span := deciding_span(reply, places, _other_number(value), read, answer):
            return span
    return []


def digits_span(reply: str, value: Value, read: Read, answer: object) -> list[TextSpan]:
    """The same, but only where the value is written in plain digits."""
    places = [place for place in places_of(reply, str(value)) if not _is_part_of_number(reply, *place)]
    return deciding_span(reply, places, _other_number(value), read, answer)


def _other_number(value: Value) -> str:
    return str(abs(int(value)) + 7)


def _is_part_of_number(reply: str, start: int, end: int) -> bool:
    """As the 5 is in 1.5, 5/2 and 5%."""
    return bool(_JOINED_BEFORE.search(reply, max(0, start - 2), start) or _JOINED_AFTER.match(reply, end))


def _sizes(found: re.Match[str], reply: str) -> list[Value]:
    """The values that it may have, without their sign, since that may be written as a word."""
    number: re.Match[str] | None = found
    if found.re is not NUMBER:
        number = NUMBER.search(plain_numbers(with_digits(fold_signs(found[0]))))
    return [max(value, -value) for value in readings(number, reply[-WINDOW:])] if number else []


def _without_currency(found: re.Match[str]) -> TextSpan:
    """A dollar sign must not be overwritten, since it may open a formula."""
    if found.re is NUMBER and not found["minus"]:
        return found.start("digits"), found.end()
    return found.span()
