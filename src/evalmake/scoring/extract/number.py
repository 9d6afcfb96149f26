"""The number that a reply gives as its answer."""

import re
from collections.abc import Callable
from itertools import pairwise

from evalmake.scoring.extract.languages import NOT_AFTER, OR
from evalmake.scoring.extract.numerals import NUMBER, Value, is_whole, plain, readings, with_digits
from evalmake.scoring.extract.sentences import REACH, SENTENCE_END, THEREFORE, first_sentence
from evalmake.scoring.extract.statements import Answer, Statement, answer_part, other_box, statements
from evalmake.scoring.extract.unasserted import (
    RIVAL,
    alternative,
    gives_up,
    is_alternative,
    is_counterfactual,
    is_vague,
    withdrawal,
)

_DIGIT = re.compile(r"\d")
_WORD = re.compile(r"[一-鿿]{1,2}|[^\s一-鿿。]+")
_DIGITS = re.compile(r"\d\d*(?:[,.]\d+)*")
_TO_LAST_DIGIT = re.compile(r".*\d", re.S)
_TO_LAST_SENTENCE = re.compile(r".*(?:[.!?]\**\s|[\n。！？।])", re.S)
_ASIDE = re.compile(
    r"[\n.][\s*#(]{1,6}(?:(?:Let(?: me|'s| us)|To|We can|Quick|Sanity) (?:double.)?(?:check|verif|confirm)"
    r"|(?:Check|Verif|Double.check|Reason|Confidence|Source|Reference|Citation)\w*\**[:\n]"
    r"|Note|Explanation|Here(?:'s| is) (?:how|why)"
    r"|(?:This|That)(?: is|'s) because|Let me know|Feel free|I hope|(?<=\()[A-Z][a-z]+ [a-z])"
)
OPENS_WITH_NUMBER = re.compile(
    r"""
    # A bold number and its unit are the whole first sentence, and no other number is bold: "**3 hours.** The train"
    \s*\*\*(?:\\?[$€£¥₹])?-?\d(?:[,.]?\d){0,20}
      (?:%|(?:\ [^\W\d][\w/]*){1,2})?
      (?:(?<!\d)\.\*\*|\*\*\.(?=\s)|\.?\*\*\ *\n)
      (?!(?s:.*)\*\*\W{0,2}\d)
    # A number is alone on the first line, and the next line is no calculation.
    | [\s*$]{0,6}-?\d[\d,.]{0,20}(?<!\d\.)
      (?:(?:\ [^\W\d]+)?[*.]{0,3}\ *\n\n | \n(?=[A-Z][a-z]))
      (?![^\n]*=)
    """,
    re.X,
)
_BOLD = re.compile(r"\*\*\\?\$?-?\d[^*:\n]{0,30}(?<!\.\s)\*\*")
_GOES_ON = re.compile(rf"{THEREFORE.pattern}|total|together|=|\*\*", re.I)
_JUST_A_NUMBER = re.compile(r"[\s*_`$\\(\[]*(?:[a-z] ?= ?)?[-+$€£¥₹]{0,2}[\d.][^\s=]*(?: [^\s=]+)?[ .*]*(?:\n\n|\s*\Z)")
_FILLER = re.compile(
    r"""(?:[\s*_`"'($:≈~]|(?:about|approximately|roughly|around|exactly|just|simply|clearly|indeed|therefore|thus|"""
    r"actually|still|definitely|probably|likely|either|between|equal to)\b)*",
    re.I,
)
_CALCULATION = re.compile(r"[^,;(=]{0,20}?(?:[-+×x*/÷] ?[$(]*\d[^=]*|)=")
_PLAIN_RESULT = re.compile(r"(?!.*(?:because|since|, ))[^(]*=(?:[^>]*>>)?([^\d=]*[\d,.]+[^\d=(]*)")
_NUMBERING = re.compile(r"Step \d+|Problem \d+|Question \d+|\[(?<=\w \[)\d\]")
_CLOSING_LIST = re.compile(r"(?:\d\w*(?:, \d\w*)+,?(?: and)?|(?:positions|indices|:) \d\w* and) \d\w*(?=\D*\Z)")
_BOUND = re.compile(r"\W*(?:at (?:least|most)|(?:more|less|greater|fewer) than|[<>≤≥]) ")
_UNSOLVED = re.compile(r"(?<![A-Za-z])[xyz](?:\^\d)? ?[-+][^=]{1,40}= ?0\W*\Z")
_OPERATOR = re.compile(r" ?[+×*÷] ?\$?\d| [-x] \$?\d| [-+×*÷/=] *\Z")
_OPERAND = re.compile(r"(?:[\d)] ?[+×÷] ?|√)\Z")
_REMARK = re.compile(r"\((?!or\b|maybe)[^()]*\)|<<[^<>]*>>|[:—] ?\$?\d[^=:]* and \$?\d[\d.,]*\D*\Z")
"""What is in brackets, or breaks a total down: "3 bolts: 2 blue and 1 white"."""
_REASON = re.compile(
    r"\b(?:because|since|given that|assuming|including|according to|as of|[Cc]onfidence|after|when|if"
    r"|rounded to(?= \d+ (?:dec|sig))|weil|porque|parce que|потому"
    r"|to (?!get|give|obtain|be|make|find|total|about|approx|exactly|an? |the |just)[a-z]{2,}"
    r"(?= (?:the |all )?\$?\d))\b"
    r"|, (?:which(?! rounds| means| gives| makes)|as|not|\$?\d+ (?:more|less|fewer))\b|因为"
)
_RESUMES = re.compile(r"=|, (?:so|then|he|she|they|it|we|there|the) \D*\d")
_NOT = re.compile(
    "not|n't|nor|neither|instead of|rather than|nicht|et non|est pas|y no|no (?:es|son)|não é|non è|не|不是"
)
_DENIED = re.compile(rf"(?:(?<![a-zа-я])|(?=n['o]t))(?:{_NOT.pattern})(?: be| equal to)?[ *$]*\Z", re.I)
_DENIED_AFTER = re.compile(NOT_AFTER)
_CIRCUMSTANCE = re.compile(
    r"\b(?:in|over|after|per|within|during|across|among|between|below|from|out of|each|every|on|with|by|than|the|all|"
    r"these|those|his|her|their|step|day|week|year|für|nach|en|pour|por|ses|sus|за|(?P<price>for|at))[ *]*\Z"
)
_ADJECTIVE = re.compile(r"-[a-z]|(?:st|nd|rd|th)\b")
_HEDGE = re.compile(rf"[^\d=.]{{0,25}}?(?:{OR}|\b(?:might|could|otherwise)\b)[^\d=.]{{0,20}}|か")
_RANGE = re.compile(r"-|~| to ")
_UNIT = re.compile(r"[ *$]*(?!or\b)([a-z]+|%)?")


