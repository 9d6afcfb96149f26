"""The answer is somewhere in the reply."""

import re
from collections.abc import Iterator

import regex
from msgspec.structs import replace

from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.answer_span import deciding_span, places_of
from evalmake.scoring.base import TextSpan, targets, verdict
from evalmake.scoring.extract.languages import DENIAL, NOT_AFTER
from evalmake.scoring.extract.sentences import WINDOW, first_sentence
from evalmake.scoring.extract.text import LETTER, accepted, literal, normal, stated_part
from evalmake.scoring.scorers.exact import Exact

_CONTEXT = 80
"""Characters that are read on each side of a target."""
_INSIDE = regex.compile(
    rf"""(?<={LETTER}){LETTER}
    | (?<=\d)[.,]\d | (?<=\d[.,]|(?<!\w)[-−.])\d
    | (?<=\b\p{{L}})(?:\+\+|[\#♯♭])  # C++ and F# are not C and F.
    """,
    regex.V1 | regex.X,
)
"""A place within a word or a number."""
_MARKUP = re.compile(r"""[*_`"$«»]|(?<!\w)'|'(?!\w)""")

_DENIED_BEFORE = re.compile(
    rf"""(?<!\bor\ ) (?<!\bwhy\ )  # "Believe it or not" and "why not" deny nothing.
    (?:(?<![a-zа-я])|(?=n['o]t))
    (?:(?-x:{DENIAL})|never|no\ longer|unlike|except|doubt(?<!no\ doubt)(?=\ it))
    (?:\ (?:think|believe|say|it\ is|it's|the\ answer\ is|be|been|\w+ly(?<!only)(?<!merely)|located|called)){{0,3}}
    (?:\ (?:in|at|on|from|to|for|by))? (?:\ (?:the|an?))? \ ?\Z
    | \bnon-\Z""",
    re.X,
)
"""Such as "not", "isn't in the" and "don't think it is"."""
_DENIED_AFTER = re.compile(
    rf"""\ (?:is|was)(?:\ not|n't)(?:\.|\Z|\ (?:the(?!\ same|\ only)|it|correct|right)\b(?![^.]*\bbut\ it))
    | \ (?:is|was|would\ be)\ (?:wrong|incorrect)\b
    | \?\ no\b
    | {NOT_AFTER}""",
    re.X,
)

_OR = r"(?:\ (?:or|and/or|oder|ou|или)\ |\ ?(?:或者?|还是|または)\ ?)"
_MAYBE = r"(?:maybe|perhaps|possibly|(?:it\ )?(?:could|might|may)\ (?:also\ )?be)"
_NO_ALTERNATIVE = r"(?:more|less|fewer|so|later|earlier|not|by|to|via|with|if|you|rather|simply|just)\b"
"""These words begin no second answer: "30 days or less", "in Settings or by phone"."""
_OR_BEFORE = re.compile(
    rf"""(?: (?<=[^,(]) {_OR} (?:{_MAYBE}\ )?  # "Lyon or", but not the other name in "table salt, or NaCl".
           | [,.?]? \ \(?or,?\ {_MAYBE}\       # "Lyon. Or maybe"
           | ,\ [^,.;:]{{1,25}},\ or\          # "Lyon, Nice, or"
    ) (?:(?:in|at|on)\ )? (?:(?:the|an?)\ )? \Z""",
    re.X,
)
_OR_AFTER = re.compile(
    rf"""(?:
        # ", or maybe Lyon."
        [,.?]? \ \(?(?:or,?|but)\ {_MAYBE}\ (?=[^\s,]+(?:\ \S+){{0,2}}(?:[.?!)]|\Z))
        # " or Lyon", and " team or the shipping team"
      | {_OR} (?!{_NO_ALTERNATIVE})
      | (?P<noun>\ \w+) {_OR} (?=(?:\w+\ )?\w+(?P=noun)\b)
        # ", Lyon, or Nice"
      | (?:,\ (?!{_NO_ALTERNATIVE})[^\s,.;:]+(?:\ [^\s,.;:]+)?){{1,4}} ,?\ or\ (?!{_NO_ALTERNATIVE})
    ) (?:(?:the|an?)\ )? (?=\S)""",
    re.X,
)
_ACTION = re.compile(r"\w+ (?:it|us|me|them|your|our|the|an?)\b")
"""A verb with its object, as in "within 30 days or exchange it"."""
_NUMBER = re.compile(
    r"\d|[〇一二三四五六七八九十百千万两]|\b(?:none|zero|half|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    r"|\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|[mb]illion)\b"
)
_OPENS_LIST = re.compile(rf"(?:\b(?:either|{_MAYBE})\ |(?:\A|[.:]\ )\w+,\ )\Z", re.X)
"""Mostly ", or" gives another name for the same thing. After "either" or "Lyon,", it gives another answer."""
_NAME = r"(?:\p{Lu}\p{Ll}+\ ){0,3}\p{Lu}\p{Ll}{2,}"
_EMPHASIS = r"""[*_"']{0,3}"""
_COMMA_OR = rf"{_EMPHASIS},\ or\ {_EMPHASIS}"
_TWO_OF_A_KIND = regex.compile(
    rf"""(?:^|\b(?:is|was)\ |:\ ) {_EMPHASIS}
    (?: {_NAME} {_COMMA_OR} {_NAME}              # "New York, or Boston"
      | \p{{L}}\p{{Ll}}+ {_COMMA_OR} \p{{Ll}}+   # "It is billing, or shipping"
      | \d+ {_COMMA_OR} \d+                      # "Answer: 14, or 30"
    ) {_EMPHASIS} (?=[.?!](?!\d)|[\ \r]*$)""",
    regex.X | regex.M,
)
"""An answer that is only two names, two words or two whole numbers. It is a hedge in spite of the comma."""


