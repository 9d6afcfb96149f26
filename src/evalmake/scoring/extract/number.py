"""The number that a reply gives as its answer."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from evalmake.scoring.extract.languages import DENIAL, NOT_AFTER, OR
from evalmake.scoring.extract.numerals import NUMBER, Value, is_whole, plain_numbers, readings, with_digits
from evalmake.scoring.extract.sentences import LONG_WINDOW, SENTENCE_END, THEREFORE, WINDOW, first_sentence
from evalmake.scoring.extract.statements import Answer, Statement, answer_part, other_box, statements
from evalmake.scoring.extract.unasserted import (
    OTHERS_ANSWER,
    alternative,
    gives_up,
    is_alternative,
    is_counterfactual,
    is_vague,
    withdrawal,
)
from evalmake.scoring.extract.units import unit_after, unit_of

_MAX_SENTENCES = 5
"""Sentences with a number that are tried as the conclusion, from the last."""

_DIGIT = re.compile(r"\d")
_WORD = re.compile(r"[一-鿿]{1,2}|[^\s一-鿿。]+")
_DIGITS = re.compile(r"\d\d*(?:[,.]\d+)*")
_TO_LAST_DIGIT = re.compile(r".*\d", re.S)
_TO_LAST_SENTENCE = re.compile(r".*(?:[.!?]\**\s|[\n。！？।])", re.S)
_ASIDE = re.compile(
    r"""[\n.][\s*\#(]{1,6}(?:
        (?:Let(?:\ me|'s|\ us)|To|We\ can|Quick|Sanity)\ (?:double.)?(?:check|verif|confirm)
      | (?:Check|Verif|Double.check|Reason|Confidence|Source|Reference|Citation)\w*\**[:\n]
      | Note | Explanation | Here(?:'s|\ is)\ (?:how|why) | (?:This|That)(?:\ is|'s)\ because
      | Let\ me\ know | Feel\ free | I\ hope
      | (?<=\()[A-Z][a-z]+\ [a-z]  # A whole sentence in brackets.
    )""",
    re.X,
)
"""The start of a check, a note or a sign-off."""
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
"""A sign that the working goes on after a bold number."""
_JUST_A_NUMBER = re.compile(r"[\s*_`$\\(\[]*(?:[a-z] ?= ?)?[-+$€£¥₹]{0,2}[\d.][^\s=]*(?: [^\s=]+)?[ .*]*(?:\n\n|\s*\Z)")
"""A number and at most a unit: "x = 5", "$12 each"."""
_FILLER = re.compile(
    r"""(?:[\s*_`"'($:≈~]|(?:about|approximately|roughly|around|exactly|just|simply|clearly|indeed|therefore|thus|"""
    r"actually|still|definitely|probably|likely|either|between|equal to)\b)*",
    re.I,
)
"""What may stand between a cue and its number."""
_CALCULATION = re.compile(r"[^,;(=]{0,20}?(?:[-+×x*/÷] ?[$(]*\d[^=]*|)=")
"""What follows a number that only starts a calculation: " × 4 ="."""
_PLAIN_RESULT = re.compile(r"(?!.*(?:because|since|, ))[^(]*=(?:[^>]*>>)?([^\d=]*[\d,.]+[^\d=(]*)")
"""A calculation with one number after its last equals sign. Most conclusions are, and this reads them quickly."""
_NUMBERING = re.compile(r"Step \d+|Problem \d+|Question \d+|\[(?<=\w \[)\d\]")
"""A number that counts steps or cites a source."""
_CLOSING_LIST = re.compile(r"(?:\d\w*(?:, \d\w*)+,?(?: and)?|(?:positions|indices|:) \d\w* and) \d\w*(?=\D*\Z)")
"""A list at the end of a sentence: "2, 3 and 5"."""
_BOUND = re.compile(r"\W*(?:at (?:least|most)|(?:more|less|greater|fewer) than|[<>≤≥]) ")
_UNSOLVED = re.compile(r"(?<![A-Za-z])[xyz](?:\^\d)? ?[-+][^=]{1,40}= ?0\W*\Z")
"""An equation that is left to solve: "x^2 - 4 = 0"."""
_OPERATOR = re.compile(r" ?[+×*÷] ?\$?\d| [-x] \$?\d| [-+×*÷/=] *\Z")
"""After a number, this shows that the calculation is unfinished. So does `_OPERAND` before it."""
_OPERAND = re.compile(r"(?:[\d)] ?[+×÷] ?|√)\Z")
_REMARK = re.compile(r"\((?!or\b|maybe)[^()]*\)|<<[^<>]*>>|[:—] ?\$?\d[^=:]* and \$?\d[\d.,]*\D*\Z")
"""What is in brackets, or breaks a total down: "3 bolts: 2 blue and 1 white"."""
_REASON = re.compile(
    r"""\b(?:
        because|since|given\ that|assuming|including|according\ to|as\ of|[Cc]onfidence|after|when|if
      | weil|porque|parce\ que|потому
      | rounded\ to(?=\ \d+\ (?:dec|sig))
      # A purpose, as in "to buy 3 pens", but not a result, as in "to get 12".
      | to\ (?!get|give|obtain|be|make|find|total|about|approx|exactly|an?\ |the\ |just)[a-z]{2,}
        (?=\ (?:the\ |all\ )?\$?\d)
    )\b
    | ,\ (?:which(?!\ rounds|\ means|\ gives|\ makes)|as|not|\$?\d+\ (?:more|less|fewer))\b
    | 因为""",
    re.X,
)
"""The start of a subordinate clause, whose numbers are not the answer."""
_RESUMES = re.compile(r"=|, (?:so|then|he|she|they|it|we|there|the) \D*\d")
"""After a subordinate clause, this shows that the main clause goes on: ", so she has 12"."""
_NOT = re.compile(DENIAL)
_DENIED = re.compile(rf"(?:(?<![a-zа-я])|(?=n['o]t))(?:{DENIAL})(?: be| equal to)?[ *$]*\Z", re.I)
_DENIED_AFTER = re.compile(NOT_AFTER)
_CIRCUMSTANCE = re.compile(
    r"\b(?:in|over|after|per|within|during|across|among|between|below|from|out of|each|every|on|with|by|than|the|all|"
    r"these|those|his|her|their|step|day|week|year|für|nach|en|pour|por|ses|sus|за|(?P<price>for|at))[ *]*\Z"
)
"""A word before a number that describes the setting: "in 3 weeks", "with 4 friends"."""
_ADJECTIVE = re.compile(r"-[a-z]|(?:st|nd|rd|th)\b")
"""What makes a number an adjective: "3-day", "2nd"."""
_HEDGE = re.compile(rf"[^\d=.]{{0,25}}?(?:{OR}|\b(?:might|could|otherwise)\b)[^\d=.]{{0,20}}|か")
"""What stands between two numbers of which either may be the answer: " or maybe "."""
_RANGE = re.compile(r"-|~| to ")
_UNIT = re.compile(r"[ *$]*(?!or\b)([a-z]+|%)")


class Amount(NamedTuple):
    values: list[Value]
    """The values that the answer may have (36% is 36 or 0.36). Empty if there is no answer, or the reply hedges."""
    written: re.Match[str] | None = None
    """The number in its sentence."""

    def unit(self) -> str:
        return unit_of(self.written) if self.written else ""


_NO_AMOUNT = Amount([])


def find_number(reply: str, question: str = "") -> Answer[list[Value]]:
    """The values that the answer may have, whatever its unit."""
    amount, inferred = find_amount(reply, question)
    return Answer(amount.values, inferred)


def find_amount(reply: str, question: str = "") -> Answer[Amount]:
    reply, marked = answer_part(reply)
    for statement in statements(reply):
        if (answer := _read_statement(reply, statement, question)) is not None:
            return answer
    if marked and _BOUND.match(reply):
        return Answer(_NO_AMOUNT)
    is_one_marked_sentence = marked and not SENTENCE_END.search(reply.rstrip("."))
    found = _conclusion(reply, question, stated=is_one_marked_sentence)
    return Answer(found, inferred=bool(found.values) and not marked and not _is_just_a_number(reply))


def _read_statement(reply: str, statement: Statement, question: str) -> Answer[Amount] | None:
    """None if the statement holds no number, so that an earlier one should be tried."""
    if statement.kind != "box" and len(reply) - statement.end < 20:
        ending = reply[statement.end :].strip().removesuffix(".")
        if is_whole(ending):  # The usual case. Nothing follows that could qualify the number or take it back.
            return Answer(Amount([int(ending)]))
    text = other_box(reply, statement) + statement.text
    if statement.kind == "box" and (unit := unit_after(reply, statement.end)):
        text += " " + unit[0].strip("$*( ")
    sentence = plain_numbers(text if statement.kind == "box" else first_sentence(text))
    if _BOUND.match(sentence) or _UNSOLVED.search(sentence) or is_alternative(sentence):
        return Answer(_NO_AMOUNT)
    if not _DIGIT.search(sentence):
        sentence = plain_numbers(with_digits(sentence))
    if statement.kind == "label" and _heads_working(reply, statement, sentence):
        return None
    found = _in_sentence(sentence, reply, question, stated=True)
    if found is None:
        return None
    correction = withdrawal(reply, statement.end)
    if correction and (corrected := _conclusion(correction, question)).values:
        return Answer(corrected, inferred=True)
    hedged = _DIGIT.search(alternative(reply, statement.end))
    return Answer(_NO_AMOUNT if hedged else found)


def _is_just_a_number(reply: str) -> bool:
    """Whether it is a number and at most a unit, or opens with such a line."""
    if OPENS_WITH_NUMBER.match(reply):
        return True
    if len(reply) > 40:
        return False
    return bool(_JUST_A_NUMBER.match(plain_numbers(reply if _DIGIT.search(reply) else with_digits(reply))))


def _heads_working(reply: str, label: Statement, sentence: str) -> bool:
    """Whether "Answer:" only leads into the working, as in a worked example."""
    start = label.start
    if start > WINDOW or _DIGIT.search(reply, 0, start):
        return "=" in sentence and "=" in label.text.partition("\n")[2]
    is_prose = len(_WORD.findall(_REASON.split(sentence)[0])) > 3
    return "=" in sentence or (is_prose and "\n\n" not in reply[start:][:150].strip())


def _conclusion(reply: str, question: str, stated: bool = False) -> Amount:
    """Without a statement, the answer is in the last sentence that asserts a number and is no check or note."""
    reply = _without_asides(reply)
    if gives_up(reply):
        return _NO_AMOUNT
    reply, end = _to_last_number(reply)
    for _ in range(_MAX_SENTENCES):
        earliest = max(0, end - WINDOW)
        earlier = _TO_LAST_SENTENCE.match(reply, earliest, end)
        start = earlier.end() if earlier else earliest
        stop = SENTENCE_END.search(reply, end, end + WINDOW)
        sentence = _NUMBERING.sub("", reply[start : stop.start() if stop else end + WINDOW])
        if is_alternative(sentence) or is_vague(sentence):
            return _NO_AMOUNT
        if "=" not in sentence:
            if start > 0:
                sentence = OTHERS_ANSWER.sub("", sentence)
            sentence = _CLOSING_LIST.sub("", sentence)
        is_list_marker = sentence.isdigit() and reply.startswith(". ", end) and reply.endswith("\n", 0, start)
        is_question = stop is not None and stop[0] in "?？"
        is_supposed = is_counterfactual(sentence, question, alone=not _DIGIT.search(reply, 0, start))
        if not (is_list_marker or is_question or is_supposed):
            found = _in_sentence(plain_numbers(sentence), reply, question, stated)
            if found is not None:
                return found
        earlier_digits = _TO_LAST_DIGIT.match(reply, 0, start)
        if not earlier_digits:
            break
        end = earlier_digits.end()
    return _NO_AMOUNT


def _to_last_number(reply: str) -> tuple[str, int]:
    """The text to read, and where its last number ends. A number in words counts if it concludes or stands alone."""
    digits = _TO_LAST_DIGIT.match(reply)
    end = digits.end() if digits else 0
    rest = reply[end:][-WINDOW:]
    if digits:
        rest = rest.partition(". ")[2]
        if len(reply) - end <= 14 or not THEREFORE.search(rest):
            return reply, end
    rest = with_digits(rest)
    last = _TO_LAST_DIGIT.match(rest)
    return (rest, last.end()) if last else (reply, end)


def _without_asides(reply: str) -> str:
    """The reply without what follows its answer: an explanation of an opening or bold number, a check or a note."""
    opening = OPENS_WITH_NUMBER.match(reply)
    if opening and not THEREFORE.search(reply, opening.end()):
        return opening[0]
    start = max(0, len(reply) - LONG_WINDOW)
    bold = list(_BOLD.finditer(reply, start)) if "**" in reply else []
    if len(bold) == 1:
        stop = SENTENCE_END.search(reply, bold[0].end())
        if stop and not _GOES_ON.search(reply, stop.end()):
            return reply[: stop.end()]
    aside = _ASIDE.search(reply, start)
    if aside and _DIGIT.search(reply, 0, aside.end()) and not THEREFORE.search(reply, aside.end()):
        return reply[: aside.end()]
    return reply


def _in_sentence(sentence: str, reply: str, question: str, stated: bool) -> Amount | None:
    """The sentence's answer. None if it asserts no number, and empty if it hedges or leaves a calculation open."""
    if "=" in sentence and (result := _PLAIN_RESULT.fullmatch(sentence)):
        sentence = result[1]
    numbers = list(NUMBER.finditer(sentence))
    if len(numbers) > 1 and (clause := _main_clause(sentence, numbers)) != sentence:
        sentence = clause
        numbers = list(NUMBER.finditer(clause))
    numbers = _not_denied(numbers, sentence)
    if not numbers:
        return None
    context = reply[-WINDOW:]
    chosen = numbers[0]
    if len(numbers) > 1 and not (stated and _opens_sentence(chosen, sentence)):
        chosen = _likeliest(numbers, sentence, question)
    for first, second in pairwise(numbers):
        if chosen in (first, second) and _are_alternatives(sentence, first, second, stated):
            return Amount(readings(first, context), first) if _are_one_answer(sentence, first, second) else _NO_AMOUNT
    start, end = chosen.span()
    unfinished = _OPERATOR.match(sentence, end) or _OPERAND.search(sentence, max(0, start - 4), start)
    return _NO_AMOUNT if unfinished else Amount(readings(chosen, context), chosen)


def _not_denied(numbers: list[re.Match[str]], sentence: str) -> list[re.Match[str]]:
    if _NOT.search(sentence.lower()):  # One search is much quicker than one for each number.
        numbers = [each for each in numbers if not _DENIED.search(sentence, max(0, each.start() - 18), each.start())]
    if not sentence.isascii():
        numbers = [each for each in numbers if not _DENIED_AFTER.match(sentence, each.end())]
    return numbers


def _opens_sentence(number: re.Match[str], sentence: str) -> bool:
    """Whether the number comes first, and is not the start of a calculation."""
    return bool(_FILLER.fullmatch(sentence, 0, number.start())) and not _CALCULATION.match(sentence, number.end())


def _are_one_answer(sentence: str, first: re.Match[str], second: re.Match[str]) -> bool:
    """Whether two numbers differ only in unit or form: "90 minutes, or 1.5 hours", "50%, or 0.5"."""
    units = {unit[1] for number in (first, second) if (unit := _UNIT.match(sentence, number.end()))}
    return len(units) == 2 or not set(readings(first)).isdisjoint(readings(second))


def _main_clause(sentence: str, numbers: list[re.Match[str]]) -> str:
    """The sentence without its remarks and subordinate clauses, provided that a number is left."""
    bare = _REMARK.sub("", sentence)
    if bare != sentence and (left := list(NUMBER.finditer(bare))):
        sentence = bare
        numbers = left
    start = max((word.end() for word in THEREFORE.finditer(sentence, 0, numbers[-1].start())), default=0)
    first = next(number for number in numbers if number.start() >= start)
    reason = _REASON.search(sentence, first.end())
    if reason and "otherwise" in sentence[reason.end() :]:  # "84 if full, otherwise 70" is a hedge.
        return sentence[start:]
    # "She has 12 after giving 5" ends in a reason. "With 17, after giving 5, she has 12" goes on to its point.
    if reason and (reason[0] == "because" or not _RESUMES.search(sentence, reason.end())):
        return sentence[start : reason.start()]
    return sentence[start:] if first is not numbers[0] else sentence


def _likeliest(numbers: list[re.Match[str]], sentence: str, question: str) -> re.Match[str]:
    """Narrows the numbers by each preference in turn. Of those that are left, the last is the answer."""
    equals = max(sentence.rfind("="), sentence.rfind("≈"))
    preferences: list[Callable[[re.Match[str]], bool]] = [
        lambda number: number.start() > equals,  # After the last equals sign.
        lambda number: sentence.count("**", 0, number.start()) % 2 == 1,  # In bold type.
        lambda number: equals >= 0 and not sentence[equals + 1 : number.start()].strip(" *"),  # Next to that sign.
        lambda number: not _is_circumstance(number, sentence),
        lambda number: not _ADJECTIVE.match(sentence, number.end()),
        lambda number: number["digits"] not in _DIGITS.findall(question[-2 * WINDOW :]),  # Not given in the question.
    ]
    for is_preferred in preferences:
        numbers = list(filter(is_preferred, numbers)) or numbers
        if len(numbers) == 1:
            break
    return numbers[-1]


def _is_circumstance(number: re.Match[str], sentence: str) -> bool:
    before = _CIRCUMSTANCE.search(sentence[max(0, number.start() - 16) : number.start()].lower())
    is_price = number[0][0] in "$€£" and not sentence.startswith((" each", " per", " a "), number.end())
    return bool(before and not (before["price"] and is_price))


def _are_alternatives(sentence: str, first: re.Match[str], second: re.Match[str], stated: bool) -> bool:
    """Whether two numbers are a hedge or a range: "3 or 4", "between 3 and 4", "3-4"."""
    gap = sentence[first.end() : second.start()]
    before = sentence[: first.start()].lower()
    if gap in (" and ", ", "):
        return before.endswith("between ") or (stated and bool(_FILLER.fullmatch(before)))
    return bool(_HEDGE.fullmatch(gap.lower()) or (_RANGE.fullmatch(gap) and not before.endswith("from ")))
