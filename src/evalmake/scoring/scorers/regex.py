"""The user's own pattern finds the answer."""

from collections import deque
from pathlib import Path
from typing import Literal, Self

import regex

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.answer_span import deciding_span, places_of
from evalmake.scoring.base import Scorer, TextSpan, targets, verdict
from evalmake.scoring.extract import text

_SECONDS = 2


class Regex(Scorer, frozen=True, kw_only=True):
    """What a pattern finds in the reply equals a target."""

    pattern: str
    """A Python regular expression. The answer is its first group that matched, or without groups the whole match."""
    which: Literal["last", "first"] = "last"
    """The match that counts."""
    normalize: text.Normalization = "basic"
    """As for `exact`."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        try:
            regex.compile(self.pattern)
        except regex.error as error:
            raise UserError(f"{where}.pattern: this is not a regular expression: {error}.") from None
        return self

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        golds = text.accepted(targets(sample), self.normalize)
        reply = prediction.response or ""
        part, marked = text.answer_text(reply, self.normalize, targets(sample), any_key=False)
        match = self._match(sample, reply, part)
        if not match or not (span := _answer_group(match)):
            return verdict(None, False)
        found = text.cut(match.string, *span)
        answer = text.normal(found, self.normalize, golds)
        # Text that the pattern asks for around the answer, such as "Answer:", makes it a statement.
        has_cue = bool(match[0].replace(found, "", 1).strip(" \n.,")) or "(?<=" in self.pattern
        stated = has_cue or marked or found in text.stated_part(part)
        inferred = not stated and text.normal(part, self.normalize, golds) != answer
        return verdict(answer or None, bool(answer) and answer in golds, inferred)

    def wanted_answer(self, sample: Sample) -> str:
        return f"a match of the pattern `{self.pattern}`"

    def answer_spans(self, sample: Sample, prediction: Prediction, answer: str) -> list[TextSpan]:
        def read(reply: str) -> str:
            return text.answer_text(reply, self.normalize, targets(sample), any_key=False)[0]

        reply = prediction.response or ""
        match = self._match(sample, reply, read(reply))
        if not match or not (span := _answer_group(match)):
            return []
        if match.string == reply:
            return [span]
        part = deciding_span(reply, places_of(reply, match.string), f"not {match.string}", read)
        return [(start + span[0], start + span[1]) for start, _ in part]

    def _match(self, sample: Sample, reply: str, part: str) -> regex.Match[str] | None:
        # A pattern may be written for the very tags or signs that the first step removes.
        texts = dict.fromkeys([part, reply] if self.pattern.isascii() else [reply, part])
        return next(filter(None, (self._search(sample, searched) for searched in texts)), None)

    def _search(self, sample: Sample, reply: str) -> regex.Match[str] | None:
        matches = (match for match in regex.finditer(self.pattern, reply, timeout=_SECONDS) if match[0])
        try:
            return next(matches if self.which == "first" else iter(deque(matches, maxlen=1)), None)
        except TimeoutError:
            raise UserError(
                f"the pattern took over {_SECONDS} s on the reply to '{sample.id}'. Bound its repeats, as in .{{0,200}}"
            ) from None


def _answer_group(match: regex.Match[str]) -> TextSpan | None:
    groups = range(1, len(match)) if match.groups() else [0]
    return next((match.span(group) for group in groups if match[group]), None)


SCORER = Regex
