"""The choice that the model finds likeliest."""

import math
from pathlib import Path

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample, Score, letter
from evalmake.scoring.base import PERPLEXITY, MetricSpec, Scorer, targets, zero_scores
from evalmake.scoring.scorers.perplexity import perplexity


class Likelihood(Scorer, frozen=True, kw_only=True):
    """For `method: loglikelihood`. With choices: `accuracy`, `accuracy_norm` (by the choice's length in characters)
    and `greedy` (the model would write the right choice). Without: `accuracy` as that greedy match, and `perplexity`.
    """

    mc2: bool = False
    """Report `mc2` alone: the share of the choices' probability that falls on the right ones."""

    def resolve(self, task: Task, folder: Path, where: str) -> "Likelihood":
        if not task.weighs_continuations():
            raise UserError(f"{where}: `likelihood` needs `method: loglikelihood`.")
        if self.mc2 and not task.choices:
            raise UserError(f"{where}: `mc2` needs the dataset's `choices`.")
        return self if task.choices else _Completion()

    def metrics(self) -> list[str | MetricSpec]:
        return ["mc2"] if self.mc2 else ["accuracy", "accuracy_norm", "greedy"]

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        values = prediction.loglikelihoods
        reason = ""
        if prediction.unlisted:
            reason = f"not among the server's likeliest first tokens: {', '.join(prediction.unlisted)}"
        if not values or len(prediction.unlisted) == len(values):
            return Score(answer=None, scores=zero_scores(self), reason=reason)
        right = [i for i in range(len(sample.choices)) if letter(i) in targets(sample)]
        best = _best(sample, values, right)
        answer = None if best is None else letter(best)
        if self.mc2:
            return Score(answer=answer, scores={"mc2": _probability_of(right, values)}, reason=reason)
        lengths = [len(sample.ending or choice) or 1 for choice in sample.choices]
        normalised = [value / length for value, length in zip(values, lengths, strict=True)]
        scores = {
            "accuracy": float(best in right),
            "accuracy_norm": float(_best(sample, normalised, right) in right),
            "greedy": float(any(greedy for i, greedy in enumerate(prediction.greedy) if i in right)),
        }
        return Score(answer=answer, scores=scores, reason=reason)

    def wanted_answer(self, sample: Sample) -> str:
        return "a choice that is likelier than all others"


class _Completion(Likelihood, frozen=True, kw_only=True):
    """For a dataset without choices, such as LAMBADA, where the log-likelihood is that of the target itself."""

    def metrics(self) -> list[str | MetricSpec]:
        return ["accuracy", MetricSpec("perplexity", PERPLEXITY, lower_is_better=True, corpus=True)]

    def corpus(self, metric: str, sums: list[float]) -> float:
        return perplexity(*sums)

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        values = prediction.loglikelihoods
        counts = [-max(values), 1] if values else [0.0, 0.0]
        matched = [target for target, greedy in zip(targets(sample), prediction.greedy, strict=False) if greedy]
        return Score(
            answer=next(iter(matched), "") if values else None,
            scores={"accuracy": float(bool(matched)), "perplexity": perplexity(*counts)},
            counts={"perplexity": counts},
        )


def _probability_of(right: list[int], loglikelihoods: list[float]) -> float:
    """The right choices' part of a softmax over all choices."""
    highest = max(loglikelihoods)
    weights = [math.exp(value - highest) for value in loglikelihoods]
    return sum(weights[i] for i in right) / sum(weights)


def _best(sample: Sample, values: list[float], right: list[int]) -> int | None:
    """The likeliest choice. A tie gives no answer, unless all tied choices are right or have the same text."""
    highest = max(values)
    tied = [i for i, value in enumerate(values) if value == highest]
    if set(tied) <= set(right) or len({sample.choices[i] for i in tied}) == 1:
        return next((i for i in tied if i in right), tied[0])
    return None


SCORER = Likelihood
