"""One of the lettered choices."""

from pathlib import Path
from typing import Self

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import Scorer, targets, verdict
from evalmake.scoring.extract.choice import find_choice


class Choice(Scorer, frozen=True, kw_only=True):
    """The reply names the right choice."""

    multiple: bool = False
    """For "choose all that apply": the reply must name every choice of the target, and no other."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        if not task.choices:
            raise UserError(f"{where}: `choice` needs the dataset's `choices`.")
        return self

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        labels, inferred = find_choice(prediction.response or "", sample.choices, self.multiple)
        if not labels or (len(labels) > 1 and not self.multiple):
            return verdict(None, False)
        golds = set(targets(sample))
        return verdict(", ".join(sorted(labels)), labels == golds if self.multiple else labels <= golds, inferred)


SCORER = Choice
