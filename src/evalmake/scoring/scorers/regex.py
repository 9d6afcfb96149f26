"""The user's own pattern finds the answer."""

from collections import deque
from pathlib import Path
from typing import Literal, Self

import regex

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import Scorer, targets, verdict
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
        # A pattern may be written for the very tags or signs that the first step removes.
        for searched in dict.fromkeys([part, reply] if self.pattern.isascii() else [reply, part]):
            if match := self._search(sample, searched):
                break
        if not match:
            return verdict(None, False)
        groups = range(1, len(match)) if match.groups() else [0]
        spans = [match.span(group) for group in groups if match[group]]
        if not spans:
            return verdict(None, False)
        found = text.cut(searched, *spans[0])
        answer = text.normal(found, self.normalize, golds)
        # Text that the pattern asks for around the answer, such as "Answer:", makes it a statement.
        has_cue = bool(match[0].replace(found, "", 1).strip(" \n.,")) or "(?<=" in self.pattern
        stated = has_cue or marked or any(found in said for said in text.stated_parts(part))
        inferred = not stated and text.normal(part, self.normalize, golds) != answer
        return verdict(answer or None, bool(answer) and answer in golds, inferred)

    def _search(self, sample: Sample, reply: str) -> regex.Match[str] | None:
        matches = (match for match in regex.finditer(self.pattern, reply, timeout=_SECONDS) if match[0])
        try:
            return next(matches if self.which == "first" else iter(deque(matches, maxlen=1)), None)
        except TimeoutError:
            raise UserError(
                f"the pattern took over {_SECONDS} s on the reply to '{sample.id}'. Bound its repeats, as in .{{0,200}}"
            ) from None


SCORER = Regex