def find_number(reply: str, question: str = "") -> Answer[list[Value]]:
    """The readings of the answer. Empty if there is none, or the reply hedges between several."""
    reply, marked = answer_part(reply)
    for statement in statements(reply):
        at_the_end = statement.kind != "box" and len(reply) - statement.end < 20
        if at_the_end and is_whole(alone := reply[statement.end :].strip().removesuffix(".")):
            return Answer([int(alone)])  # The reply ends with it, so nothing qualifies it or takes it back.
        text = other_box(reply, statement) + statement.text
        sentence = plain(text if statement.kind == "box" else first_sentence(text))
        if _BOUND.match(sentence) or _UNSOLVED.search(sentence) or is_alternative(sentence):
            return Answer([])
        if not _DIGIT.search(sentence):
            sentence = plain(with_digits(sentence))
        if statement.kind == "label" and _heads_working(reply, statement, sentence):
            continue
        if (found := _in_sentence(sentence, reply, question, stated=True)) is not None:
            rest = withdrawal(reply, statement.end)
            if rest and (corrected := _conclusion(rest, question)):
                return Answer(corrected, inferred=True)
            return Answer([] if _DIGIT.search(alternative(reply, statement.end)) else found)
    if marked and _BOUND.match(reply):
        return Answer([])
    found = _conclusion(reply, question, stated=marked and not SENTENCE_END.search(reply.rstrip(".")))
    return Answer(found, inferred=bool(found) and not marked and not _is_just_a_number(reply))


