"""One of the lettered choices."""

import re
from pathlib import Path
from typing import Self

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score, letter
from evalmake.scoring.answer_span import closing_statement, deciding_span, places_of
from evalmake.scoring.base import PROPORTION, MetricSpec, Scorer, TextSpan, targets, verdict, zero_scores
from evalmake.scoring.extract.choice import find_choice


class Choice(Scorer, frozen=True, kw_only=True):
    """The reply names the right choice."""

    multiple: bool = False
    """For "choose all that apply": the reply must name every choice of the target, and no other. Each
    question's `precision`, `recall` and `f1` give partial credit."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        if not task.choices:
            raise UserError(f"{where}: `choice` needs the dataset's `choices`.")
        return self

    def metrics(self) -> list[MetricSpec]:
        names = ["accuracy", "precision", "recall", "f1"] if self.multiple else ["accuracy"]
        return [MetricSpec(name, PROPORTION) for name in names]

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        labels, inferred = find_choice(prediction.response or "", sample.choices, self.multiple)
        if not labels or (len(labels) > 1 and not self.multiple):
            reason = ""
            if labels:
                reason = f"`choice` looked for one choice. The reply gives several: {', '.join(sorted(labels))}."
            return Score(answer=None, scores=zero_scores(self), reason=reason)
        answer = ", ".join(sorted(labels))
        golds = set(targets(sample))
        if not self.multiple:
            return verdict(answer, labels <= golds, inferred)
        right = len(labels & golds)
        scores = {
            "accuracy": float(labels == golds),
            "precision": right / len(labels),
            "recall": right / len(golds),
            "f1": 2 * right / (len(labels) + len(golds)),
        }
        return Score(answer=answer, scores=scores, inferred=inferred)

    def wanted_answer(self, sample: Sample) -> str:
        count = "one or more" if self.multiple else "one"
        return f"{count} of the choices A to {letter(len(sample.choices) - 1)}, by letter or text, as in `Answer: A`"

    def answer_spans(self, sample: Sample, prediction: Prediction, answer: str) -> list[TextSpan]:
        reply = prediction.response or ""
        if not self.multiple and (span := closing_statement(reply, re.compile(re.escape(answer)))):
            return span
        return [span for label in answer.split(", ") for span in self._span(sample, reply, label)]

    def _span(self, sample: Sample, reply: str, label: str) -> list[TextSpan]:
        def gives_label(text: str) -> bool:
            return label in find_choice(text, sample.choices, self.multiple).value

        texts = {letter(index): text for index, text in enumerate(sample.choices)}
        other = "B" if label == "A" else "A"
        in_word = "[a-z]" if self.multiple else "[A-Za-z]"  # "AC" may be two labels.
        capitals = [found.span() for found in re.finditer(f"(?<!{in_word}){label}(?!{in_word})", reply)]
        return (
            deciding_span(reply, capitals, other, gives_label, answer=True)
            or deciding_span(reply, places_of(reply, texts[label].strip(". ")), f"({other})", gives_label, answer=True)
            or deciding_span(reply, places_of(reply, label), other.lower(), gives_label, answer=True)
        )


SCORER = Choice
