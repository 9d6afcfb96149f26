"""One of the lettered choices."""

from pathlib import Path
from typing import Self

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import PROPORTION, MetricSpec, Scorer, targets, verdict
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
            return Score(answer=None, scores={spec.name: 0.0 for spec in self.metrics()})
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


SCORER = Choice
