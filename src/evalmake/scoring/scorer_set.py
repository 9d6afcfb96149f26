"""A dataset's scorers taken together: the names of their metrics, and one row from all their scores."""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial

import msgspec

from evalmake.config.task import Task
from evalmake.models.base import Failed, Rejected
from evalmake.records import UNSCORED, Outcome, Prediction, Sample, Score, ScoreRow
from evalmake.scoring.base import PROPORTION, ContextScorer, MetricSpec, Scorer, ScoringContext, without_turn
from evalmake.scoring.checked_scorer import CheckedScorer
from evalmake.scoring.reason_wording import LOOKED_FOR


class ScorerSet:
    """Here a `metric` is what a scorer calls it, and its `name` is what the results call it. Names are unique."""

    def __init__(self, task: Task, scorers: list[Scorer], greedy: bool = False) -> None:
        """`greedy` says that equal requests get equal replies, so repeats are not independent samples."""
        self.task = task
        self.scorers = scorers
        self.greedy = greedy and not task.user  # A simulated user makes each repeat another conversation.
        self.members = [CheckedScorer(scorer) for scorer in scorers]
        self._owners: dict[str, tuple[CheckedScorer, str]] = {}
        """The scorer and the metric of each name."""
        self._names_by_metric: list[dict[str, str]] = [{} for _ in scorers]
        """For each scorer, the name of each metric."""
        self.accuracy = ""
        """The name of the first right-or-wrong metric, from which pass@k and the vote are computed."""
        self.aggregates: dict[str, int] = {}
        """For each metric of a user's `aggregate` function, the number of its scorer."""
        for number, member in enumerate(self.members):
            for metric in member.metric_names:
                self._name(number, metric)
        self.ks = self._pass_at()
        """The values of k for pass@k."""
        self.all_pass_ks = self.ks if task.has_episodes() else []
        """The values of k for pass^k."""
        self.vote = f"maj@{task.repeats}" if self._can_vote() else ""
        """The name of the majority vote, if there is one."""
        self.names = list(self._owners)
        """The names that are known before any row is scored."""
        self.names += [each.given_name for each in self.members if each.given_name and not each.metric_names]
        if self.accuracy:
            self.names += [f"pass@{k}" for k in self.ks]
            self.names += [f"pass^{k}" for k in self.all_pass_ks]
            if self.vote:
                self.names.append(self.vote)

    def knows_all_metrics(self) -> bool:
        """False if a user's function may give more metrics than `names` lists."""
        return all(member.metric_names for member in self.members)

    def _pass_at(self) -> list[int]:
        if self.task.repeats == 1:
            return self.task.pass_at
        if self.greedy:
            return []
        return self.task.pass_at or [1, self.task.repeats]

    def _can_vote(self) -> bool:
        """A vote needs short answers. A scorer that compares with a target gives those, and a user's function may."""
        if self.task.repeats == 1 or self.greedy or self.task.has_episodes():
            return False
        return self.scorers[0].needs_target or not self.members[0].metric_names

    def _name(self, number: int, metric: str) -> str:
        """Where two scorers give the same metric, the later one's gets the scorer's name in front."""
        names = self._names_by_metric[number]
        if metric not in names:
            member = self.members[number]
            plain = member.renamed(metric)
            candidates = (plain, f"{member.name}_{plain}", f"{member.name}{number + 1}_{plain}")
            taken = {*self._owners, *(other.given_name for other in self.members if other is not member)}
            names[metric] = next(name for name in candidates if name not in taken)
            if metric == "accuracy" and not self.accuracy:
                self.accuracy = names[metric]
            self._owners[names[metric]] = (member, metric)
        return names[metric]

    def name_of(self, scorer: Scorer, metric: str) -> str:
        return self._name(self.scorers.index(scorer), metric)

    def metric_of(self, name: str) -> str:
        """What its scorer calls the metric with this name."""
        return self._owners[name][1] if name in self._owners else name

    def scorer_of(self, name: str) -> Scorer:
        """The scorer that gives the corpus metric with this name."""
        return self._owners[without_turn(name)][0].scorer

    def names_of_first_scorer(self) -> list[str]:
        """Those known so far. A user's function names its metrics when it has scored a row."""
        return list(self._names_by_metric[0].values())

    def _spec(self, name: str) -> MetricSpec | None:
        """None for pass@k and the like, and for a metric that a user's function has not given yet."""
        owner = self._owners.get(name) or self._owners.get(without_turn(name))
        if not owner:
            return None
        member, metric = owner
        return member.spec(metric)

    def is_lower_better(self, name: str) -> bool:
        """As far as is known before any row is scored."""
        if spec := self._spec(name):
            return spec.lower_is_better
        return any(member.spec(name).lower_is_better for member in self.members)

    def human_label_sources(self, model: str, dataset: str) -> dict[str, str]:
        """For each metric that is checked against the user's own labels, where those are."""
        sources = {}
        for number, member in enumerate(self.members):
            if isinstance(member.scorer, ContextScorer) and (source := member.scorer.label_source(model, dataset)):
                sources[self._name(number, member.metric_names[0])] = source
        return sources

    def bounds(self, name: str) -> tuple[float, float] | None:
        """The metric's lowest and highest value, if they are known."""
        spec = self._spec(name)
        return spec.range if spec else None

    def is_corpus_metric(self, name: str) -> bool:
        spec = self._spec(name)
        return spec is not None and spec.corpus

    def may_be_share(self, name: str) -> bool:
        """Whether the metric is a proportion, given that all its values lie between 0 and 1."""
        return self.bounds(name) in (None, PROPORTION)

    def lower_is_better(self) -> Iterator[str]:
        """The names of such metrics. Call it after the last row, since a user's function names its metrics late."""
        for member, names in zip(self.members, self._names_by_metric, strict=True):
            member.check_all_given(names)
            yield from (name for metric, name in names.items() if member.spec(metric).lower_is_better)

    def corpus(self, name: str) -> Callable[[list[float]], float]:
        """The formula from a corpus metric's summed counts to its value."""
        member, metric = self._owners[without_turn(name)]
        return partial(member.scorer.corpus, metric)

    async def row(self, sample: Sample, prediction: Prediction, context: ScoringContext) -> ScoreRow:
        outcome, error, results = await self._score_with_each(sample, prediction, context)
        inputs = self._inputs_by_name(results)
        scores, counts = self._scores_by_name(results)
        answer = results[0].answer if results else None
        reasons = [result.reason for result in results]
        # An episode can succeed by its actions alone.
        if answer is None and outcome in ("ok", "truncated") and not self.task.environment:
            reasons[0] = reasons[0] or self._why_no_answer(sample, prediction)
            if outcome == "ok":
                outcome = "no_answer"
        return ScoreRow(
            id=sample.id,
            repeat=prediction.repeat,
            rotation=sample.rotation,
            subset=sample.subset,
            cluster=sample.cluster,
            outcome=outcome,
            answer=answer,
            inferred=answer is not None and results[0].inferred,
            other_answers=[result.answer for result in results[1:]],
            target=sample.target,
            scores=scores,
            counts=counts,
            inputs=inputs,
            reason=error or "\n\n".join(filter(None, reasons)),
            reason_lengths=list(map(len, reasons)) if len(reasons) > 1 and any(reasons) and not error else [],
            swaps=[swap for result in results for swap in result.swaps],
            human_labels={
                self._name(number, metric): human_label
                for number, result in enumerate(results)
                for metric, human_label in result.human_labels.items()
            },
            subset_size=sample.subset_size,
            prompt_hash=self._prompt_hash(sample, prediction) if self.greedy else 0,
            hashes=None if prediction.repeat else sample.hashes,
        )

    def _why_no_answer(self, sample: Sample, prediction: Prediction) -> str:
        first = self.members[0]
        if prediction.outcome == "truncated":
            finding = "The reply was cut off before it gave one."
        elif prediction.response is not None and not prediction.response.strip():
            finding = "The reply is empty."
        else:
            finding = "It found none."
        return LOOKED_FOR.format(scorer=first.name) + f"{first.scorer.wanted_answer(sample)}. {finding}"

    async def _score_with_each(
        self, sample: Sample, prediction: Prediction, context: ScoringContext
    ) -> tuple[Outcome, str, list[Score]]:
        """The row's outcome, its error if it has one, and each scorer's score unless the model or a judge failed."""
        if prediction.outcome in UNSCORED:
            return prediction.outcome, prediction.error, []
        try:
            results = [await member.score(sample, prediction, context) for member in self.members]
        except Rejected as error:
            return "rejected", str(error), []
        except Failed as error:
            return "failed", str(error), []
        if any(result.unjudged for result in results):
            return "unjudged", prediction.error, results
        return prediction.outcome, prediction.error, results

    def _inputs_by_name(self, results: list[Score]) -> dict[str, list[float]]:
        inputs = {}
        for number, result in enumerate(results):
            for metric, values in result.inputs.items():
                name = self._name(number, metric)
                self.aggregates[name] = number
                inputs[name] = values
        return inputs

    def _scores_by_name(self, results: list[Score]) -> tuple[dict[str, float | None], dict[str, list[float]]]:
        """All scorers' values and counts, by name."""
        if not results:
            return dict.fromkeys(self._owners), {}
        scores: dict[str, float | None] = {}
        counts: dict[str, list[float]] = {}
        for number, result in enumerate(results):
            if result.unjudged:
                for metric in self.members[number].metric_names:
                    scores[self._name(number, metric)] = None
            # A plug-in may give booleans or NumPy's numbers.
            for metric, value in result.scores.items():
                scores[self._name(number, metric)] = None if value is None else float(value)
            for metric, sums in result.counts.items():
                counts[self._name(number, metric)] = list(map(float, sums))
        return scores, counts

    def _prompt_hash(self, sample: Sample, prediction: Prediction) -> int:
        """A hash of all that was sent for the sample. It is never 0, and it fits in a double, for JSON readers."""
        continuations = None
        if self.task.weighs_continuations():
            continuations = (sample.choices or sample.target, sample.ending)
        sent = msgspec.json.encode((prediction.prompt, sample.tools, continuations)) + prediction.row_digest.encode()
        return 1 + int.from_bytes(hashlib.blake2b(sent, digest_size=6).digest())
