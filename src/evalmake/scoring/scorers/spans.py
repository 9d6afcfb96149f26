"""Answers of several parts, as in DROP (Dua et al. 2019)."""

import re
import string

from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import PROPORTION, MetricSpec, targets
from evalmake.scoring.extract import text
from evalmake.scoring.scorers.exact import Exact

Span = tuple[str | float, ...]
"""The words and numbers of one part of an answer."""

_ARTICLES = ("a", "an", "the")
_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_NUMBER = re.compile(r"""[$("']*(\d+(?:\.\d+)?|\.\d+)[%.:)"']*""")
"""A number with the signs that may stand around it, as in `($12.5)` or `40%`."""


class Spans(Exact, frozen=True, kw_only=True):
    """The parts of the reply, which semicolons divide, are those of a target, in any order. Its metrics are `f1`, over
    the words of the best pairing of parts, and `accuracy`. A part with the wrong number gets no credit."""

    def metrics(self) -> list[MetricSpec]:
        return [MetricSpec("f1", PROPORTION), MetricSpec("accuracy", PROPORTION)]

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        golds = [text.literal(target, self.normalize) for target in targets(sample)]
        answer = text.normal(self.said(sample, prediction)[0], self.normalize, golds)
        said = _spans(answer)
        wanted = list(map(_spans, golds))
        is_exact = any(set(said) == set(gold) and len(said) == len(gold) for gold in wanted)
        f1 = max(_paired_f1(said, gold) for gold in wanted)
        return Score(answer=answer or None, scores={"f1": f1, "accuracy": float(bool(answer) and is_exact)})


def _spans(answer: str) -> list[Span]:
    return [_span(part) for part in answer.split(";") if part.strip()]


def _span(part: str) -> Span:
    """Hyphens divide words, as in the makers' scorer. So a minus sign is not compared."""
    tokens: list[str | float] = []
    for token in re.split(r"[\s-]", part):
        word = token.translate(_WITHOUT_PUNCTUATION)
        if number := _NUMBER.fullmatch(token.replace(",", "")):
            tokens.append(float(number[1]))
        elif word and word not in _ARTICLES:
            tokens.append(word)
    return tuple(tokens) or (part.strip(),)  # Otherwise "A" and "?" would equal each other.


def _paired_f1(said: list[Span], gold: list[Span]) -> float:
    """The mean F1 under the best one-to-one pairing. A part without a partner counts as 0."""
    if not said or not gold:
        return 0
    from scipy.optimize import linear_sum_assignment

    table = [[_f1(ours, theirs) for theirs in gold] for ours in said]
    rows, columns = linear_sum_assignment(table, maximize=True)
    total: float = sum(table[row][column] for row, column in zip(rows, columns, strict=True))
    return total / max(len(said), len(gold))


def _f1(said: Span, gold: Span) -> float:
    if said == gold:
        return 1
    shared = set(said) & set(gold)
    if _has_number(gold) and not _has_number(tuple(shared)):
        return 0
    return 2 * len(shared) / (len(set(said)) + len(set(gold)))


def _has_number(span: Span) -> bool:
    return any(isinstance(token, float) for token in span)


SCORER = Spans
