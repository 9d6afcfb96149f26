"""The reply, or its last line of a given form, is the answer."""

import re
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.answer_span import deciding_span, places_of
from evalmake.scoring.base import Scorer, TextSpan, targets, verdict
from evalmake.scoring.extract import text
from evalmake.scoring.extract.statements import own_part

_LABEL = re.compile(r"\([a-z]\)")
_LABELLED = re.compile(r"\**(?:option )?\(?([a-z])(?:[).:](?:\**[ .:,](?!.*\([a-z]\)).*)?)?")


class Exact(Scorer, frozen=True, kw_only=True):
    """The reply equals a target."""

    normalize: text.Normalization = "basic"
    """`none`; `basic` ignores letter case, spacing, markup or quotes around the answer and a closing full stop;
    `words` ignores articles and punctuation too, except in numbers; `squad` ignores it there as well, as SQuAD does."""
    after: str | list[str] = []
    """Take what follows the last of these texts, to the end of its line."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        if not all(self._markers()):
            raise UserError(f"{where}.after: an empty text marks nothing. Give one such as 'Answer:'.")
        return self

    def _markers(self) -> list[str]:
        return [self.after] if isinstance(self.after, str) else self.after

    def said(self, sample: Sample, prediction: Prediction, any_key: bool = True) -> tuple[str, bool]:
        """The part of the reply to compare, and whether the reply marks it as its answer."""
        reply = prediction.response or ""
        part, marked = text.answer_text(reply, self.normalize, targets(sample), any_key)
        if not self.after:
            return part, marked
        line = text.after(part, self._markers())
        if line is None and not (marked and "\n" not in part):
            line = text.after(reply, self._markers())  # The marker may stand outside the tags, or be one of them.
        if line is not None:
            return line, True
        part = own_part(part).strip()
        return ("", False) if "\n" in part else (part, marked)

    def compared(self, sample: Sample, prediction: Prediction) -> tuple[str, list[str]]:
        """The answer and the targets, normalised."""
        golds = text.accepted(targets(sample), self.normalize)
        return text.normal(self.said(sample, prediction)[0], self.normalize, golds), golds

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        answer, golds = self.compared(sample, prediction)
        # Where options are labelled "(B)", the replies "B" and "(B) Venus" name the same one.
        if self.normalize == "basic" and _LABEL.fullmatch(golds[0]) and (label := _LABELLED.fullmatch(answer)):
            answer = f"({label[1]})"
        return verdict(answer or None, bool(answer) and answer in golds)

    def wanted_answer(self, sample: Sample) -> str:
        if not self.after:
            return "text to compare with the target"
        return "a line with text after " + " or ".join(f"`{marker}`" for marker in self._markers())

    def answer_spans(self, sample: Sample, prediction: Prediction, answer: str) -> list[TextSpan]:
        def read(reply: str) -> str:
            return self.said(sample, replace(prediction, response=reply))[0].strip()

        reply = prediction.response or ""
        span = deciding_span(reply, places_of(reply, answer), f"not {answer}", read)
        return span or deciding_span(reply, places_of(reply, read(reply)), f"not {answer}", read)


SCORER = Exact
