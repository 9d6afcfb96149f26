"""How many of the targets a reply gives."""

from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import PROPORTION, MetricSpec, Scorer, targets
from evalmake.scoring.extract.structure import without_tokens
from evalmake.scoring.extract.text import words


class Recall(Scorer, frozen=True, kw_only=True):
    """The share of the targets that the reply holds as whole words, whatever their case and punctuation. Its metric is
    `recall`. Anything else that the reply says costs nothing."""

    def metrics(self) -> list[MetricSpec]:
        return [MetricSpec("recall", PROPORTION)]

    def check(self, sample: Sample) -> None:
        wordless = [target for target in targets(sample) if not words(target)]
        if wordless:
            raise UserError(f"the target {wordless[0]!r:.80} has no letter or digit, so `recall` cannot look for it.")

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        reply = without_tokens(prediction.response or "").strip()
        said = _spaced(reply)
        found = [target for target in targets(sample) if _spaced(target) in said]
        return Score(answer="; ".join(found) or reply or None, scores={"recall": len(found) / len(targets(sample))})


def _spaced(text: str) -> str:
    return f" {' '.join(words(text))} "


SCORER = Recall
