"""Word overlap, as in SQuAD (Rajpurkar et al. 2016)."""

from collections import Counter

from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.extract import text
from evalmake.scoring.scorers.exact import Exact


class F1(Exact, frozen=True, kw_only=True):
    """The F1 of the words that the reply shares with the nearest target. Its metric is `f1`."""

    normalize: text.Normalization = "words"
    """As for `exact`. Set `squad` to compare with published figures."""

    def metrics(self) -> list[str]:
        return ["f1"]

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        answer, golds = self.compared(sample, prediction)
        said = Counter(text.tokens(answer))
        best = max(overlap(said, Counter(text.tokens(gold))) for gold in golds)
        return Score(answer=answer or None, scores={"f1": best})


def overlap(said: Counter[str], gold: Counter[str]) -> float:
    return 2 * (gold & said).total() / (said.total() + gold.total() or 1)


SCORER = F1
