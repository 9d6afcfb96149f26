"""A numeric answer."""

import re
from fractions import Fraction
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Self

from msgspec import Meta

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.answer_span import closing_box, closing_statement
from evalmake.scoring.base import Scorer, TextSpan, targets, verdict
from evalmake.scoring.extract import units
from evalmake.scoring.extract.number import find_amount
from evalmake.scoring.extract.numerals import NUMBER, Value, is_whole, plain_numbers, readings, spell
from evalmake.scoring.extract.statements import question_text
from evalmake.scoring.extract.structure import fold_signs
from evalmake.scoring.number_span import PLAIN_NUMBER, digits_span, number_span

_MARK = re.compile(r"\D*(?:(?P<ambiguous>[1-9]\d{0,2}[.,]\d{3})|(?P<comma>\d[\d. ]*,\d+))\D*")
"""A target whose mark may be decimal or group thousands (1,250), or whose comma is surely decimal (3,5)."""


class Number(Scorer, frozen=True, kw_only=True, dict=True):
    """The number that the reply gives as its answer equals a target, and is not in another unit."""

    tolerance: Annotated[float, Meta(ge=0, le=1e300)] | str = 0
    """How far off an answer may be: an amount, such as `0.01`, or a share of the target, such as `2%`."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        if isinstance(self.tolerance, str) and not re.fullmatch(r"\d*\.?\d+(?:[eE]-?\d\d?)? ?%?", self.tolerance):
            raise UserError(f"{where}.tolerance: expected an amount such as 0.01 or a share such as 2%.")
        return self

    def check(self, sample: Sample) -> None:
        for target in targets(sample):
            _gold(target)
            if not target.isdigit() and (mark := _MARK.fullmatch(target)):
                self._marks.setdefault(mark.lastgroup, f"'{target}' (id {sample.id})")
            if len(self._marks) == 2:
                raise UserError(
                    f"the target {self._marks['comma']} has a decimal comma, so {self._marks['ambiguous']} can be read "
                    "in two ways. If every comma is a decimal one, end the `target` expression with "
                    "| replace('.', '') | replace(',', '.')"
                )

    @cached_property
    def _marks(self) -> dict[str | None, str]:
        """For each group of `_MARK`, the first target that matched it."""
        return {}

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        amount, inferred = find_amount(prediction.response or "", question_text(sample))
        found = amount.values
        other_unit = ""
        for target in targets(sample):
            (gold, *others), unit = _gold(target)
            if unit and not units.agree(unit, amount.unit()):
                other_unit = f" {amount.unit()}"  # It stays in the answer, so that the reply votes separately.
                continue
            # "36%" may be answered by 0.36, but "2 million" not by 2.
            as_share = others[0] if others and "%" in target and len(found) == 1 else None
            for value in found:
                if self._near(value, gold) or value == as_share:
                    return verdict(spell(value), True, inferred)
        return verdict(spell(found[0]) + other_unit if found else None, False, inferred)

    def wanted_answer(self, sample: Sample) -> str:
        return "one number that is given as the answer, as in `Answer: 42`"

    def answer_spans(self, sample: Sample, prediction: Prediction, answer: str) -> list[TextSpan]:
        def read(reply: str) -> list[Value]:
            return find_amount(reply, question_text(sample)).value.values

        def gives_answer(reply: str) -> bool:
            return int(answer) in read(reply)

        reply = prediction.response or ""
        if span := closing_statement(reply, PLAIN_NUMBER):
            return span
        if (span := closing_box(reply)) and PLAIN_NUMBER.fullmatch(reply, *span[0]):
            return span
        if is_whole(answer) and (span := digits_span(reply, int(answer), gives_answer, answer=True)):
            return span
        values = read(reply)
        return number_span(reply, values[0], read, values) if values else []

    def _near(self, value: Value, gold: Value) -> bool:
        if not self.tolerance or value == gold:
            return value == gold
        amount, percent, _ = str(self.tolerance).partition("%")
        allowed = Fraction(amount)
        if percent:
            allowed *= abs(Fraction(gold)) / 100
        return abs(Fraction(value) - gold) <= allowed


@lru_cache(maxsize=4096)
def _gold(target: str) -> tuple[list[Value], str]:
    """The target's values, and its unit if it names one."""
    if is_whole(target):
        return [int(target)], ""
    text = plain_numbers(fold_signs(target)).strip().removesuffix(".")
    number = NUMBER.search(text)
    if number and not text[: number.start()].strip("$€£+ "):
        unit = units.unit_after(text, number.end())
        rest = text[(unit or number).end() :]
        if not rest.strip("$ ") and (values := readings(number)):
            return values, units.unit_of(number)
    raise UserError(
        f"the target {target!r:.80} is not a number, or has an unknown unit. Use the scorer `math` or `exact`."
    )


SCORER = Number
