"""A mathematical expression."""

import re
from fractions import Fraction
from math import gcd

from evalmake.config.settings import PositiveFloat
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.answer_span import closing_box, closing_statement, deciding_span, places_of
from evalmake.scoring.base import Needs, Scorer, TextSpan, targets, verdict
from evalmake.scoring.extract import algebra, units
from evalmake.scoring.extract.expression import Quantity, find_expression, is_literal, quantity, rational
from evalmake.scoring.extract.statements import question_text
from evalmake.scoring.number_span import PLAIN_NUMBER, number_span

_LONGEST = 2000
_MAX_PARTS = 10
"""Of an answer in several parts, such as the roots of an equation, this many are marked in the report."""
_CLOCK = re.compile(
    r"(?P<hour>[01]?\d|2[0-4])(?::(?P<minute>[0-5]\d)(?::00|:(?P<second>[0-5]\d))?)?(?:(?P<half>[ap])\.?m\.?)?"
)
_NAME_PARTS = re.compile(r"\\text\w*\{[^{}]*\}|(?<=[A-Za-z}])\([^()]*\)|_(?:\{[^{}]*\}|\w)|\^\{-1\}|\\[A-Za-z]+")
"""What belongs to a name and is no operation: text, arguments, subscripts, an inverse, a command."""
_FUNCTION = re.compile(r"\\(?:sin|cos|tan|log|ln|sqrt)")
_RATIO = re.compile(r"\d{1,30}(?:\.\d{1,30})?(?::\d{1,30}(?:\.\d{1,30})?)+")
_ADDED_UNIT = re.compile(r"(?<=\d)\\text\{[a-z ]+\}\Z")
"""A unit that stood after the formula in the reply, and that extraction has joined to it."""
_IN_BASE = re.compile(r"\d+_\{?\d+\}?")


class Math(Scorer, frozen=True, kw_only=True):
    """The expression that the reply gives as its answer, usually in `\\boxed{}`, equals a target by math-verify."""

    timeout: PositiveFloat = 5
    """Seconds of CPU time for one comparison. An answer that takes longer is wrong."""

    def needs(self) -> Needs:
        return Needs(concurrency=algebra.WORKERS)

    def check(self, sample: Sample) -> None:
        for target in targets(sample):
            if not 0 < len(_gold(target).amount) <= _LONGEST:
                raise UserError(f"the target {target!r:.80} is not an expression of 1 to {_LONGEST} characters.")

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        question = question_text(sample)
        expression, inferred = find_expression(prediction.response or "", question)
        said = quantity((expression or "")[:_LONGEST])
        answer = said.amount
        golds = [gold.amount for gold in map(_gold, targets(sample)) if units.agree(gold.unit, said.unit)]
        if not answer or answer in golds:
            return verdict(answer or None, bool(answer), inferred)
        if not golds:
            return verdict(f"{answer} {said.unit}", False, inferred)  # With its unit, so that it votes separately.
        reason = ""
        for gold in golds:
            equal = _same_time(gold, answer)
            if equal is None:
                equal = _same_ratio(gold, answer)
            if equal is None:
                if _plainly_differ(gold, answer) or ("=" not in gold and _is_unsolved(answer, question)):
                    continue
                equal = await algebra.equal(gold, answer, self.timeout)
            if equal:
                return verdict(answer, True, inferred)
            if equal is None:
                reason = f"not shown equal within {self.timeout:g} s of CPU time"
        return verdict(answer, False, inferred, reason)

    def wanted_answer(self, sample: Sample) -> str:
        return "one final expression, in `\\boxed{}` or after `Answer:`"

    def answer_spans(self, sample: Sample, prediction: Prediction, answer: str) -> list[TextSpan]:
        def read(reply: str) -> str:
            return find_expression(reply, question_text(sample)).value or ""

        def span_of(formula: str) -> list[TextSpan]:
            span = deciding_span(reply, places_of(reply, formula), "9" * (len(formula) + 1), read, written)
            if not span and (value := rational(formula)) is not None:
                return number_span(reply, value, read, written)
            return span

        reply = prediction.response or ""
        # A box counts for more than a later statement in words.
        closing = closing_box(reply) if "box" in reply else closing_statement(reply, PLAIN_NUMBER)
        if closing:
            return closing
        written = read(reply)
        parts = _ADDED_UNIT.sub("", written).split(", ")[:_MAX_PARTS]
        return span_of(written) or [span for part in parts for span in span_of(part)]


