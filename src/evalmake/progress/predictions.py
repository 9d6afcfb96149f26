"""Prediction files. Rows arrive in any order, and the file appears in the dataset's order once it is complete."""

import heapq
import os
import tempfile
from array import array
from collections.abc import Container, Iterator
from pathlib import Path

from msgspec.structs import replace

from evalmake.files import atomic_write, read_lines, sha256_of, write_json, writing_lines
from evalmake.plan.paths import ResultPaths
from evalmake.plan.plan import Plan
from evalmake.progress.status import read_status
from evalmake.records import Prediction, Sample, ScoreRow
from evalmake.secrets import redacted_json


class PredictionBuffer:
    """Rows wait on disk, so that one slow reply does not keep all later ones in memory."""

    def __init__(self, folder: Path, rows: int) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=64 << 10)  # noqa: SIM115
        self._offsets = array("q", [-1]) * rows
        self._lengths = array("q", [0]) * rows
        self._end = 0

    def put(self, position: int, row: Prediction | ScoreRow) -> None:
        self._offsets[position] = self._end
        self._lengths[position] = self._file.write(redacted_json(row) + b"\n")
        self._end += self._lengths[position]

    def lines(self) -> Iterator[bytes]:
        """The rows in order. Under `until`, some positions have none."""
        self._file.flush()
        for offset, length in zip(self._offsets, self._lengths, strict=True):
            if length:
                yield os.pread(self._file.fileno(), length, offset)

    def save(self, path: Path) -> str:
        """Write the rows in order, and return the file's hash."""
        with atomic_write(path) as file:
            file.writelines(self.lines())
        return sha256_of(path)

    def close(self) -> None:
        self._file.close()


def keep_only(plan: Plan, model: str, dataset: str, shard: int, indexes: Container[int]) -> int:
    """Cut a finished shard's prediction file and status down to these samples. Returns how many rows it had."""
    path = plan.results.predictions(model, dataset, shard)
    asked = read_status(plan, model, dataset, shard)
    assert asked
    kept = replace(asked, total=0, completed=0, failed=0, outcomes={}, error="")
    with writing_lines(path) as writer:
        for prediction in read_lines(path, Prediction):
            if prediction.index not in indexes:
                continue
            writer.write(prediction)
            kept.total += 1
            if prediction.outcome == "failed":
                kept.failed += 1
            else:
                kept.count(prediction.outcome)
    kept.sha256 = sha256_of(path)
    write_json(plan.results.status(model, dataset, shard), kept)
    return asked.total


def as_graded(results: ResultPaths, model: str, dataset: str, shards: int) -> Iterator[Prediction]:
    """All shards' predictions in the dataset's order, without the text of refused replies."""
    files = [read_lines(path, Prediction) for path in results.all_predictions(model, dataset, shards)]
    return map(without_refusals, heapq.merge(*files, key=lambda prediction: prediction.index))


def without_refusals(prediction: Prediction) -> Prediction:
    """Neither a refusal's wording nor what a content filter let through is graded."""
    outcomes = prediction.turn_outcomes or [prediction.outcome]
    if "refused" not in outcomes:
        return prediction
    responses = zip([*prediction.earlier, prediction.response or ""], outcomes, strict=True)
    *earlier, last = ("" if outcome == "refused" else response for response, outcome in responses)
    return replace(prediction, earlier=earlier, response=last)


def answered(plan: Plan, model: str, dataset: str) -> Iterator[tuple[Sample, Prediction]]:
    """Each sample with each of its predictions."""
    predictions = as_graded(plan.results, model, dataset, len(plan.shards(model)))
    repeats = range(plan.config.datasets[dataset].repeats)
    for index, sample in enumerate(read_lines(plan.results.samples(dataset), Sample)):
        for repeat in repeats:
            prediction = next(predictions, None)
            if not prediction or (prediction.index, prediction.id, prediction.repeat) != (index, sample.id, repeat):
                raise ValueError(f"the prediction files have no row for id {sample.id}")
            yield sample, prediction
