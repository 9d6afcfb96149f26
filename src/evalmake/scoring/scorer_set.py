"""A dataset's scorers taken together: the names of their metrics, and one row from all their verdicts."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from statistics import fmean

import msgspec
from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.models.base import Failed, Rejected
from evalmake.records import UNSCORED, Outcome, Prediction, Sample, Score, ScoreRow
from evalmake.scoring.base import Scorer, ScoringContext, without_turn


class ScorerSet:
    def __init__(self, task: Task, scorers: list[Scorer], greedy: bool = False) -> None:
        """`greedy` says that equal requests get equal replies, so that repeats and equal prompts are no samples."""
        self.task, self.scorers, self.greedy = task, scorers, greedy
        self._owners: dict[str, tuple[Scorer, str]] = {}
        self._labels: dict[tuple[int, str], str] = {}
        self._first_metrics: dict[int, tuple[str | int, set[str]]] = {}
        for number, scorer in enumerate(scorers):
            for metric in scorer.metrics():
                self._label(number, metric)
        counted = "accuracy" in self._owners
        sampled = task.repeats > 1 and not greedy
        self.ks = task.pass_at if task.repeats == 1 else []
        if sampled:
            self.ks = task.pass_at or [1, task.repeats]
        self.vote = f"maj@{task.repeats}" if sampled and scorers[0].votes() else ""
        self.names = [
            *self._owners,
            *(f"pass@{k}" for k in self.ks if counted),
            *[self.vote] * (counted and bool(self.vote)),
        ]

    def _label(self, number: int, metric: str) -> str:
        """Where two scorers have a metric of one name, the later one's gets the scorer's name in front."""
        if (number, metric) not in self._labels:
            scorer = self.scorers[number]
            options = (metric, f"{scorer.name()}_{metric}", f"{scorer.name()}{number + 1}_{metric}")
            self._labels[number, metric] = label = next(name for name in options if name not in self._owners)
            self._owners[label] = scorer, metric
        return self._labels[number, metric]

    def _check_same_metrics(self, number: int, score: Score, sample: Sample) -> None:
        """A metric that some rows lack would be the mean of the others alone, which are usually the good ones."""
        names = set(map(without_turn, score.scores))
        first_id, first_names = self._first_metrics.setdefault(number, (sample.id, names))
        if names != first_names:
            metric = min(names ^ first_names)
            with_it, without_it = (sample.id, first_id) if metric in names else (first_id, sample.id)
            raise UserError(
                f"{self.scorers[number].name()}() gave the metric '{metric}' for id {with_it} but not for id "
                f"{without_it}. Return the same kind of result for every row. To leave a row out, give None."
            )

    def may_be_share(self, label: str) -> bool:
        owners = (scorer for name, (scorer, _) in self._owners.items() if name == label)
        return all(scorer.gives_shares() for scorer in owners)

    def bounds(self, label: str) -> tuple[float, float] | None:
        if owner := self._owners.get(without_turn(label)):
            scorer, metric = owner
            return scorer.bounds(metric)
        return None

    def lower_is_better(self) -> Iterator[str]:
        """Labels. A user's function names its metrics only by giving them, so this comes after the last row."""
        for number, scorer in enumerate(self.scorers):
            own = {metric: label for (its, metric), label in self._labels.items() if its == number}
            yield from (own[metric] for metric in scorer.better_low(own))

    def corpus(self, label: str) -> Callable[[list[float]], float]:
        scorer, metric = self._owners[without_turn(label)]
        return partial(scorer.corpus, metric)

    async def row(self, sample: Sample, prediction: Prediction, panel: ScoringContext) -> ScoreRow:
        outcome: Outcome = prediction.outcome
        verdicts, reason = [], prediction.error

        if outcome not in UNSCORED:
            try:
                for scorer in self.scorers:
                    if scorer.each_turn:
                        verdicts.append(await _each_turn(scorer, sample, prediction, panel))
                    else:
                        last = turn_samples(sample)[-1] if sample.turns else sample
                        last_turn = at_turn(prediction, sample, len(sample.turns))
                        verdicts.append(await _grade(scorer, last, last_turn, panel))
            except Rejected as error:
                outcome, verdicts, reason = "rejected", [], str(error)
            except Failed as error:
                outcome, verdicts, reason = "failed", [], str(error)
        scores: dict[str, float | None] = {} if verdicts else dict.fromkeys(self._owners)
        counts: dict[str, list[float]] = {}
        for number, verdict in enumerate(verdicts):
            if verdict.unjudged:
                outcome = "unjudged"
                scores |= {self._label(number, metric): None for metric in self.scorers[number].metrics()}
            for metric, value in verdict.scores.items():
                if value is not None and not math.isfinite(value):
                    raise UserError(f"the metric '{metric}' came out as {value} for id {sample.id}.")
                scores[self._label(number, metric)] = value
            for metric, sums in verdict.counts.items():
                counts[self._label(number, metric)] = sums
            if verdict.scores and not self.scorers[number].metrics():
                self._check_same_metrics(number, verdict, sample)
        answer = verdicts[0].answer if verdicts else None
        return ScoreRow(
            id=sample.id,
            repeat=prediction.repeat,
            rotation=sample.rotation,
            subset=sample.subset,
            cluster=sample.cluster,
            outcome="no_answer" if answer is None and outcome == "ok" else outcome,
            answer=answer,
            inferred=answer is not None and verdicts[0].inferred,
            other_answers=[verdict.answer for verdict in verdicts[1:]],
            target=sample.target,
            scores=scores,
            counts=counts,
            reason=reason or "\n\n".join(verdict.reason for verdict in verdicts if verdict.reason),
            swaps=[swap for verdict in verdicts for swap in verdict.swaps],
            subset_size=sample.subset_size,
            prompt_hash=self._prompt_hash(sample, prediction) if self.greedy else 0,
            hashes=None if prediction.repeat else sample.hashes,
        )

    def _prompt_hash(self, sample: Sample, prediction: Prediction) -> int:
        """Of all that was sent for the sample. It is never 0, and JSON readers that use doubles can hold it."""
        weighed = (sample.choices or sample.target, sample.ending) if self.task.method == "loglikelihood" else None
        sent = msgspec.json.encode((prediction.prompt, sample.tools, weighed))
        return 1 + int.from_bytes(hashlib.blake2b(sent, digest_size=6).digest())