def _is_just_a_number(reply: str) -> bool:
    """Whether it is a number and at most a unit, or opens with such a line."""
    if OPENS_WITH_NUMBER.match(reply):
        return True
    if len(reply) > 40:
        return False
    return bool(_JUST_A_NUMBER.match(plain(reply if _DIGIT.search(reply) else with_digits(reply))))


def _heads_working(reply: str, label: Statement, sentence: str) -> bool:
    """Whether "Answer:" only leads into the working, as in a worked example."""
    start = label.start
    if start > REACH or _DIGIT.search(reply, 0, start):
        return "=" in sentence and "=" in label.text.partition("\n")[2]
    is_prose = len(_WORD.findall(_REASON.split(sentence)[0])) > 3
    return "=" in sentence or (is_prose and "\n\n" not in reply[start:][:150].strip())


def _conclusion(reply: str, question: str, stated: bool = False) -> list[Value]:
    """Without a statement, the answer is in the last sentence that asserts a number and is no check or note."""
    reply = _without_asides(reply)
    if gives_up(reply):
        return []
    digits = _TO_LAST_DIGIT.match(reply)
    end = digits.end() if digits else 0
    if len(reply) - end > 14 or not digits:
        rest = reply[end:][-REACH:]
        if not digits or THEREFORE.search(rest := rest.partition(". ")[2]):
            spelt = with_digits(rest)
            if last := _TO_LAST_DIGIT.match(spelt):
                reply, end = spelt, last.end()
    for _ in range(5):
        earlier = _TO_LAST_SENTENCE.match(reply, max(0, end - REACH), end)
        start = earlier.end() if earlier else max(0, end - REACH)
        stop = SENTENCE_END.search(reply, end, end + REACH)
        sentence = _NUMBERING.sub("", reply[start : stop.start() if stop else end + REACH])
        if is_alternative(sentence):
            return []
        if is_vague(sentence):
            return []
        if "=" not in sentence:
            sentence = _CLOSING_LIST.sub("", RIVAL.sub("", sentence) if start else sentence)
        numbers_item = sentence.isdigit() and reply.startswith(". ", end) and reply.endswith("\n", 0, start)
        asks = stop is not None and stop[0] in "?？"
        supposes = is_counterfactual(sentence, question, alone=not _DIGIT.search(reply, 0, start))
        asserts = not (numbers_item or asks or supposes)
        if asserts and (found := _in_sentence(plain(sentence), reply, question, stated)) is not None:
            return found
        if not (digits := _TO_LAST_DIGIT.match(reply, 0, start)):
            break
        end = digits.end()
    return []


def _without_asides(reply: str) -> str:
    """The reply without what follows its answer: an explanation of an opening or bold number, a check or a note."""
    opening = OPENS_WITH_NUMBER.match(reply)
    if opening and not THEREFORE.search(reply, opening.end()):
        return opening[0]
    start = max(0, len(reply) - 5 * REACH)
    bold = list(_BOLD.finditer(reply, start)) if "**" in reply else []
    if len(bold) == 1:
        stop = SENTENCE_END.search(reply, bold[0].end())
        if stop and not _GOES_ON.search(reply, stop.end()):
            return reply[: stop.end()]
    aside = _ASIDE.search(reply, start)
    if aside and _DIGIT.search(reply, 0, aside.end()) and not THEREFORE.search(reply, aside.end()):
        return reply[: aside.end()]
    return reply


