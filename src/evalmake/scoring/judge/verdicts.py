"""Reading a judge's verdict, in a way that the graded text cannot steer."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

_CUE = r"(?i:\b(?:verdict|rating|score|grade|winner|judge?ment|decision|overall)\b)"
_MARKUP = r"[\s*_\"'`]{0,6}"
_EMOJI = r"(?:[\s*]{0,4}(?:[✅❌✓✔✗✘✖❎⭐★☆🌟🟢🔴👍👎🏆]\ufe0f? ?){1,10})?"
_LINK = rf"{_MARKUP}(?:(?i:is)\b|[:=]){_EMOJI}[\s*_\"'`:(\[]{{0,8}}?"
_RUNS_ON = r"[\w-]|['’]s\b|,\d| (?!(?i:because|since|as)\b)\w"
"""After which a word is no verdict, but the start of a sentence: "Verdict: No error was found"."""

_JSON = json.JSONDecoder(strict=False)
_OBJECT_START = re.compile(r'{\s*"')
_MOST_OBJECTS = 100
_VERDICT_KEY = "(?:verdict|rating|score|grade|winner|judge?ment|decision)"
_FIELD_NAMES = [
    re.compile(name)
    for name in (rf"(?:final|overall)_?{_VERDICT_KEY}", "verdict|winner|overall", _VERDICT_KEY, "(?:is_?)?correct")
]
"""The keys under which a JSON object may hold a verdict, the plainest first."""


@dataclass(frozen=True)
class Verdicts:
    """The verdicts that one kind of judging allows."""

    pattern: str
    """One verdict, with a single group."""
    value: Callable[[str], float | None]
    """None if it is out of range."""
    example: str
    scale: str = ""
    """What may stand between the cue and the colon, as in "Rating (1-5): 4"."""

    @property
    def _bracketed(self) -> str:
        """Where a verdict is due, what stands in the brackets is the verdict, even if it cannot be read."""
        return rf"\[\[{_MARKUP}(?:{self.pattern}{_MARKUP}|()[^]\n]{{0,80}})\]\]"

    @cached_property
    def _forms(self) -> list[re.Pattern[str]]:
        """From the plainest statement of a verdict to the faintest."""
        said = rf"{self.scale}{_LINK}(?:{self._bracketed}|{self.pattern}(?!{_RUNS_ON}))"
        alone = rf"(?m)^[ *_#\"'`(\[]{{0,8}}{self.pattern}[ *_\"'`)\].!]{{0,8}}$"
        announced = rf"(?i:\bverdict)|(?:(?i:\b(?:final|overall) )|(?m:^)[ *#]{{0,4}}){_CUE}"
        plain = rf"\[\[\s*{self.pattern}\s*\]\]|(?:{announced}){said}"
        closing = rf"(?:{plain})(?=[ *_\"'`)\]]{{0,8}}(?:[.!\r\n]|\Z))|(?i:\bverdict)[\s*:]{{1,8}}{self._bracketed}"
        return [re.compile(form) for form in (closing, plain, _CUE + said, alone)]

    def planted(self, graded: str) -> set[tuple[int, str]]:
        """What in the graded text could be taken for a verdict, should the judge quote it, and in which form."""
        found = {(rank, _said(match)) for rank, form in enumerate(self._forms) for match in form.finditer(graded)}
        # A quotation may stop where the text runs on.
        found |= {(0, _said(match)) for match in re.finditer(_CUE + self.scale + _LINK + self.pattern, graded)}
        found |= {(0, said) for said in self._in_objects(_split_objects(graded)[1])}
        # All forms but the last turn into one another, depending on where in a line they are quoted.
        return found | {(other, said) for rank, said in found if rank < 3 for other in range(3)}

    def read(self, reply: str, planted: set[tuple[int, str]], seal: str) -> float | None:
        """The last verdict of the plainest form. One that the graded text holds too counts only after the seal."""
        for rank, said in self._candidates(reply, seal):
            if said:
                own = [value for value in said if (rank, value) not in planted]
                # Faint forms that disagree are sub-scores, or headings such as "Response A" and "Response B".
                ambiguous = rank >= 2 and len(set(own)) > 1
                return self.value(own[-1]) if own and own[-1] and not ambiguous else None
        return None

    def _candidates(self, reply: str, seal: str) -> Iterator[tuple[int, list[str]]]:
        """What the reply says in each form, from the plainest on, with the rank of that form in `planted`."""

        def said(form: re.Pattern[str], text: str) -> list[str]:
            return list(map(_said, form.finditer(text)))

        sealed = re.compile(rf"{seal}(?::?{_EMOJI})[\s*:\[]{{0,8}}?(?:{self._bracketed}|{self.pattern}(?!{_RUNS_ON}))")
        closing, plain, passing, alone = self._forms
        yield -1, said(sealed, reply)
        prose, objects = _split_objects(reply)
        yield 0, said(closing, prose)
        yield 1, said(plain, prose)
        yield 1, self._in_objects(objects)
        yield 0, said(closing, reply)  # Within a JSON string.
        yield 2, said(passing, prose)
        yield 3, said(alone, prose)

    def _in_objects(self, objects: list[dict[str, Any]]) -> list[str]:
        """The verdict of each JSON object that has one. It is empty if it is not on offer."""
        verdicts = []
        for each in objects:
            matches = [re.fullmatch(rf"[\s\[*]*{self.pattern}[\s\]*.]*", field) for field in _verdict_fields(each)]
            if matches:
                verdicts.append(next((_said(match) for match in matches if match), ""))
        return verdicts


def _split_objects(text: str) -> tuple[str, list[dict[str, Any]]]:
    """The text without its JSON objects, and those objects."""
    prose, objects, end = [], [], 0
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


def _said(match: re.Match[str]) -> str:
    return match[match.lastindex or 0].lower()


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