def _same_time(gold: str, answer: str) -> bool | None:
    """Whether two clock times are the same. None if they are no times, or may be ratios such as 3:10."""
    wanted, given = (_CLOCK.fullmatch(re.sub(r"\\[a-z]+|[{} ]", "", text).lower()) for text in (gold, answer))
    if not wanted or not (wanted["minute"] or wanted["half"]):
        return False if given and given["half"] else None
    if not given or not (given["minute"] or given["half"]):
        # A ratio in a target is in lowest terms.
        is_ratio = (
            not wanted["half"] and wanted["minute"][0] != "0" and gcd(*map(int, wanted.group("hour", "minute"))) == 1
        )
        return None if is_ratio else False
    return bool(_times(wanted) & _times(given)) and wanted["second"] == given["second"]


def _times(clock: re.Match[str]) -> set[tuple[int, int]]:
    """The hours and minutes that it may mean: 4:30 is 4:30 or 16:30."""
    hour = int(clock["hour"])
    minute = int(clock["minute"] or 0)
    if clock["half"]:
        return {(hour % 12 + (12 if clock["half"] == "p" else 0), minute)}
    if 1 <= hour <= 12 and clock["hour"][0] != "0":
        return {(hour % 12, minute), (hour % 12 + 12, minute)}
    return {(hour, minute)}


def _same_ratio(gold: str, answer: str) -> bool | None:
    """Whether two ratios are proportional. None unless one has three or more terms, which math-verify would divide."""
    is_ratio = [bool(_RATIO.fullmatch(text)) for text in (gold, answer)]
    if not any(is_ratio) or max(gold.count(":"), answer.count(":")) < 2:
        return None
    if not all(is_ratio):
        return None if gold.count(":") == answer.count(":") else False
    return _shares(gold) == _shares(answer)


def _shares(ratio: str) -> list[Fraction]:
    terms = [Fraction(term) for term in ratio.split(":")]
    total = sum(terms) or 1
    return [term / total for term in terms]


def _is_unsolved(answer: str, question: str) -> bool:
    """Whether it is an equation such as x^2-4=0, of which math-verify would take the right side for the answer."""
    if answer.count("=") != 1:
        return False
    left, right = answer.split("=")
    terms = _NAME_PARTS.sub("", left)
    is_compound = re.search(r"[-+^\d]|\A[x-z]{2}\Z", terms) or _FUNCTION.match(left)
    if not re.search(r"[A-Za-z]", terms) or not is_compound:
        return False  # Arithmetic, or a name such as x, AB or f(3).
    if re.search(re.escape(left) + r"(?![=\w^+-])", question.replace(" ", "")):
        return False  # The question asks for its value.
    return right == "0" or bool(re.search(r"\d", terms))


def _plainly_differ(gold: str, answer: str) -> bool:
    """Whether they differ with no need for algebra, or in a way that math-verify would miss."""
    both = gold, answer
    if all(map(is_literal, both)):
        return True
    if is_literal(gold) and gold.isalpha() and answer.isalpha():
        return True  # math-verify would read a word as a product of its letters.
    if " " in answer and re.fullmatch(r"[\d. ]+", answer):
        return True  # It would add up "1 2".
    if all(map(_IN_BASE.fullmatch, both)):
        return True  # It would drop the base of 52_8.
    brackets = {text[:2] if text.startswith("\\{") else text[:1] for text in both}
    return brackets == {"\\{", "("} and "," in gold  # It would take a set for an ordered pair.


def _gold(target: str) -> Quantity:
    """A target may be a worked solution with its answer in a box."""
    if "\\boxed" in target:
        target = find_expression(target).value or ""
    return quantity(target[: 2 * _LONGEST])


SCORER = Math
