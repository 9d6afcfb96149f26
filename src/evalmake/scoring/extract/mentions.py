"""Where a piece of text mentions choices, by label or by text, and which of them it asserts."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from evalmake.records import letter
from evalmake.scoring.extract.languages import ALPHABETS, ALSO_WORDS, LOOK_ALIKES, NOT_AFTER, OR, WRONG
from evalmake.scoring.extract.sentences import THEREFORE

Choices = dict[str, str]
"""Each label's text, plain and in lower case."""
_Span = tuple[int, int, str]
"""Where one choice is named, and its label."""

_MARKUP = re.compile(
    r"(?=[\\<*`${}\"_])(?:\\(?:text\w*|math\w+|boxed|bf\b|rm\b|displaystyle)"
    r"|\\[ ,;!()\[\]]|</?\w{1,8}>|[*`${}\"]|(?<!\w)_+|_(?!\w))"
)
_NARROW = str.maketrans("，；！？İ", ",;!?I")
_LETTERS = {sign: letter(index) for alphabet in ALPHABETS for index, sign in enumerate(alphabet)}
_IN_WORD = r"(?:(?![\u3040-\u309f\u4e00-\u9fff])[\w°\\\u064b-\u0652\u0900-\u0963\u0981-\u0e4e])"
"""A letter, digit or vowel sign. Chinese characters and hiragana may stand next to a label."""
_OTHER_LETTER = rf"""(?x)
    (?<!{_IN_WORD}) (?<![\d=]\ |[A-Za-z]\(|\w\.)  # Not part of a word, a unit or a formula.
    (?P<sign>{"|".join([*_LETTERS, *LOOK_ALIKES])}) ـ?
    (?:(?!{_IN_WORD})|(?=입니다|번|[은는이가]\b))  # Only a Korean particle may be joined to it.
    (?P<closed>(?=[*$}}]*(?:[.,:)\]。，、]|[ \t]*(?:\n|\Z)|です|입니다|\ (?:или|либо|أو)\ )))?
"""
"""An option letter of another script. It is `closed` if its clause ends there. Most runs never compile this."""
_FORMULA_BEFORE = re.compile(r"(?:\\(?!q?quad|\w*arrow|implies|therefore|to\b)[A-Za-z]+|[+×]) ?\Z")
_FORMULA_AFTER = re.compile(
    r" ?(?:\\(?:cap|cup|times|cdot|ll|gg|propto|[lgn]eq?|approx|sim|in|subset|pm)\b|[+×∝] |- ?\d+[A-Za-z]\b)"
)
_LABEL = re.compile(
    r"""(?=[A-Z(\[])  # A quick test of the first character.
    (?:(?<![A-Za-z\d°\\^_-])|(?<=ngu-))  # Not part of a word. Zulu joins "is" to a label with a hyphen.
    (?<!\w')(?<![\d=]\ )(?<![a-zN\d]/)   # Not a unit, as in "5 A" or "N/C".
    (?: [(\[](?P<bracketed>[A-Z]{1,2})[)\]]
      | (?P<bare>[A-Z]{1,2})(?![A-Za-zÀ-ɏ\d(^_+]|['-](?!d[ıiu]r)[a-z\d]|\.[A-Za-z]|\ ?=))""",
    re.X,
)
_ARTICLE_OR_PRONOUN = re.compile(
    r"A (?!(?:is|was|and|or|nor|as|because|since|seems|fits|matches|would|must|for|with|which|here|but|ist|est?"
    rf"|{OR}|und|weil|denn|y|e|et|é|è|porque|pois|parce|car|perché|dan|karena|adalah|và|vì|là|ni|na|kwa)\b)"
    r"[a-z\d]|I (?!(?:is|and|or|as|because|since)\b)[a-z]"
)
"""The word "A" or "I", as in "A planet" and "I think". In "A is" and "A because" it is a label."""
_CALLED_A_LABEL = re.compile(r"(?:option|choice|letter)s?:? \Z", re.I)
_INSIDE = re.compile(r"(?<=[a-zÀ-ӿ\d])[a-zÀ-ӿ\d]|(?<=\d)[.,/^]\d|(?<=\d[.,/^])\d|(?<=[-.])\d")
"""A position within a word or a number."""
_ALSO = "option|also|(?:but )?it (?:could|might|may)(?: also)? be"
_JOINED = re.compile(
    rf"\)?[ ,]{{0,3}}(?:\(?{OR}|(?:and|und|et|y|e|и|і|và|dan)\b|[/&,、和与と와과و])"
    rf"[ ,]{{0,3}}(?:(?:{OR}|{_ALSO}) )*",
    re.I,
)
"""What joins two choices: ", ", " and ", " or maybe "."""
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_BY_POSITION = re.compile(rf"\bthe ({'|'.join(_ORDINALS)}) (?:option|choice)\b(?! ?[,:(])")
_VERB = re.compile(r" (?:is|was|has|would|does)\b|(?![和或与都均也两三]|选?项?[,、。都均])[一-鿿]")
"""After a label, this starts a clause of its own."""
_DENIED_BEFORE = re.compile(
    r"(?:\b(?:not|cannot|thought|among|between|(?:wrong|incorrect) answer|nor|neither|none of|than|unlike"
    r"|instead of|except|rules? out|eliminat\w+|exclud\w+"
    r"|nicht|pas|no es|não é|non è|не|bukan|không phải(?: là)?|although|while|whereas)|n't|不是|不选|排除)"
    r"(?: (?:think|believe|it|is|it's|be|options?|choices?|the|an?))* ?\Z",
    re.I,
)
"""Words that rule out the choice after them: "not", "unlike", "we can eliminate"."""
_DENIED_AFTER = re.compile(
    r"[ ,:-]{0,3}(?:(?:is|are|was|does|can|would) ?(?:not|n't)\b|can't"
    r"|(?:选?项)?(?:的?说法)?[均都也是]?(?:不|[错錯]|有误|排除)"
    rf"|{NOT_AFTER}|(?:[は은는]|ist|sind|es|est|é|è)? ?{WRONG}"
    r"|(?:is |are )?(?:an? |the )?(?:more |most )?(?:\w+ly (?:to be )?|all |both )?"
    r"(?:wrong|incorrect|false|out|ruled out|eliminated|too|distractor)\b)",
    re.I,
)
"""Words that rule out the choice before them: "is not", "is wrong", "is too cold"."""
_SUBORDINATE = re.compile(r"\b(?:because|since|(?:al)?though|even if|despite|whereas|while)\b[^,;:]*\Z", re.I)
"""A subordinate clause that is still open: "because it is unlike"."""
_UNSURE = re.compile(
    r"\?|\b(?:if|whether|can(?:no|')t (?:tell|decide|answer|choose)|unable|unsure|not sure|don't know)\b", re.I
)


