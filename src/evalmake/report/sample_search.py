"""Finds scored samples in a results folder, each with its prediction."""

import heapq
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from evalmake.errors import UserError
from evalmake.files import read_json, read_lines
from evalmake.plan.paths import ResultPaths
from evalmake.progress.metrics import DatasetResult
from evalmake.progress.status import Status
from evalmake.records import UNSCORED, Metric, Outcome, Prediction, Sample
from evalmake.report.summary import SummaryEntry


class Scored(Struct, kw_only=True, gc=False):
    """The fields of a `ScoreRow` that are searched and shown. It is much quicker to decode than the whole row."""

    id: str | int
    repeat: int
    rotation: int = 0
    subset: str = ""
    outcome: Outcome
    answer: str | None
    target: str | list[str]
    scores: dict[str, float | None]
    reason: str = ""


class Found(NamedTuple):
    scored: Scored
    prediction: Prediction
    choices: list[str]
    """The texts of the choices whose log-likelihoods were taken, if they are known."""


class _Position(Struct, gc=False):
    index: int


_decode_scored = msgspec.json.Decoder(Scored).decode
_decode_prediction = msgspec.json.Decoder(Prediction).decode
_decode_position = msgspec.json.Decoder(_Position).decode
_decode_sample = msgspec.json.Decoder(Sample).decode


@dataclass
class SampleSearch:
    """A sample is found if it passes every filter. An empty filter passes all."""

    results: ResultPaths
    outcomes: set[str]
    subsets: set[str]
    ids: set[str]
    seen_subsets: set[str] = field(default_factory=set)
    seen_ids: set[str] = field(default_factory=set)
    """Those of `ids` that were met, whether or not they passed the other filters."""

    def find(self, entry: SummaryEntry, wrong_by: str = "") -> Iterator[Found]:
        """The entry's samples in the dataset's order. With `wrong_by`, only those that score below 1 on that metric."""
        with ExitStack() as files:
            scores = files.enter_context(self.results.scores(*entry.pair).open("rb"))
            predictions = self._prediction_lines(entry, files)
            choices = _Choices(self.results, entry, files)
            for scored, line in zip(map(_decode_scored, scores), predictions, strict=True):
                if self._passes(scored, wrong_by):
                    prediction = _decode_prediction(line)
                    yield Found(scored, prediction, choices.of(prediction))

    def _passes(self, scored: Scored, wrong_by: str) -> bool:
        self.seen_subsets.add(scored.subset)
        if self.ids:
            if str(scored.id) not in self.ids:
                return False
            self.seen_ids.add(str(scored.id))
        if self.subsets and scored.subset not in self.subsets:
            return False
        if self.outcomes and scored.outcome not in self.outcomes:
            return False
        if not wrong_by:
            return True
        score = scored.scores.get(wrong_by)
        return score is not None and score < 1 and scored.outcome not in UNSCORED

    def _prediction_lines(self, entry: SummaryEntry, files: ExitStack) -> Iterator[bytes]:
        """A line for each row of the scores file. They are not decoded yet, since a search usually wants few."""
        paths = self.results.all_predictions(*entry.pair, entry.shards)
        shards = [files.enter_context(path.open("rb")) for path in paths]
        if len(shards) == 1:
            return shards[0]
        return iter(heapq.merge(*shards, key=lambda line: _decode_position(line).index))


class _Choices:
    """Reads the texts of choices from the samples file. With log-likelihoods, the prompt need not list them."""

    def __init__(self, results: ResultPaths, entry: SummaryEntry, files: ExitStack) -> None:
        path = results.samples(entry.pair[1])
        is_wanted = entry.method == "loglikelihood" and path.exists()
        self._lines = enumerate(files.enter_context(path.open("rb")) if is_wanted else [])
        self._index = -1
        self._choices: list[str] = []

    def of(self, prediction: Prediction) -> list[str]:
        """Call it in the dataset's order."""
        if prediction.loglikelihoods and prediction.index != self._index:
            sample = next((_decode_sample(line) for index, line in self._lines if index == prediction.index), None)
            self._index = prediction.index
            self._choices = sample.choices if sample and sample.id == prediction.id else []
        return self._choices if prediction.loglikelihoods else []


def has_scores_file(results: ResultPaths, entry: SummaryEntry) -> bool:
    """An incomplete dataset may have one too, as when its judge failed.

    Raises a UserError if its files have changed since the summary, because replies would get others' scores.
    """
    if not entry.scoring:
        return False
    result = read_json(results.metrics(*entry.pair), DatasetResult)
    statuses = [read_json(results.status(*entry.pair, shard), Status) for shard in range(entry.shards)]
    asking = [(status.started, status.ended) for status in statuses if status]
    if not result or (result.started, result.ended) != entry.scoring or asking != entry.asking:
        raise UserError(
            f"the files of {entry.label} on {entry.dataset} have changed since the summary was made. "
            "Let the run end, or finish it with `evalmake run`."
        )
    return bool(result.sha256)


def right_or_wrong_metric(results: ResultPaths, entry: SummaryEntry) -> str:
    """The metric on which a sample is wrong if it scores below 1: the primary one, or else accuracy. It may be empty.

    Only a metric from 0 to 1 will do, on which higher is better. Single samples must have a value for it, which they
    lack for such metrics as pass@k.
    """
    path = results.scores(*entry.pair)
    first_scores = next((row.scores for row in read_lines(path, Scored) if _has_value(row)), {})
    if entry.error:  # The scales and directions of its metrics were not recorded.
        return entry.accuracy_metric if entry.accuracy_metric in first_scores else ""
    for metric in (entry.primary, entry.metric(entry.accuracy_metric)):
        if metric and metric.metric in first_scores and _runs_from_0_to_1(metric, path):
            return metric.metric
    return ""


def _has_value(row: Scored) -> bool:
    return row.outcome not in UNSCORED and any(value is not None for value in row.scores.values())


def _runs_from_0_to_1(metric: Metric, scores_file: Path) -> bool:
    if metric.lower_is_better:
        return False
    if metric.scale != (None, None):
        return metric.scale == (0, 1)
    return all(0 <= (row.scores.get(metric.metric) or 0) <= 1 for row in read_lines(scores_file, Scored))
