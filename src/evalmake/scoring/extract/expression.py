"""The mathematical expression that a reply gives as its answer."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from evalmake.scoring.extract.latex import as_latex
from evalmake.scoring.extract.number import OPENS_WITH_NUMBER, find_number
from evalmake.scoring.extract.numerals import NUMBER, Value, plain_numbers, readings, spell
from evalmake.scoring.extract.sentences import WINDOW, first_sentence
from evalmake.scoring.extract.statements import Answer, Statement, answer_part, boxes, statements
from evalmake.scoring.extract.structure import fold_signs
from evalmake.scoring.extract.unasserted import (
    alternative,
    gives_up,
    is_alternative,
    is_counterfactual,
    is_vague,
    withdrawal,
)
from evalmake.scoring.extract.units import units_in

_MATH = re.compile(r"(?<!\\)\$\$?((?:\\.|[^$\\])+)\$\$?|\\\((.+?)\\\)|\\\[(.+?)\\\]", re.S)
"""A formula between dollar signs or LaTeX brackets."""
_JOINED = re.compile(r"(?:[\s$,;]|\\[()\[\], ]|\\q?quad|\\text\{|\}|\band\b|\bor\b|\b[a-z](?:_\{?\d)? ?=)*")
"""What may stand between the formulas of one answer: ", ", " and ", " or x = "."""
_PROSE = re.compile(
    r"(?<![\\A-Za-z{])(?!sqrt|cbrt|abs\(|arc[sct]|sin|cos|tan|cot|sec|csc|log|exp|inf|theta|alpha|beta)[A-Za-z]{3,}|[^\W\d_A-Za-zα-ω]{2}"
    r"|[\u0900-\u0e7f\u3040-\ud7af]|\b[Ss]o\b"
)
"""A word that is no LaTeX command and no name of a function."""
_TEXT = re.compile(r"\\text\w*\{[^{}]*\}")
_WORKING = re.compile(r"=.*=|\d.*=|\b(?:[Ss]o|[Ii]s|[Ii]t)\b")
"""A sign that a line is a calculation, and not only its result."""
_REASON = re.compile(r"(?<=[\d$)}]),? (?:because|since|which|where|when|as)\b")
_PREDICATE = re.compile(r"\b(?:is|are|equals|get)\b:?")
_UNIT = re.compile(
    r"""(?:(?<=[\d})π])|(?<=\\pi))(?!.*(?:illion|thousand|hundred))
    (?: \ ?\\(?:text\w*|mbox|mathrm)\{\ ?(?![ie]\}|(?i:[ap]\.?m)\b)[A-Za-z][A-Za-z ./]*\}
      | (?:\ (?!sin|cos|tan|cot|sec\b|csc|log|exp)(?:[a-z]{3,}|[ckm]m|[km]g|m[lL]|ft)\b)+ )(?:\^[23])?\Z""",
    re.X,
)
r"""A unit at the end of an expression: `\text{ cm}^2`, " square feet". "Million" and "p.m." are no units."""
_NEXT_WORD = re.compile(r"(?:\$|\\\))? (?!in )((?:square |cubic )?[a-z]+)\b")
_TIDYING = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        # Separators, delimiters and spacing.
        (r"\{,\}|,\\! ?", ","),
        (r"\\(?:left|right|displaystyle)(?![a-z])|\\?\$|(?<!\\)\\[!()\[\]]", ""),
        (r"(?<=\d)\\,(?=\d{3})", ""),
        (r"(?<!\\)\\[,;: ]|~", " "),
        # Commands that mean the same.
        (r"\\[dt]frac", r"\\frac"),
        (r"\\varnothing", r"\\emptyset"),
        (r"\A\\langle(.*)\\rangle\Z", r"(\1)"),
        # The label of a choice before its value: "(B) 12".
        (r"\A(?:\\text\w*\{ ?\([A-E]\) ?\} ?|\([A-E]\) )(?=[-\d\\])", ""),
        # Fractions and roots always have braces. One-digit subscripts and powers never do.
        (r"\\frac ?(\d|\{[^{}]*\}) ?(\d)", r"\\frac\1{\2}"),
        (r"\\(frac|sqrt) ?(\d)", r"\\\1{\2}"),
        (r"(\\frac\{[^{}]*\}) ?([a-z])", r"\1{\2}"),
        (r"_\{(\d)\}", r"_\1"),
        (r"\^\{(\d|\\circ)\}", r"^\1"),
        # A font around the whole answer.
        (r"\A\\(?:text\w*|math[rb]\w+|mbox)\{([^{}]*)\}\Z", r"\1"),
        # A unit of one letter. "5 m" is a length, and "5m" is a product.
        (r"\A(-?[\d.,]+) +([mgsL]|k?m/[sh])(\^[23])?\Z", r"\1\\text{\2}\3"),
    ]
]
_RATIONAL = re.compile(
    r"""-?(?:
        (?:\d{1,3}(?:,\d{3})+|\d*) \.?\d* (?:(?:\ \d+)?/\d+|e-?\d+)?  # 1,200.5 or 1 1/2 or 2e-3
      | \d*\\frac\{-?\d+\}\{\d+\}
      | \d*\.\d*\\overline\{\d+\}
    )""",
    re.X,
)
_SPACE = re.compile(r"(\\[a-z]+ (?=[A-Za-z])|(?<=[A-Za-z]) (?=[A-Za-z])|(?<=\d) (?=\d)|(?<=\d,) (?=\d{3}))| ")
"""A space. The group matches those that matter: after a command, between letters, between digits."""


class Quantity(NamedTuple):
    """An expression in its standard spelling, and its unit."""

    amount: str
    unit: str


def find_expression(reply: str, question: str = "") -> Answer[str | None]:
    """The answer as the reply writes it. Several roots, or a hedge, are joined by commas."""
    reply, marked = answer_part(reply)
    for statement in statements(reply):
        answer = _read_statement(reply, statement)
        if not answer:
            continue
        correction = withdrawal(reply, statement.end)
        if correction and (corrected := _conclusion(correction, question)):
            return Answer(corrected, inferred=True)
        hedge = alternative(reply, statement.end)
        other = hedge and _in_sentence(hedge, stated=False)
        return Answer(f"{answer}, {other}" if other else answer)
    return _without_statement(reply, question, marked)


def _read_statement(reply: str, statement: Statement) -> str | None:
    if statement.kind == "box":
        return _with_earlier_boxes(reply, statement)
    has_box = any(boxes(reply, len(reply)))
    if has_box and not reply[: statement.start].lower().endswith("final "):
        return None  # Words after a box mostly restate it, and less exactly.
    sentence = first_sentence(statement.text)
    if statement.kind == "label" and statement.start == 0 and _PROSE.search(sentence, 12):
        return None  # "Answer:" is only a heading for the working.
    return _in_sentence(sentence, stated=not has_box)


def _without_statement(reply: str, question: str, marked: bool) -> Answer[str | None]:
    if OPENS_WITH_NUMBER.match(reply):
        number = find_number(reply, question)
        if number.value and not number.inferred:
            return Answer(spell(number.value[0]))
    is_formula = len(reply) < WINDOW and not _PROSE.search(_UNIT.sub("", _TEXT.sub("", reply).strip(" \n*.")))
    if marked and is_formula and "=" not in reply:
        return Answer(_in_sentence(" ".join(reply.split()), stated=True) or reply)
    answer = _conclusion(reply, question)
    is_working = "\n" in reply.strip() or _WORKING.search(reply, 0, WINDOW)
    just_the_answer = len(reply.split()) == 1 or (is_formula and not is_working)
    return Answer(answer, inferred=bool(answer) and not marked and not just_the_answer)


def _conclusion(reply: str, question: str) -> str | None:
    """The formula in the last sentence that is no counterfactual, or else the number that the reply concludes with."""
    tail = re.sub(r"(?<=\\\[)\s+|\s+(?=\\\])|(?<=\$\$)\n|\n(?=\$\$)", "", reply[-WINDOW:]).replace(".\\]", "\\]")
    sentences = [sentence for sentence in re.split(r"(?<=\.)\s|[\n。]", tail) if sentence.strip(" *`")]
    while sentences and is_counterfactual(sentences[-1], question, alone=len(sentences) == 1):
        sentences.pop()
    if not sentences or gives_up(reply) or is_vague(sentences[-1]) or is_alternative(sentences[-1]):
        return None
    set_off = len(reply.split()) == 1 or ("**" in sentences[-1] and not re.search(r"\d", sentences[-1]))
    if answer := _in_sentence(sentences[-1], stated=set_off):
        return answer
    number = find_number(reply, question).value
    return spell(number[0]) if number else None


def _with_earlier_boxes(reply: str, last: Statement) -> str:
    """What a box holds, after those that are joined to it by "and", "or" or a comma: several roots, or a hedge."""
    joined = [last]
    for box in boxes(reply, last.start):
        gap = reply[box.end : joined[-1].start]
        if len(gap) > 60 or not _JOINED.fullmatch(gap) or not re.search(r"(?<!\\),|and|or", gap):
            break
        joined.append(box)
    distinct = dict.fromkeys(box.text for box in reversed(joined))
    return _with_unit(", ".join(distinct), reply, last.end)


def _with_unit(formula: str, text: str, end: int) -> str:
    """The formula that ends here in the text, with a unit that stands outside it, as in "$5$ cm"."""
    word = _NEXT_WORD.match(text, end, end + 30)
    return rf"{formula}\text{{{word[1]}}}" if word and formula[-1].isdigit() and units_in(word[1]) else formula


def _in_sentence(sentence: str, stated: bool) -> str | None:
    """What follows the sentence's last "is": a formula, several joined by "and" or "or", or one stated word."""
    sentence = _PREDICATE.split(_REASON.split(sentence)[0])[-1].rstrip(" \n*.。").lstrip(" \n*:")
    if sentence.startswith("not "):
        return None
    if spans := list(_MATH.finditer(sentence)):
        runs = [spans[:1]]
        for earlier, span in pairwise(spans):
            if not _JOINED.fullmatch(sentence, earlier.end(), span.start()):
                runs.append([])
            runs[-1].append(span)
        run = runs[0 if spans[0].start() == 0 else -1]
        return _with_unit(", ".join(span[span.lastindex or 0] for span in run), sentence, run[-1].end())
    sentence = re.sub(r",? (?:and|or) ", ", ", sentence)
    return sentence if not _PROSE.search(_UNIT.sub("", sentence)) or (stated and sentence.isalpha()) else None