class Mention(NamedTuple):
    """A place in a text that names one choice, or several that are joined."""

    start: int
    end: int
    labels: set[str]
    """Several if they are joined, as in "A, B or C"."""

    def denied(self, text: str) -> bool:
        before = _DENIED_BEFORE.search(text, max(0, self.start - 40), self.start)
        return bool(before or _DENIED_AFTER.match(text, self.end))


def without_markup(text: str) -> str:
    """Text without Markdown, LaTeX's fonts and tags."""
    if not text.isascii():
        text = text.translate(_NARROW)
    return _MARKUP.sub("", text.replace("\\ ", " "))


def with_latin_letters(reply: str, choices: Choices) -> str:
    """The reply with each option letter of another script, such as ب or Б, replaced by the Latin one."""
    found = [] if reply.isascii() else list(re.finditer(_OTHER_LETTER, reply))
    if not found:
        return reply
    # The Cyrillic В is the third letter in a reply that also uses Б, Г or Д as a label. Otherwise it is a B.
    in_order = any(match["sign"] in "БГДбгд" and match["closed"] is not None for match in found)
    letters = LOOK_ALIKES | _LETTERS if in_order else _LETTERS | {"в": "B"} | LOOK_ALIKES
    in_choices = {match["sign"] for text in choices.values() for match in re.finditer(_OTHER_LETTER, text)}

    def latin(match: re.Match[str]) -> str:
        sign = match["sign"]
        before = reply[max(0, match.start() - 3) : match.start()].rstrip("*")
        after_label = before.rstrip().endswith((":", "(")) and match["closed"] is not None
        if sign.lower() in in_choices:
            is_label = after_label and sign.lower() not in choices.values()
        elif sign.islower():
            is_label = after_label or reply.startswith(")", match.end()) or len(reply) < 3
        else:
            mid_sentence = sign.isupper() and before[-2:-1].islower()
            is_label = sign not in ALSO_WORDS or match["closed"] is not None or mid_sentence
        return letters[sign] if is_label and letters[sign] in choices else match[0]

    return re.sub(_OTHER_LETTER, latin, reply)


