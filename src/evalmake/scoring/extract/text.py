"""Free text, made comparable."""

import re
import unicodedata
from collections.abc import Collection
from typing import Literal

import regex

from evalmake.scoring.extract.sentences import WINDOW, first_sentence
from evalmake.scoring.extract.statements import own_part, statements
from evalmake.scoring.extract.structure import fold_signs, marked_answer, standard_form, without_tags, without_tokens
from evalmake.scoring.extract.unasserted import withdrawal

Normalization = Literal["none", "basic", "words", "squad"]

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""Scripts without spaces between words. Each of their characters counts as a word."""
LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}\p{{Hangul}}]]"
"""A character that continues a word. Korean has spaces, but joins its particles to the word before them."""

_TOKEN = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\s{UNSPACED}]+")
_WORD = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]+", regex.V1)
_PUNCTUATION = regex.compile(r"[\p{P}$+<=>^`|~]+")
_SIGN_OR_PUNCTUATION = regex.compile(
    rf"""(?P<sign>
        (?<!{LETTER}|[-)%°]) -(?=[$€£]?\.?\d)  # The minus of -5, but not the hyphen of GPT-4.
      | (?<!{LETTER}|\.) \.(?=\d)              # The point of .5
      | (?<=\d) (?:[-./:]|,(?!\d{{3}}\b)) (?=\d)  # 1.5, 1/2 or 3:45, but not the comma of 1,000.
    ) | [\p{{P}}$+<=>^`|~]""",
    regex.V1 | regex.X,
)
_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))(?:\.00?)?")
"""A whole number, perhaps written as a float. 007 is a code, and 1.000 may be a thousand."""
_ARTICLE = regex.compile(r"\b(?:an?|the)\b")
_HEAPED_MARKS = regex.compile(r"([\p{M}ﾞﾟ]{30})[\p{M}ﾞﾟ]+")
_WRAPPER = re.compile(
    r"""\\(?:boxed|text|textbf|mathrm)\{([^{}]*|\\.*)\} | \$(.+)\$ | \\[(\[](.+)\\[)\]]
    | _(.+)_ | \*(.+)\* | `(.+)` | ["«‹「『]([^"]+)["»›」』] | '(.+)' """,
    re.X,
)
"""One pair of marks around the whole text: a box, a formula, emphasis, backticks or quotes."""
_TAG = re.compile(r"<[/|]?\w+\|?>|\[ANSWER\]")
_FENCE_LANGUAGE = re.compile(r"(?<![\w`])```[A-Za-z][\w+#-]{0,20}(?= *\r?\n(?!```))")
"""The opening of a code fence with its language. A word that is all that the fence holds is no language."""
_JSON_KEY = re.compile(r"""["']\s?:""")
_OPEN_EMPHASIS = re.compile(r"(?<!\S)(\*{1,3})\w[^*\n]*\Z")
"""Asterisks that begin an emphasis which is still open."""


def answer_text(reply: str, how: Normalization, golds: list[str], any_key: bool = True) -> tuple[str, bool]:
    """The part of the reply to compare, and whether tags or JSON mark it as the answer."""
    if any(map(_TAG.search, golds)):  # The target has tags itself, so they are part of the answer.
        return reply, False
    if how != "none" and "```" in reply and not any("```" in gold for gold in golds):
        reply = _FENCE_LANGUAGE.sub("```", reply)
    if how == "none" or any(map(_JSON_KEY.search, golds)):
        return without_tokens(reply), False
    reply = standard_form(reply)
    marked = marked_answer(reply, any_key) and marked_answer(own_part(reply), any_key)
    if not marked or withdrawal(marked.rest, 0):
        return reply, False
    return marked.text, marked.closed


def after(reply: str, markers: list[str]) -> str | None:
    """The rest of the line after the last marker, or else the next line. None if there is no marker."""
    reply = own_part(reply).strip()
    spellings = "|".join(re.escape(form) for marker in markers for form in (marker, fold_signs(marker)))
    last = re.match(f".*(?:{spellings})(?:[*_]*[:：])?", reply, re.S | re.I)
    if not last:
        return None
    lines = without_tags(cut(reply, last.end(), len(reply))).split("\n")
    return next((line.strip() for line in lines if line.strip("*: \t\r")), "")


def stated_part(reply: str) -> str:
    """The sentence that follows the reply's last "the answer is" or the like, or its last box. Empty if neither."""
    last = next(statements(reply), None)
    return first_sentence(last.text) if last else ""


def cut(reply: str, start: int, end: int) -> str:
    """A part of the reply, less the asterisks that close an emphasis begun before it."""
    opened = _OPEN_EMPHASIS.search(reply, max(0, start - WINDOW), start)
    return reply[start:end].replace(opened[1], "", 1) if opened else reply[start:end]


def literal(text: str, how: Normalization) -> str:
    """The normalised text with its markup kept, since a target such as `A*` or `__init__` means it."""
    if how == "none":
        return text.strip()
    text = fold_signs(text)
    if how in ("words", "squad"):
        bare = _folded(text)
        bare = _PUNCTUATION.sub("", bare) if how == "squad" else _SIGN_OR_PUNCTUATION.sub(r"\g<sign>", bare)
        kept = _ARTICLE.sub(" ", bare).split()
        if kept:  # Otherwise "The The" and "+" would equal each other, and an empty reply.
            return " ".join(kept)
    return _without_stop(" ".join(_folded(text, "NFC").replace("—", "-").split()))


def accepted(targets: list[str], how: Normalization) -> list[str]:
    """The normalised targets. A whole number is accepted with or without zero decimals: 1 is 1.0."""
    golds = [literal(target, how) for target in targets]
    if how in ("none", "squad"):
        return golds
    numbers = filter(None, map(_WHOLE_NUMBER.fullmatch, golds))
    return golds + [number[1] + decimals for number in numbers for decimals in ("", ".0", ".00")]


def normal(text: str, how: Normalization, golds: Collection[str] = ()) -> str:
    """The normalised text without the marks around it. They are removed pair by pair until it equals a target."""
    text = literal(text, how)
    if how == "none":
        return text
    for _ in range(10):
        if text in golds or not (wrapped := _WRAPPER.fullmatch(text)):
            break
        text = _without_stop(wrapped[wrapped.lastindex or 0].strip()) or text
    return text


def _without_stop(text: str) -> str:
    return text.rstrip(".。 ") or text


def tokens(text: str) -> list[str]:
    """The text split at spaces, and between the characters of scripts that have no spaces."""
    return _TOKEN.findall(text)


def words(text: str) -> list[str]:
    """Runs of letters and digits, in lower case."""
    return _WORD.findall(_folded(text))


def _folded(text: str, form: Literal["NFC", "NFKC"] = "NFKC") -> str:
    if text.isascii():
        return text.lower()
    # Unicode normalisation takes quadratic time in the number of accents on one letter.
    return unicodedata.normalize(form, _HEAPED_MARKS.sub(r"\1", text)).casefold()