class Contains(Exact, frozen=True, kw_only=True):
    """The reply holds a target as whole words: 35 is not in 135, nor "no" in "know". A target that the reply denies
    ("not Paris") or offers beside another answer ("Paris or Lyon") does not count."""

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        said, marked = self.said(sample, prediction, any_key=False)
        reply = literal(said, self.normalize)
        found = self._asserted_target(sample, said, reply)
        inferred = found is not None and not marked and not self._states(said, found)
        return verdict(found or reply or None, bool(found), inferred)

    def _asserted_target(self, sample: Sample, said: str, normalised: str) -> str | None:
        golds = accepted(targets(sample), self.normalize)
        if ", or " in said and not any(", or " in gold for gold in golds):
            # This reads letter case, so it must come before normalising.
            said = _TWO_OF_A_KIND.sub(lambda pair: pair[0].replace(", or ", " or "), said)
            normalised = literal(said, self.normalize)
        lines = [literal(line, self.normalize) for line in said.split("\n")] if "\n" in said else [normalised]
        return next((gold for gold in golds if _asserts(normalised, lines, gold, golds)), None)

    def answer_spans(self, sample: Sample, prediction: Prediction, answer: str) -> list[TextSpan]:
        def read(reply: str) -> str | None:
            said, _ = self.said(sample, replace(prediction, response=reply), any_key=False)
            return self._asserted_target(sample, said, literal(said, self.normalize))

        reply = prediction.response or ""
        spellings = [answer, *targets(sample)]
        return next(filter(None, (deciding_span(reply, places_of(reply, each), "…", read) for each in spellings)), [])

    def _states(self, reply: str, gold: str) -> bool:
        """Whether the reply opens with the target alone, or says that it is the answer."""
        if normal(first_sentence(reply[:WINDOW]).rstrip("!"), self.normalize, [gold]) == gold:
            return True
        stated = any(_occurrences(literal(stated_part(reply), self.normalize), gold))
        return stated or normal(reply, self.normalize, [gold]) == gold


def _occurrences(reply: str, gold: str) -> Iterator[tuple[str, str]]:
    """The text before and after each place where the target stands as whole words."""
    start = -1
    while (start := reply.find(gold, start + 1)) >= 0:
        end = start + len(gold)
        if not _INSIDE.match(reply, start) and not _INSIDE.match(reply, end):
            yield _plain(reply[max(0, start - _CONTEXT) : start]), _plain(reply[end : end + _CONTEXT])


def _plain(text: str) -> str:
    return _MARKUP.sub("", text).lower()


def _asserts(reply: str, lines: list[str], gold: str, golds: list[str]) -> bool:
    """Whether the reply names the target at least once without denying it or hedging."""
    # A "not" or an "or" on another line is not about the target. But the target itself may be broken over lines.
    places = {place for line in lines for place in _occurrences(line, gold)}
    for before, after in places or _occurrences(reply, gold):
        is_denied = _DENIED_BEFORE.search(before) or _DENIED_AFTER.match(after)
        if not is_denied and not _hedges(before, gold, after, golds):
            return True
    return False


def _hedges(before: str, gold: str, after: str, golds: list[str]) -> bool:
    """Whether another answer is offered beside the target. Another of the targets is no other answer."""
    if after.startswith((", or ", ", maybe ")) and _OPENS_LIST.search(before):
        return True
    right = tuple(map(_plain, golds))
    earlier = _OR_BEFORE.search(before)
    if earlier and not before[: earlier.start()].endswith(right):
        return True
    later = _OR_AFTER.match(after)
    if not later or after.startswith(right, later.end()):
        return False
    return _could_replace(gold, after[later.end() :])


def _could_replace(gold: str, alternative: str) -> bool:
    """Whether the text after an "or" starts with an answer of the target's kind. In "18 or older", it does not."""
    first_words = " ".join(alternative.split()[:3])
    if gold.lstrip("-−$€£")[:1].isdigit():
        return bool(_NUMBER.search(first_words))
    return not _ACTION.match(first_words)


SCORER = Contains