def asserted(sentence: str, choices: Choices) -> set[str]:
    """The choices that a sentence names and does not rule out. Those after "so", or in the main clause, come first."""
    if _UNSURE.search(sentence):
        return set()
    standing = [mention for mention in mentions(sentence, choices) if not mention.denied(sentence)]
    conclusion = max((word.start() for word in THEREFORE.finditer(sentence)), default=len(sentence))
    concluded = [mention for mention in standing if mention.start >= conclusion]
    main = [mention for mention in standing if not _SUBORDINATE.search(sentence, 0, mention.start)]
    return {label for mention in concluded or main or standing for label in mention.labels}


def mentions(text: str, choices: Choices) -> list[Mention]:
    """Every mention, in order. "B. Venus" and "A or B" are one mention each."""
    found: list[Mention] = []
    for start, end, label in _single_mentions(text, choices):
        if found:
            last = found[-1]
            gap = text[last.end : start]
            spelt_out = label in last.labels and not gap.strip(" .:)-(,")
            another_clause = ("," in gap or "and" in gap) and _VERB.match(text, end)  # "B, and C is too far"
            if spelt_out or (_JOINED.fullmatch(gap) and not another_clause):
                found[-1] = Mention(last.start, end, last.labels | {label})
                continue
        found.append(Mention(start, end, {label}))
    return found


def _in_formula(text: str, start: int, end: int) -> bool:
    return bool(_FORMULA_AFTER.match(text, end) or _FORMULA_BEFORE.search(text, max(0, start - 12), start))


def _single_mentions(text: str, choices: Choices) -> Iterator[_Span]:
    """In order. Of two that overlap the longer counts, so that the C of "Vitamin C" is no label."""
    lower = text.lower()
    found = [*_by_label(text, choices), *_by_position(lower, choices), *_by_text(lower, choices)]
    covered = 0
    for start, end, label in sorted(found, key=lambda span: (span[0], -span[1])):
        if start >= covered:
            covered = end
            yield start, end, label


def _by_label(text: str, choices: Choices) -> Iterator[_Span]:
    for match in _LABEL.finditer(text):
        start, end = match.span()
        label = match["bracketed"] or match["bare"]
        if label not in choices:
            continue
        is_word = _ARTICLE_OR_PRONOUN.match(text, start) and not _CALLED_A_LABEL.search(text, max(0, start - 9), start)
        if not is_word and (match["bracketed"] or not _in_formula(text, start, end)):
            yield start, end, label


def _by_position(lower: str, choices: Choices) -> Iterator[_Span]:
    """Phrases such as "the second option", unless a choice has that ordinal in its own text."""
    for match in _BY_POSITION.finditer(lower):
        label = letter(_ORDINALS.index(match[1]))
        if label in choices and not any(match[1] in choice for choice in choices.values()):
            yield match.start(), match.end(), label


def _by_text(lower: str, choices: Choices) -> Iterator[_Span]:
    for label, choice in choices.items():
        start = lower.find(choice) if choice else -1
        while start >= 0:
            end = start + len(choice)
            if not _INSIDE.match(lower, start) and not _INSIDE.match(lower, end):
                yield start, end, label
            start = lower.find(choice, start + 1)
