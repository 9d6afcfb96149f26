"""Has lm-eval score all of a model's replies to a dataset, and makes the rows of the scores file from that."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from statistics import fmean

from msgspec.structs import replace

from evalmake.lmeval import worker
from evalmake.lmeval.asking import ALL_RESPONSES
from evalmake.lmeval.metrics import ScoredSubtask, document_of, is_estimated_from_rows, summarize
from evalmake.lmeval.records import Build, Replies, SubtaskScores
from evalmake.lmeval.scorer import LmEvalScorer, headline_label
from evalmake.lmeval.worker.scoring import score_replies
from evalmake.records import UNSCORED, Metric, Prediction, Sample, Score, ScoreRow, letter
from evalmake.scoring.base import ScoringContext
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.workers.async_client import AsyncWorker

_NO_ANSWER = ("", "[invalid]")
"""What lm-eval's filters give if they find nothing."""


async def score_dataset(
    scorers: ScorerSet, built: Build, answered: Iterable[tuple[Sample, Prediction]]
) -> tuple["LmEvalScores", dict[str, str]]:
    """The scores, and the hash of each of the user's files that was read to make them."""
    replies: dict[tuple[str, int], list[Replies]] = defaultdict(list)
    for sample, prediction in answered:
        if prediction.outcome not in UNSCORED:
            replies[_subtask_of(sample, built), prediction.repeat].append(_replies(sample, prediction))
    with closing(AsyncWorker(worker.__file__, worker.TIMEOUT, worker.TIMEOUT_ADVICE)) as process:
        results, files_read = await process.call("lm-eval", score_replies, built, dict(replies))

    by_subtask: dict[str, dict[int, SubtaskScores]] = {name: {} for name in built.subtasks}
    for (name, repeat), result in results.items():
        by_subtask[name][repeat] = result
    subtasks = {name: _scored_subtask(scorers, by_repeat) for name, by_repeat in by_subtask.items()}
    return LmEvalScores(scorers, built, subtasks), files_read


def _subtask_of(sample: Sample, built: Build) -> str:
    return sample.subset or next(iter(built.subtasks))


def _replies(sample: Sample, prediction: Prediction) -> Replies:
    texts = prediction.metadata.get(ALL_RESPONSES) or [prediction.response or ""]
    return Replies(document_of(sample.id), texts, prediction.loglikelihoods, prediction.greedy)


class _Scored(LmEvalScorer, frozen=True, kw_only=True):
    """A scorer that returns what lm-eval gave for one task, so that the rules for all scorers apply to it too."""

    by_repeat: dict[int, SubtaskScores]
    primary_filter: str
    """The answer is what this filter found. If the task has no such filter, its first one is taken."""

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        document = self.by_repeat[prediction.repeat].documents[document_of(sample.id)]
        values = {label: document.values.get(label) for label in self.declared}
        if not document.answers:
            return Score(answer=_likeliest_choice(sample, prediction), scores=values, counts=document.counts)
        answer = document.answers.get(self.primary_filter, next(iter(document.answers.values())))
        return Score(answer=None if answer in _NO_ANSWER else answer, scores=values, counts=document.counts)

    def wanted_answer(self, sample: Sample) -> str:
        return f"text that passes the task's filter `{self.primary_filter}`"


def _likeliest_choice(sample: Sample, prediction: Prediction) -> str:
    prompts = next(iter(sample.prompts.values()))
    # For `acc_mutual_info`, each choice is also scored without any context.
    choices = sum(len(prompt.continuations) for prompt in prompts if prompt.messages) or len(sample.choices)
    values = prediction.loglikelihoods[:choices]
    return letter(values.index(max(values))) if len(values) > 1 else ""


def _scored_subtask(scorers: ScorerSet, by_repeat: dict[int, SubtaskScores]) -> ScoredSubtask:
    metrics = {label: info for result in by_repeat.values() for label, info in result.metrics.items()}
    custom: dict[str, list[float]] = defaultdict(list)
    for result in by_repeat.values():
        for label, value in result.custom.items():
            custom[label].append(value)
    metrics |= {label: replace(metrics[label], aggregation="custom") for label in custom}
    in_rows = {label: info for label, info in metrics.items() if label not in custom}
    primary_filter = (scorers.task.primary or "").partition(",")[2]
    scorer = _Scored(declared=in_rows, by_repeat=by_repeat, primary_filter=primary_filter)
    with_gaps = {
        label
        for result in by_repeat.values()
        for document in result.documents.values()
        for label in in_rows
        if document.values.get(label) is None
    }
    return ScoredSubtask(
        scorers=ScorerSet(replace(scorers.task, primary=None), [scorer], scorers.greedy),
        metrics=metrics,
        custom={label: fmean(values) for label, values in custom.items()},
        with_gaps=with_gaps,
        unanswered=_unanswered(by_repeat),
    )


def _unanswered(by_repeat: dict[int, SubtaskScores]) -> dict[str, set[tuple[int, int]]]:
    by_filter: dict[str, set[tuple[int, int]]] = {}
    for repeat, result in by_repeat.items():
        for number, document in result.documents.items():
            for filter_name, answer in document.answers.items():
                unanswered = by_filter.setdefault(filter_name, set())
                if answer in _NO_ANSWER:
                    unanswered.add((number, repeat))
    return by_filter


class LmEvalScores(ScorerSet):
    """A dataset's scorers, where each of its tasks may have other metrics."""

    def __init__(self, scorers: ScorerSet, built: Build, subtasks: dict[str, ScoredSubtask]) -> None:
        super().__init__(scorers.task, scorers.scorers, scorers.greedy)
        self._built = built
        self._subtasks = subtasks
        self._labels_in_file: dict[tuple[str, str], list[str]] = defaultdict(list)
        """By task and label. Paired tests are made from the values that have the label of a headline metric."""
        for aggregate in built.headlines():
            for label in aggregate.weighted or subtasks[aggregate.name].metrics:
                is_testable = is_estimated_from_rows(aggregate, label, subtasks)
                for name in aggregate.subtasks:
                    in_file = headline_label(built, aggregate, label) if is_testable else f"{name}/{label}"
                    self._labels_in_file[name, label].append(in_file)

    async def row(self, sample: Sample, prediction: Prediction, context: ScoringContext) -> ScoreRow:
        name = _subtask_of(sample, self._built)
        row = await self._subtasks[name].scorers.row(sample, prediction, context)
        self._subtasks[name].rows.append(row)
        labels = [(own, new) for own in row.scores for new in self._labels_in_file.get((name, own), [own])]
        return replace(
            row,
            scores={new: row.scores[own] for own, new in labels},
            counts={new: row.counts[own] for own, new in labels if own in row.counts},
        )

    def summarize(self) -> tuple[list[Metric], list[Metric]]:
        """The headline metrics and the details. Call it after the last row."""
        return summarize(self.task, self._built, self._subtasks)