def _in_sentence(sentence: str, reply: str, question: str, stated: bool) -> list[Value] | None:
    """None if the sentence asserts no number; empty if it does, but not one alone."""
    if "=" in sentence and (result := _PLAIN_RESULT.fullmatch(sentence)):
        sentence = result[1]  # The commonest ending, read the quick way.
    numbers = list(NUMBER.finditer(sentence))
    if len(numbers) > 1 and (clause := _main_clause(sentence, numbers)) != sentence:
        sentence, numbers = clause, list(NUMBER.finditer(clause))
    if _NOT.search(sentence.lower()):  # Much quicker than asking of each number.
        numbers = [each for each in numbers if not _DENIED.search(sentence, max(0, each.start() - 18), each.start())]
    if not sentence.isascii():
        numbers = [each for each in numbers if not _DENIED_AFTER.match(sentence, each.end())]
    if not numbers:
        return None
    context, chosen = reply[-REACH:], numbers[0]
    if len(numbers) > 1:
        if not (
            stated and _FILLER.fullmatch(sentence, 0, chosen.start()) and not _CALCULATION.match(sentence, chosen.end())
        ):
            chosen = _likeliest(numbers, sentence, question)
        for first, second in pairwise(numbers):
            if chosen in (first, second) and _alternatives(sentence, first, second, stated):
                units = [_UNIT.match(sentence, number.end()) for number in (first, second)]
                named = {unit[1] for unit in units if unit}
                if len(named - {None}) == 2 or {*readings(first)} & {*readings(second)}:
                    return readings(first, context)  # "90 minutes, or 1.5 hours" is one answer.
                return []
    start, end = chosen.span()
    unfinished = _OPERATOR.match(sentence, end) or _OPERAND.search(sentence, max(0, start - 4), start)
    return [] if unfinished else readings(chosen, context)


def _main_clause(sentence: str, numbers: list[re.Match[str]]) -> str:
    """The sentence less its remarks and reasons, as far as a number is left."""
    if (bare := _REMARK.sub("", sentence)) != sentence and (left := list(NUMBER.finditer(bare))):
        sentence, numbers = bare, left
    start = max((word.end() for word in THEREFORE.finditer(sentence, 0, numbers[-1].start())), default=0)
    first = next(number for number in numbers if number.start() >= start)
    reason = _REASON.search(sentence, first.end())
    # "She has 12 after giving 5" ends in a reason; "With 17, after giving 5, she has 12" goes on to its point.
    if reason and "otherwise" in sentence[reason.end() :]:  # "84 if full, otherwise 70" is a hedge.
        return sentence[start:]
    if reason and (reason[0] == "because" or not _RESUMES.search(sentence, reason.end())):
        return sentence[start : reason.start()]
    return sentence[start:] if first is not numbers[0] else sentence


def _likeliest(numbers: list[re.Match[str]], sentence: str, question: str) -> re.Match[str]:
    """A result before its working, then bold type, then what is no circumstance ("in 3 weeks") nor a given."""
    result = max(sentence.rfind("="), sentence.rfind("≈"))
    signs: list[Callable[[re.Match[str]], bool]] = [
        lambda number: number.start() > result,
        lambda number: sentence.count("**", 0, number.start()) % 2 == 1,
        lambda number: result >= 0 and not sentence[result + 1 : number.start()].strip(" *"),
        lambda number: not _is_circumstance(number, sentence),
        lambda number: not _ADJECTIVE.match(sentence, number.end()),
        lambda number: number["digits"] not in _DIGITS.findall(question[-2 * REACH :]),
    ]
    for sign in signs:
        if len(numbers := list(filter(sign, numbers)) or numbers) == 1:
            break
    return numbers[-1]


def _is_circumstance(number: re.Match[str], sentence: str) -> bool:
    before = _CIRCUMSTANCE.search(sentence[max(0, number.start() - 16) : number.start()].lower())
    is_price = number[0][0] in "$€£" and not sentence.startswith((" each", " per", " a "), number.end())
    return bool(before and not (before["price"] and is_price))


def _alternatives(sentence: str, first: re.Match[str], second: re.Match[str], stated: bool) -> bool:
    gap, before = sentence[first.end() : second.start()], sentence[: first.start()].lower()
    if gap in (" and ", ", "):
        return before.endswith("between ") or (stated and bool(_FILLER.fullmatch(before)))
    return bool(_HEDGE.fullmatch(gap.lower()) or (_RANGE.fullmatch(gap) and not before.endswith("from ")))
