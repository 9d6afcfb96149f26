"""ROUGE (Lin 2004)."""

from collections import Counter, defaultdict
from itertools import pairwise

from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import Scorer, targets
from evalmake.scoring.extract.structure import without_tokens
from evalmake.scoring.extract.text import words
from evalmake.scoring.scorers.f1 import overlap


class Rouge(Scorer, frozen=True, kw_only=True):
    """The F-measures `rouge1`, `rouge2` and `rougeL` against the nearest target, in any script and without stemming."""

    def metrics(self) -> list[str]:
        return ["rouge1", "rouge2", "rougeL"]

    def check(self, sample: Sample) -> None:
        if not any(map(words, targets(sample))):
            raise UserError(f"the target {sample.target!r:.80} has no words for ROUGE to count.")

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        reply = without_tokens(prediction.response or "").strip()
        said = words(reply)
        golds = [words(gold) for gold in targets(sample)]
        unigrams = Counter(said)
        bigrams = _bigrams(said)
        scores = {
            "rouge1": max(overlap(unigrams, Counter(gold)) for gold in golds),
            "rouge2": max(overlap(bigrams, _bigrams(gold)) for gold in golds),
            "rougeL": max(2 * _lcs_length(said, gold) / (len(said) + len(gold) or 1) for gold in golds),
        }
        return Score(answer=reply or None, scores=scores)


def _bigrams(text: list[str]) -> Counter[str]:
    return Counter(map(" ".join, pairwise(text)))


def _lcs_length(said: list[str], gold: list[str]) -> int:
    """The length of the longest common subsequence, by the bit-parallel algorithm of Crochemore et al. (2001)."""
    places: dict[str, int] = defaultdict(int)
    for place, word in enumerate(gold):
        places[word] |= 1 << place
    full = (1 << len(gold)) - 1
    row = full  # One row of the dynamic programming table, with a bit for each word of the target.
    for word in said:
        if matched := row & places.get(word, 0):
            row = ((row + matched) | (row - matched)) & full
    return len(gold) - row.bit_count()


SCORER = Rouge
