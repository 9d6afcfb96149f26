"""BLEU (Papineni et al. 2002), by sacrebleu."""

from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

import regex

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import MetricSpec, Scorer, targets
from evalmake.scoring.extract.structure import without_tokens
from evalmake.scoring.extract.text import UNSPACED

_UNSPACED = regex.compile(f"[{UNSPACED}]")
_NOT_CHINESE = regex.compile(rf"(?!\p{{Han}})[{UNSPACED}]")


class Bleu(Scorer, frozen=True, kw_only=True):
    """sacrebleu's BLEU of the whole corpus, from 0 to 100. Its metric is `bleu`."""

    tokenize: Literal["auto", "13a", "zh", "char", "intl", "none", "ja-mecab", "ko-mecab"] = "auto"
    """sacrebleu's tokenizer. `auto` goes by each target: `zh` for Chinese, `char` for other scripts without spaces,
    such as Japanese and Thai, and otherwise `13a`."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        language, _, mecab = self.tokenize.partition("-")
        if mecab:
            try:
                _bleu(self.tokenize)
            except RuntimeError:
                raise UserError(f"{where}.tokenize: this needs `pip install 'sacrebleu[{language}]'`.") from None
        return self

    def metrics(self) -> list[MetricSpec]:
        return [MetricSpec("bleu", (0, 100), corpus=True)]

    def corpus(self, metric: str, sums: list[float]) -> float:
        # sacrebleu needs integer lengths, but a mean over repeats is a fraction. Only their ratio is used.
        lengths = [round(length * 10**6) for length in sums[:2]]
        matching_ngrams = sums[2:6]
        all_ngrams = sums[6:]
        return float(_bleu("none").compute_bleu(matching_ngrams, all_ngrams, *lengths, smooth_method="exp").score)

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        reply = without_tokens(prediction.response or "").strip()
        golds = targets(sample)
        tokenizer = _tokenizer(golds[0]) if self.tokenize == "auto" else self.tokenize
        bleu = _bleu(tokenizer).sentence_score(reply, golds)
        counts = [bleu.sys_len, bleu.ref_len, *bleu.counts, *bleu.totals]
        return Score(answer=reply or None, scores={"bleu": bleu.score}, counts={"bleu": counts})


def _tokenizer(gold: str) -> str:
    # A few characters of a script without spaces are only a name within a text that has spaces.
    if len(_UNSPACED.findall(gold)) < len(gold.split()) / 2:
        return "13a"
    return "char" if _NOT_CHINESE.search(gold) else "zh"


@cache
def _bleu(tokenize: str) -> Any:
    from sacrebleu.metrics import BLEU

    return BLEU(tokenize=tokenize, effective_order=True)


SCORER = Bleu