def at_turn(prediction: Prediction, sample: Sample, turn: int) -> Prediction:
    """The prediction as it stood after this turn of the conversation."""
    if prediction.turn_outcomes:
        prediction = replace(prediction, outcome=prediction.turn_outcomes[turn])
    if turn == len(sample.turns) or isinstance(prediction.prompt, str):
        return prediction
    given = sum(message["role"] == "user" for message in sample.messages)
    users = [place for place, message in enumerate(prediction.prompt) if message["role"] == "user"]
    end = users[min(given - 1 + turn, len(users) - 1)] + 1
    *earlier, response = prediction.earlier[: turn + 1]
    return replace(prediction, prompt=prediction.prompt[:end], response=response, earlier=earlier, tool_calls=[])


def turn_samples(sample: Sample) -> list[Sample]:
    """The sample once for each turn. In a conversation, a list of targets holds one for each."""
    if isinstance(sample.target, str) or not sample.turns:
        return [sample] * (len(sample.turns) + 1)
    if len(sample.target) != len(sample.turns) + 1:
        raise UserError(f"there are {len(sample.turns) + 1} turns, so give one target, or a list with one for each.")
    return [replace(sample, target=target) for target in sample.target]


async def _grade(scorer: Scorer, sample: Sample, prediction: Prediction, panel: ScoringContext) -> Score:
    """The scorer's verdict, less any credit for a reply that is missing, or was cut off before it stated an answer."""
    score = await scorer.grade(sample, prediction, panel)
    if scorer.judges():
        return score  # A judge has scales of its own, and gives a missing reply the lowest grade on them.
    if prediction.outcome == "truncated" and score.inferred:
        return _without_credit(scorer, score, "The reply was cut off before it stated an answer.")
    empty = not (prediction.loglikelihoods or prediction.tool_calls or (prediction.response or "").strip())
    if empty and (prediction.outcome != "ok" or score.answer is None):
        return _without_credit(scorer, score, "")
    return score


def _without_credit(scorer: Scorer, score: Score, reason: str) -> Score:
    lower_is_better = scorer.better_low(score.scores) if score.scores else set()
    scores = dict(score.scores)
    for metric, value in score.scores.items():
        if value is None or metric in score.counts:
            continue
        if metric not in lower_is_better:
            scores[metric] = min(value, 0.0)
        elif value <= 0:
            scores[metric] = None  # That is the best value, and there is no worst one to give in its place.
    return replace(score, answer=None, scores=scores, reason=reason or score.reason)


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


async def _each_turn(scorer: Scorer, sample: Sample, prediction: Prediction, panel: ScoringContext) -> Score:
    samples = turn_samples(sample)
    turns = [await _grade(scorer, one, at_turn(prediction, sample, turn), panel) for turn, one in enumerate(samples)]
    unjudged = any(turn.unjudged for turn in turns)
    names = {} if unjudged else dict.fromkeys(name for turn in turns for name in turn.scores)
    if any(turn.scores and turn.scores.keys() != names.keys() for turn in turns) and not unjudged:
        raise UserError(f"{scorer.name()}() must give the same metrics for every turn, and did not for id {sample.id}.")
    scores = {name: _mean(turn.scores.get(name) for turn in turns) for name in names}
    counts = {
        name: list(map(math.fsum, zip(*(t.counts[name] for t in turns), strict=True))) for name in turns[0].counts
    }
    for number, turn in enumerate(turns, 1):
        scores |= {f"{name}_turn{number}": value for name, value in turn.scores.items()}
        counts |= {f"{name}_turn{number}": sums for name, sums in turn.counts.items()}
    reasons = [f"Turn {number}: {turn.reason}" for number, turn in enumerate(turns, 1) if turn.reason]
    swaps = [swap for turn in turns for swap in turn.swaps]
    return replace(turns[-1], scores=scores, counts=counts, reason="\n\n".join(reasons), unjudged=unjudged, swaps=swaps)