@lru_cache(maxsize=256)
def quantity(expression: str) -> Quantity:
    """The expression less differences of LaTeX style, so that equal answers mostly have equal spellings."""
    text = " ".join(as_latex(fold_signs(expression)).split()).removesuffix(".")
    for pattern, replacement in _TIDYING:
        text = pattern.sub(replacement, text).strip()
    text = " ".join(text.split())
    unit = "".join(_UNIT.findall(text))
    amount = _spelling(_SPACE.sub(lambda space: space[1] or "", text.removesuffix(unit)))
    if expression.startswith("\\$"):
        unit += " dollars"
    if amount.endswith("^\\circ"):
        unit += " degrees"
    return Quantity(amount, " ".join(re.sub(r"\\\w+|[{}]", " ", unit).split()))


def _spelling(text: str) -> str:
    """One spelling for each label, number and word."""
    if re.fullmatch(r"\([A-Za-e]\)", text):  # The label of a choice.
        return text[1].upper()
    if (value := rational(text)) is not None:
        return spell(value)
    return text.lower() if re.fullmatch(r"(?!.*[a-z][A-Z])[A-Za-z ]{3,}|N[Oo]", text) else text


def is_literal(expression: str) -> bool:
    """Whether it is a plain number or a word. `quantity` gives each one spelling, so no algebra is needed."""
    return rational(expression) is not None or bool(re.fullmatch(r"[a-z ]{4,}|yes|no|odd|all|one|two", expression))


def rational(expression: str) -> Value | None:
    """The value of a plain integer, decimal or fraction."""
    if not _RATIONAL.fullmatch(expression[:160]):
        return None
    number = NUMBER.fullmatch(plain_numbers(expression))
    return next(iter(readings(number)), None) if number else None
