"""The class label that a reply gives as its answer."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from evalmake.scoring.extract.languages import NOT, OR
from evalmake.scoring.extract.statements import Answer, answer_part
from evalmake.scoring.extract.structure import fold_signs
from evalmake.scoring.extract.text import LETTER
from evalmake.scoring.extract.unasserted import OTHERS_ANSWER, withdrawal

_CONTEXT = 80
"""Characters that are read on each side of a label."""
_MAX_CORRECTIONS = 5
_WORD_GAP = re.compile(r"\s+|(?<=[^\W_])_+(?=[^\W_])|(?<=[^\W\d_])-(?=[^\W_])")
_WORD_EDGE = rf"(?!(?<={LETTER}){LETTER}|(?<=\d)[.,]\d|(?<=\d[.,])\d|(?<=(?<!\w)-)\d|(?<=\w)[+\#]|(?<=\w)'[a-z])"
"""Any place that is not inside a word such as `know` or `C++`, or a number such as `-1` or `2.5`."""
_MARKUP = re.compile(r"""\\(?:boxed|text\w*)|[*`"$\[\]{}«»「」]|(?<![^\W_])['_]|['_](?![^\W_])""")
_MARKDOWN_ESCAPE = re.compile(r"\\{1,2}(?=[_*#+.!&%|<>~()\[\]-])")
r"""The backslash of `tech\_support`. JSON doubles it."""
_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:\.0)?")
"""pandas writes 1 as 1.0 in a column that has had a missing value."""

# These patterns read the text before a label, in lower case and without markup.
_DENIED = re.compile(
    rf"""(?: (?:\b(?:{NOT})(?<!\bno)(?<!\bsi)|n't|\b(?:cannot|never|neither|nor|unlikely|nothing))
             (?:\ (?!but\b|so\b|and\b|only\b|just\b|because\b|therefore\b)[\w']+){{0,4}}
           | \b(?:no|non|rather\ than|instead\ of|unlike)(?:\ an?|\ the)?
         )[ -]*\Z | (?:不是?|非)\Z""",
    re.X,
)
_NEGATED = re.compile(r"(?:\b(?:not|no|non)|n't)(?: an?| think (?:it|this) is| think it's)?[ -]*\Z")
_STATED = re.compile(
    r"""(?:\b(?:answer|label|class|classification|category|verdict|prediction|sentiment|intent|topic|team)
           (?:\ is:?|\ would\ be|\ ?[:=]) | 答案[是:]
        )\s*(?:the\ )?\Z""",
    re.X,
)
_CLAIMED = re.compile(r"(?:\b(?:is|it's|be|as|to|under|say|choose|pick)|[:=→]|->)\s*(?:(?:an?|the|\w+ly|not) )*\Z")
_OPENS_SENTENCE = re.compile(r"(?:\A|[.!?。]\s|\n)[\s#>(•-]*(?:\d+[.)] )?\Z")
_IN_REASON = re.compile(r"\b(?:because|since|although|though|despite|as it|as the|reason(?:ing)?:)[^.!?\n]*\Z")
_OFFERED = re.compile(
    rf"(?:\b(?:{OR})\b|或者?|还是|\b(?:also|alternatively|otherwise|leaning|either|could|might|may)\b)"
    r"(?:,? [\w']+){0,4}[ ,:]*\Z"
)
_SUPPOSED = re.compile(r"\b(?:if|whether|unless)\b[^,.;!?\n]*\Z")

# These read the text after a label.
_DENIED_AFTER = re.compile(
    r" ?[:=?-] ?(?:no|false)\b(?! \w)| (?:is|would be|seems) (?:not|wrong|incorrect|unlikely)| (?:isn't|does ?n[o']t)"
)
_ENDS_CLAUSE = re.compile(r" *(?:\Z|[\n.!,;:()。，—]|- |because\b|since\b)")
_ASKED = re.compile(r"[^.!\n]*\?")
_ALSO_FITS = re.compile(
    r"(?: \w+)? (?:(?:is|would|could|might|may) (?:also|be possible)|is possible|is (?:a )?close|too\b|as well)"
)
_NUMBER_AFTER = re.compile(r" ?[:(=-]? ?(?:\d?\.\d|\d+ ?%)")
"""A probability, as in "positive: 0.4, negative: 0.6"."""
_NEXT_WORD = re.compile(r" (?!or\b|and\b|because\b|since\b)[a-z]")
_COMMON_WORDS = ("a", "i", "no", "none", "other")
"""Labels that are mostly ordinary words when another word follows them, as in "no way to tell"."""

_JOINED = re.compile(rf"(?: \w+(?=,? (?:and|or) ))?(?:[\s,/|&+;(-]|\b(?:{OR}|and|vs|to|the|an?)\b|或者?|还是|和|、)*")
"""What stands between the labels of a list."""
_BEFORE_EXPLANATION = re.compile(r" ?[\n(;-][\s(;-]*(?:(?:the|an?) )?")
"""What stands between the labels of "Billing - the shipping fee is wrong"."""
_SCALE = re.compile(r"(?<=\d)(?:/| out of )(?:5|7|10|100)\b")
"""The end of a rating such as "4/5"."""


def label_key(label: str) -> str:
    """Equal for labels that differ only in letter case or spacing, such as `Not spam` and `not_spam`. 1.0 is 1."""
    folded = fold_signs(label).casefold().strip()
    if number := _WHOLE_NUMBER.fullmatch(folded):
        return number[1]
    return _WORD_GAP.sub("", folded)


class _Mention(NamedTuple):
    label: str
    start: int
    end: int
    before: str
    after: str
    bold: bool


class LabelReader:
    def __init__(self, labels: Sequence[str]) -> None:
        self.labels_by_key = {label_key(label): label for label in labels}
        self._has_backslashes = any("\\" in label for label in labels)
        # The longest comes first, so that `spam` is not found inside `not spam`.
        self._longest_first = sorted(labels, key=lambda label: -len(label_key(label)))
        alternatives = "|".join(f"({_spellings(label)})" for label in self._longest_first)
        self._pattern = regex.compile(f"{_WORD_EDGE}(?:{alternatives}){_WORD_EDGE}", regex.V1)

    def read(self, reply: str) -> Answer[str | None]:
        """None if the reply gives no label, or hedges between several."""
        if not self._has_backslashes:
            reply = _MARKDOWN_ESCAPE.sub("", reply)
        if label := self.labels_by_key.get(label_key(reply)):
            return Answer(label)
        text, marked = answer_part(reply)
        text = _SCALE.sub("", text.casefold())
        answer: Answer[str | None] = Answer(None)
        for _ in range(_MAX_CORRECTIONS):
            mentions = list(self._mentions(text))
            if not mentions:
                break
            correction = withdrawal(text, mentions[0].end)
            if not correction or not any(map(_is_given, self._mentions(correction))):
                answer = _choose(text, mentions)
                break
            text = correction
        return Answer(answer.value, answer.inferred and not marked)

    def _mentions(self, text: str) -> Iterator[_Mention]:
        """The labels that the text names, less those that it denies or only supposes."""
        text = OTHERS_ANSWER.sub(lambda clause: " " * len(clause[0]), text)
        for found in self._pattern.finditer(text):
            label = self._longest_first[(found.lastindex or 1) - 1]
            start, end = found.span()
            before = _MARKUP.sub("", text[max(0, start - _CONTEXT) : start])
            after = _MARKUP.sub("", text[end : end + _CONTEXT])
            bold = text.endswith("**", 0, start)
            if found[0] in _COMMON_WORDS and _NEXT_WORD.match(text, end):
                continue
            if text.startswith('":', end) or _DENIED_AFTER.match(after) or _SUPPOSED.search(before):
                continue
            if (negation := _NEGATED.search(before)) and (opposite := self._opposite(label)):
                yield _Mention(opposite, start, end, before[: negation.start()], after, bold)
            elif not _DENIED.search(before):
                yield _Mention(label, start, end, before, after, bold)

    def _opposite(self, label: str) -> str | None:
        """For `spam`, the label `not spam` if there is one. "It isn't spam" gives that label."""
        keys = (prefix + label_key(label) for prefix in ("not", "non", "no"))
        return next((self.labels_by_key[key] for key in keys if key in self.labels_by_key), None)


def _spellings(label: str) -> str:
    """A pattern for the label, with any spacing between its words."""
    folded = fold_signs(label).casefold().strip()
    if number := _WHOLE_NUMBER.fullmatch(folded):
        return rf"{number[1]}(?:\.0)?"
    words = _WORD_GAP.split(folded)
    return r"[ _-]{0,3}".join(map(regex.escape, words))


def _is_given(mention: _Mention) -> bool:
    """Whether it may be an answer, and is not just a word of a sentence such as "I forgot my account password"."""
    is_announced = _CLAIMED.search(mention.before) or _STATED.search(mention.before)
    return bool(is_announced or (not mention.before.strip(" ,.:!—-") and _ENDS_CLAUSE.match(mention.after)))


def _choose(text: str, mentions: list[_Mention]) -> Answer[str | None]:
    """The label that is given most plainly. Labels in its explanation do not count, unless they are offered too."""
    listed = _listed_together(text, mentions)
    asserted = [each for each in mentions if not _ASKED.match(each.after) or each.after.startswith((",", ":"))]
    outside_reasons = [each for each in asserted if not _IN_REASON.search(each.before)]
    stated = [each for each in asserted if _STATED.search(each.before)][-1:]
    alone = [each for each in asserted if _OPENS_SENTENCE.search(each.before) and _ENDS_CLAUSE.match(each.after)]
    bold = [each for each in asserted if each.bold]
    claimed = [each for each in outside_reasons if _CLAIMED.search(each.before)]
    # A list of the labels, or a line on each of them, may come before the answer.
    if len({each.label for each in alone}) > 1 or listed.intersection(alone):
        alone = [each for each in claimed if each.start > alone[-1].start and each not in listed] or alone
    candidates = stated or alone or bold or claimed or outside_reasons or asserted
    if len({each.label for each in candidates}) != 1 or listed.issuperset(candidates):
        return Answer(None)
    chosen = next(each for each in candidates if each not in listed)
    if chosen.after.startswith((" or ", " or,")):
        return Answer(None)
    for other in mentions:
        if other.label != chosen.label and _is_offered(other, chosen, listed):
            return Answer(None)
    return Answer(chosen.label, inferred=not (stated or alone))


def _listed_together(text: str, mentions: list[_Mention]) -> set[_Mention]:
    """The mentions that stand next to another label, as in "billing or shipping" and "billing/shipping"."""
    listed = set()
    with_numbers = {each for each in mentions if _NUMBER_AFTER.match(each.after)}
    if len({each.label for each in with_numbers}) > 1:
        listed |= with_numbers
    for first, second in pairwise(mentions):
        between = _MARKUP.sub("", text[first.end : second.start])
        explains = _BEFORE_EXPLANATION.fullmatch(between) and _NEXT_WORD.match(second.after)
        if first.label != second.label and not explains and _JOINED.fullmatch(between):
            listed |= {first, second}
    return listed


def _is_offered(other: _Mention, chosen: _Mention, listed: set[_Mention]) -> bool:
    """Whether another label is offered beside the chosen one, as in "Billing. It could also be shipping."."""
    if other.start < chosen.start:
        # "It could be shipping, or it could be billing" is a hedge. "It could be shipping. Answer: billing" is none.
        return other not in listed and bool(_OFFERED.search(chosen.before))
    if other.after.startswith("?") or _ALSO_FITS.match(other.after):
        return True
    return bool(_OFFERED.search(other.before))
