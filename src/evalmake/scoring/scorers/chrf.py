"""chrF (Popović 2015), by sacrebleu."""

from functools import cache
from typing import Any

from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import MetricSpec, Scorer, targets
from evalmake.scoring.extract.structure import without_tokens


class Chrf(Scorer, frozen=True, kw_only=True):
    """sacrebleu's chrF of the whole corpus, from 0 to 100. Its metric is `chrf`."""

    def metrics(self) -> list[MetricSpec]:
        return [MetricSpec("chrf", (0, 100), corpus=True)]

    def corpus(self, metric: str, sums: list[float]) -> float:
        return float(_chrf()._compute_score_from_stats(sums).score)

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        reply = without_tokens(prediction.response or "").strip()
        # sacrebleu has no public call for a sentence's counts. A test checks the result against its corpus score.
        [counts] = _chrf()._extract_corpus_statistics([reply], [[gold] for gold in targets(sample)])
        return Score(answer=reply or None, scores={"chrf": self.corpus("chrf", counts)}, counts={"chrf": counts})


@cache
def _chrf() -> Any:
    from sacrebleu.metrics import CHRF

    return CHRF()


SCORER = Chrf
