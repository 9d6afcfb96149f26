"""The watcher's side of `until`: it takes each model's scores in the seeded order, and tells it when to stop.

The order and the looks are fixed beforehand. So the stopping point depends on the scores alone, and not on timing.
"""

import asyncio
from bisect import bisect_right
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from evalmake.plan.order import read_order
from evalmake.plan.plan import Plan
from evalmake.plan.until import Pair, candidates, scale_of_primary, until_of
from evalmake.progress.heartbeat import RunState
from evalmake.records import ScoreRow, Stopping
from evalmake.report.summary import SummaryEntry
from evalmake.scoring.questions import by_question
from evalmake.scoring.stopped import primary_scores
from evalmake.stages.score import Scoring
from evalmake.stages.until.baseline import BaselineScores, check_baselines
from evalmake.stages.until.candidate import Candidate
from evalmake.stages.until.missing_jobs import MissingJobs
from evalmake.stats import stopping
from evalmake.stats.intervals import Floats, Labels
from evalmake.stats.sequential import Scores


async def decide_all(scoring: Scoring, state: Callable[[], RunState]) -> None:
    """Decide and score every dataset with `until` that this run asks. `state` says how the jobs are doing."""
    baselines = check_baselines(scoring.plan.config)
    async with asyncio.TaskGroup() as tasks:
        for pairs in _decided_together(scoring.plan):
            tasks.create_task(_Decision(scoring, pairs, state, baselines.get(pairs[0])).run())


def _decided_together(plan: Plan) -> list[list[Pair]]:
    groups = []
    for pairs in candidates(plan.config).values():
        if pairs[0] not in plan.to_decide:
            continue
        if until_of(plan.config, pairs[0][1]).compares_models:
            groups.append(pairs)
        else:
            groups += [[pair] for pair in pairs]
    return groups


class _Block(NamedTuple):
    """One candidate's results between two looks."""

    questions: list[list[ScoreRow]]
    """The rows of each question."""
    scores: Scores


class _Decision:
    """The models and variants that one stopping rule decides on. Under `width` and `baseline`, each has its own."""

    def __init__(
        self, scoring: Scoring, pairs: list[Pair], state: Callable[[], RunState], baseline: SummaryEntry | None
    ) -> None:
        plan = scoring.plan
        self._until = until_of(plan.config, pairs[0][1])
        self._order = read_order(plan, pairs[0][1])
        self._repeats = plan.config.datasets[pairs[0][1]].repeats
        self._candidates = [Candidate(scoring, *pair, self._order, state) for pair in pairs]
        self._active = list(self._candidates)
        self._missing_jobs = MissingJobs(plan, state)
        self._scale = scale_of_primary(self._candidates[0].scoring.scorer_set, self._until)
        self._rule = self._make_rule(comparisons=len(plan.config.pairs()))
        self._baseline = BaselineScores(plan, *pairs[0], baseline) if self._until.baseline else None
        self._questions = 0
        self._end = 0
        """The position up to which the active candidates are scored."""

    def _make_rule(self, comparisons: int) -> stopping.StoppingRule:
        until = self._until
        labels = [candidate.label for candidate in self._candidates]
        span = self._scale[1] - self._scale[0]
        if until.width:
            return stopping.Width(labels[0], until.width / span)
        if until.baseline:
            return stopping.Baseline(labels[0], until.margin / span, comparisons)
        rule = stopping.Best if until.goal == "best" else stopping.Ranked
        return rule(labels, until.margin / span)

    async def run(self) -> None:
        with ExitStack() as stack:
            for candidate in self._candidates:
                stack.enter_context(closing(candidate))
            async with asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(self._watch_for_missing_jobs())
                for clusters in stopping.looks(len(self._order.cluster_ends)):
                    await self._take_block(self._order.cluster_ends[clusters - 1])
                    for candidate, settled in self._those_that_stop():
                        self._active.remove(candidate)
                        candidate.stop()
                        tasks.create_task(candidate.finish(self._stopping_of(candidate, settled)))
                    if not self._active:
                        break
                watching.cancel()

    async def _watch_for_missing_jobs(self) -> None:
        while True:
            timed_out = self._missing_jobs.timed_out([job for candidate in self._active for job in candidate.jobs])
            for candidate in self._active:
                candidate.update_demand(do_not_wait=timed_out)
            await asyncio.sleep(0.2)

    async def _take_block(self, end: int) -> None:
        """Score each active candidate up to that position, and give the rule the scores."""
        blocks = await asyncio.gather(*(self._score(candidate, end) for candidate in self._active))
        scores = {each.label: block.scores for each, block in zip(self._active, blocks, strict=True) if block}
        if block := next(filter(None, blocks), None):
            questions = block.questions
            if self._baseline:
                scorers = self._active[0].scoring.scorer_set
                scores[stopping.BASELINE] = self._baseline.scores(questions, scorers, self._scale)
            self._rule.add(scores, *self._weights_and_clusters(questions))
            self._questions += len(questions)
        self._end = end

    async def _score(self, candidate: Candidate, end: int) -> _Block | None:
        """None if the candidate has dropped out."""
        try:
            rows = await candidate.score_up_to(end)
            if not rows:
                return None
            questions = list(by_question(rows))
            scores = primary_scores(questions, candidate.scoring.scorer_set, self._scale)
        except Exception as error:
            candidate.fail(error)
            return None
        for number, row in enumerate(rows):
            position = self._end + number // self._repeats
            candidate.keep(position, self._with_cluster(row, position, rows))
        return _Block(questions, scores)

    def _with_cluster(self, row: ScoreRow, position: int, block: list[ScoreRow]) -> ScoreRow:
        """Rows with equal prompts are one cluster here. The intervals and the comparisons must see that too."""
        ends = self._order.cluster_ends
        cluster = bisect_right(ends, position)
        start = ends[cluster - 1] if cluster else 0
        first = block[(start - self._end) * self._repeats]
        last = block[(ends[cluster] - self._end) * self._repeats - 1]
        if first.id == last.id:
            return row
        return replace(row, cluster=first.cluster or f"id {first.id}")

    def _weights_and_clusters(self, questions: list[list[ScoreRow]]) -> tuple[Floats, Labels]:
        weights = np.array([self._order.subset_weights[rows[0].subset] for rows in questions])
        last_positions = self._end + np.cumsum([len(rows) // self._repeats for rows in questions]) - 1
        clusters = np.array([bisect_right(self._order.cluster_ends, position) for position in last_positions.tolist()])
        return weights, clusters - clusters[0]

    def _those_that_stop(self) -> list[tuple[Candidate, bool]]:
        """Each with whether its part of the decision is settled."""
        labels = [candidate.label for candidate in self._active if not candidate.error]
        may_stop = self._end >= self._order.earliest_stop
        if self._baseline and not self._baseline.gate_accepts(self._questions):
            may_stop = False
        settled = self._rule.settled(labels) if may_stop else []
        is_last_look = self._end == len(self._order.indexes)
        return [
            (each, each.label in settled)
            for each in self._active
            if is_last_look or each.error or each.label in settled
        ]

    def _stopping_of(self, candidate: Candidate, settled: bool) -> Stopping:
        until = self._until
        assert until.goal
        return Stopping(
            goal=until.goal,
            margin=until.margin,
            width=until.width,
            scale=self._scale,
            questions=self._questions,
            of=self._order.questions,
            settled=settled,
            worse_than=self._rule.worse_than(candidate.label),
            equivalent_to=self._rule.equivalent_to(candidate.label),
            subset_weights=self._order.subset_weights,
            largest_cluster=self._order.largest_cluster,
        )
