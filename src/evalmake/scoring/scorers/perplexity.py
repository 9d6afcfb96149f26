"""The perplexity of whole documents."""

import math
import re
from pathlib import Path
from typing import ClassVar, Self

from evalmake.config.task import Task
from evalmake.data.templates import render
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import PERPLEXITY, MetricSpec, Scorer

_MAX_PERPLEXITY = 1e100


def perplexity(nats: float, units: float) -> float:
    """The result is capped, since JSON has no infinity. A long text without spaces is one word, and would overflow."""
    return math.exp(nats / units) if nats < units * math.log(_MAX_PERPLEXITY) else _MAX_PERPLEXITY


class Perplexity(Scorer, frozen=True, kw_only=True):
    """`word_perplexity`, `byte_perplexity` and `bits_per_byte` of all documents together. Needs no target."""

    needs_target: ClassVar[bool] = False
    needs_row: ClassVar[bool] = True

    original: str | None = None
    """A template of the text whose words and bytes are counted, where the prompt is a tidied form of it."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        if task.method != "perplexity":
            raise UserError(f"{where}: `perplexity` needs `method: perplexity`.")
        return self

    def metrics(self) -> list[MetricSpec]:
        return [
            MetricSpec("word_perplexity", PERPLEXITY, lower_is_better=True, corpus=True),
            MetricSpec("byte_perplexity", PERPLEXITY, lower_is_better=True, corpus=True),
            MetricSpec("bits_per_byte", (0, math.inf), lower_is_better=True, corpus=True),
        ]

    def corpus(self, metric: str, sums: list[float]) -> float:
        nats, units = sums
        return nats / units / math.log(2) if metric == "bits_per_byte" else perplexity(nats, units)

    def check(self, sample: Sample) -> None:
        if not self._counted_text(sample):
            what = "`original`" if self.original else "the document"
            raise UserError(f"{what} is empty, so it has no perplexity.")

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        text = self._counted_text(sample)
        nats = -prediction.loglikelihoods[0]
        # Space at either end counts as a word, as it does in the published figures for WikiText.
        words = len(re.split(r"\s+", text))
        size = len(text.encode())
        counts = {"word_perplexity": [nats, words], "byte_perplexity": [nats, size], "bits_per_byte": [nats, size]}
        scores = {metric: self.corpus(metric, sums) for metric, sums in counts.items()}
        return Score(answer="", scores=scores, counts=counts)

    def _counted_text(self, sample: Sample) -> str:
        return render(self.original, sample.row) if self.original else sample.messages[-1]["content"]


SCORER = Perplexity
