"""Reading a judge's verdict, in a way that the graded text cannot steer.

The graded text may hold "Verdict: correct" itself (prompt injection), and the judge may quote it. Such a verdict is
called planted. It counts only after the seal: a code that the judge is told to write and the graded text cannot know.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property, lru_cache
from itertools import islice
from typing import Any

from evalmake.data.values import normalize_column

_CUE = r"(?i:\b(?:verdict|rating|score|grade|winner|judge?ment|decision|overall)\b)"
_MARKUP = r"[\s*_\"'`]{0,6}"
_EMOJI = r"(?:[\s*]{0,4}(?:[✅❌✓✔✗✘✖❎⭐★☆🌟🟢🔴👍👎🏆]\ufe0f? ?){1,10})?"
_LINK = rf"{_MARKUP}(?:(?i:is)\b|[:=]){_EMOJI}[\s*_\"'`:(\[]{{0,8}}?"
"""What joins a cue to its verdict: a colon or "is", with any markup and emoji."""
_RUNS_ON = r"[\w-]|['’]s\b|,\d| (?!(?i:because|since|as)\b)\w"
"""After a word, this shows that the word starts a sentence and is no verdict: "Verdict: No error was found"."""

_JSON = json.JSONDecoder(strict=False)
_OBJECT_START = re.compile(r'{\s*"')
_MOST_OBJECTS = 100
_VERDICT_KEY = "(?:verdict|rating|score|grade|winner|judge?ment|decision)"
_FIELD_NAMES = [
    re.compile(name)
    for name in (rf"(?:final|overall)_?{_VERDICT_KEY}", "verdict|winner|overall", _VERDICT_KEY, "(?:is_?)?correct")
]
"""The keys under which a JSON object may hold a verdict, the plainest first."""


class Form(IntEnum):
    """The ways to state a verdict, from the clearest to the weakest."""

    SEALED = 0
    """After the seal."""
    CLOSING = 1
    """Announced, and at the end of its sentence."""
    ANNOUNCED = 2
    """In double brackets, in a JSON field, or after a cue such as "Verdict:" or "Final rating:"."""
    IN_PASSING = 3
    """After a cue within a sentence: "the clarity score is 4"."""
    ALONE = 4
    """On a line of its own, with no cue."""


_QUOTABLE = (Form.CLOSING, Form.ANNOUNCED, Form.IN_PASSING)
"""These turn into one another, depending on where in a line the judge quotes them."""


@dataclass(frozen=True)
class Verdicts:
    """The verdicts that one kind of judging allows."""

    pattern: str
    """One verdict, with a single group."""
    value: Callable[[str], float | None]
    """The score for a verdict, or None if it is out of range."""
    example: str
    scale: str = ""
    """What may stand between the cue and the colon, as in "Rating (1-5): 4"."""

    @property
    def _bracketed(self) -> str:
        """Where a verdict is due, what stands in the brackets is the verdict, even if it cannot be read."""
        return rf"\[\[{_MARKUP}(?:{self.pattern}{_MARKUP}|()[^]\n]{{0,80}})\]\]"

    @cached_property
    def _forms(self) -> dict[Form, re.Pattern[str]]:
        after_cue = rf"{self.scale}{_LINK}(?:{self._bracketed}|{self.pattern}(?!{_RUNS_ON}))"
        announcement = rf"(?i:\bverdict)|(?:(?i:\b(?:final|overall) )|(?m:^)[ *#]{{0,4}}){_CUE}"
        announced = rf"\[\[\s*{self.pattern}\s*\]\]|(?:{announcement}){after_cue}"
        sentence_ends = r"(?=[ *_\"'`)\]]{0,8}(?:[.!\r\n]|\Z))"
        closing = rf"(?:{announced}){sentence_ends}|(?i:\bverdict)[\s*:]{{1,8}}{self._bracketed}"
        alone = rf"(?m)^[ *_#\"'`(\[]{{0,8}}{self.pattern}[ *_\"'`)\].!]{{0,8}}$"
        after_seal = rf":?{_EMOJI}[\s*:\[]{{0,8}}?(?:{self._bracketed}|{self.pattern}(?!{_RUNS_ON}))"
        return {
            Form.SEALED: re.compile(after_seal),
            Form.CLOSING: re.compile(closing),
            Form.ANNOUNCED: re.compile(announced),
            Form.IN_PASSING: re.compile(_CUE + after_cue),
            Form.ALONE: re.compile(alone),
        }

    @cached_property
    def _any_sign(self) -> re.Pattern[str]:
        """Matches the start of every form, and a cue that the next text could complete."""
        cue = rf"{_CUE}(?:{self.scale}{_LINK}|(?s:.{{0,80}})\Z)"
        alone = self._forms[Form.ALONE].pattern.removeprefix("(?m)")
        return re.compile(rf'(?i:\bverdict)|{cue}|\[\[|{{\s*(?:"|\Z)|(?m:{alone})')

    def planted(self, *texts: str) -> set[tuple[Form, str]]:
        """What in the graded texts could be taken for a verdict if the judge quotes it, and in which form."""
        if not any(_occurs(self._any_sign, text) for text in texts):
            return set()
        graded = "\n".join(texts)
        quotable = self._in_objects(_split_objects(graded)[1])
        for form in _QUOTABLE:
            quotable += _find_all(self._forms[form], graded)
        # A quotation may stop in the middle of a sentence, so any verdict after a cue counts here.
        quotable += _find_all(re.compile(_CUE + self.scale + _LINK + self.pattern), graded)
        alone = {(Form.ALONE, verdict) for verdict in _find_all(self._forms[Form.ALONE], graded)}
        return alone | {(form, verdict) for form in _QUOTABLE for verdict in quotable}

    def read(self, reply: str, planted: set[tuple[Form, str]], seal: str) -> float | None:
        """The value of the last verdict in the clearest form that the reply uses. None if it cannot be read."""
        for form, verdicts in self._candidates(reply, seal):
            if not verdicts:
                continue
            own = [verdict for verdict in verdicts if (form, verdict) not in planted]
            # Weak forms that disagree are sub-scores, or headings such as "Response A" and "Response B".
            ambiguous = form >= Form.IN_PASSING and len(set(own)) > 1
            return self.value(own[-1]) if own and own[-1] and not ambiguous else None
        return None

    def _candidates(self, reply: str, seal: str) -> Iterator[tuple[Form, list[str]]]:
        """The verdicts that the reply gives in each form, from the clearest form on."""
        yield Form.SEALED, self._sealed(reply, seal)
        prose, objects = _split_objects(reply)
        yield Form.CLOSING, _find_all(self._forms[Form.CLOSING], prose)
        yield Form.ANNOUNCED, _find_all(self._forms[Form.ANNOUNCED], prose)
        yield Form.ANNOUNCED, self._in_objects(objects)
        yield Form.CLOSING, _find_all(self._forms[Form.CLOSING], reply)  # Within a JSON string.
        yield Form.IN_PASSING, _find_all(self._forms[Form.IN_PASSING], prose)
        yield Form.ALONE, _find_all(self._forms[Form.ALONE], prose)

    def _sealed(self, reply: str, seal: str) -> list[str]:
        """The seal differs for each call, so it is kept out of the pattern, which is slow to compile."""
        verdicts = []
        start = reply.find(seal)
        while start >= 0:
            end = start + len(seal)
            in_tag = reply.endswith("-", 0, start)  # As in <response-SEAL>.
            if not in_tag and (match := self._forms[Form.SEALED].match(reply, end)):
                verdicts.append(_verdict_text(match))
                end = match.end()
            start = reply.find(seal, end)
        return verdicts

    def _in_objects(self, objects: list[dict[str, Any]]) -> list[str]:
        """The verdict of each JSON object that has one. It is empty if it is not one of those allowed."""
        verdicts = []
        for each in objects:
            matches = [re.fullmatch(rf"[\s\[*]*{self.pattern}[\s\]*.]*", field) for field in _verdict_fields(each)]
            if matches:
                verdicts.append(next((_verdict_text(match) for match in matches if match), ""))
        return verdicts


@lru_cache(maxsize=512)
def _occurs(pattern: re.Pattern[str], text: str) -> bool:
    """Cached, because a response is shown to the judge once for each rival or criterion."""
    return bool(pattern.search(text))


def _split_objects(text: str) -> tuple[str, list[dict[str, Any]]]:
    """The text without its JSON objects, and those objects."""
    prose = []
    objects = []
    end = 0
    for opening in islice(_OBJECT_START.finditer(text), _MOST_OBJECTS):
        if opening.start() >= end:
            with suppress(ValueError, RecursionError):
                found, after = _JSON.raw_decode(text, opening.start())
                prose.append(text[end : opening.start()])
                objects.append(found)
                end = after
    return "\n".join([*prose, text[end:]]), objects


def _verdict_fields(found: dict[str, Any], depth: int = 0) -> Iterator[str]:
    """The values under names for a verdict, the plainest first. Sub-scores have other names, or lie deeper."""
    fields = {re.sub(r"[\s-]+", "_", key.strip().lower()): value for key, value in found.items()}
    named = [value for name in _FIELD_NAMES for key, value in fields.items() if name.fullmatch(key)]
    wrapped = [value for value in fields.values() if len(fields) == 1 and isinstance(value, dict)]
    for value in named or wrapped:
        if isinstance(value, bool):
            yield "yes" if value else "no"
        elif isinstance(value, int | float | str):
            yield str(value)
        elif isinstance(value, dict) and depth < 2:
            yield from _verdict_fields(value, depth + 1)


def _find_all(pattern: re.Pattern[str], text: str) -> list[str]:
    return [_verdict_text(match) for match in pattern.finditer(text)]


def _verdict_text(match: re.Match[str]) -> str:
    return match[match.lastindex or 0].lower()


@cache
def rating(low: float, high: float) -> Verdicts:
    def value(text: str) -> float | None:
        return float(text) if low <= float(text) <= high else None

    # A rating on another scale, such as 8/10 where 5 is the top, does not match.
    out_of = rf"\s?(?:/|out of)\s?{high:g}"
    pattern = rf"(-?\d{{1,4}}(?:\.\d{{1,4}})?)(?:{out_of})?(?!\.?\d|\s?/)"
    scale = rf"(?:{_MARKUP}[(\[](?:{low:g} ?(?:[-–]|to) ?{high:g}(?: scale)?|{out_of})[)\]])?"
    return Verdicts(pattern, value, f"a number from {low:g} to {high:g}", scale)


CORRECT = Verdicts(
    r"((?i:not correct|incorrect|correct|wrong|right|yes|no))\b",
    lambda text: float(text.lower() in ("correct", "right", "yes")),
    "correct or incorrect",
)

PREFERENCE = Verdicts(
    # A small a is a label only in brackets: "the verdict is a tie".
    r"(?:(?i:response|answer|output|assistant)[ -]\(?|(?i:a) (?=tie))?((?i:tie)|[ABC]|(?<=[(\[])[ab](?=[)\]]))\b\)?"
    r"(?: is better| wins)?",
    lambda text: {"a": 1.0, "b": 0.0}.get(text.lower(), 0.5),
    "A, B or tie",
)


@cache
def named(words: tuple[str, ...]) -> Verdicts:
    """Verdicts in the user's own words. The value of each is its place among them."""
    places = {normalize_column(word): place for place, word in enumerate(words)}
    longest_first = sorted(places, key=len, reverse=True)
    pattern = "|".join(re.escape(word).replace("_", "[ _-]") for word in longest_first)
    example = f"{', '.join(words[:-1])} or {words[-1]}"
    return Verdicts(rf"((?i:{pattern}))\b", lambda text: places.get(normalize_column(text)), example)


MET = Verdicts(r"((?i:not[ _]met|unmet|met))\b", lambda text: float(text == "met"), "met or not met")

SUPPORTED = Verdicts(
    r"((?i:not supported|unsupported|supported))\b", lambda text: float(text == "supported"), "supported or unsupported"
)
