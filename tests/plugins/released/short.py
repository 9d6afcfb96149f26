from typing import ClassVar

from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import Scorer, verdict


class Short(Scorer, frozen=True, kw_only=True):
    """The reply is brief."""

    needs_target: ClassVar[bool] = False

    most: int = 50
    """Words."""

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        words = (prediction.response or "").split()
        return verdict(" ".join(words) or None, 0 < len(words) <= self.most)


SCORER = Short
