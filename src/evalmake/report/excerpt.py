"""The questions that the page shows: all of a small run, and the most informative of a large one."""

import heapq
import random
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from evalmake.config.variants import split_dataset
from evalmake.plan.plan import Plan
from evalmake.plan.samples import prepare
from evalmake.records import Prediction, Sample, ScoreRow
from evalmake.report import previews
from evalmake.report.line_index import LineIndex
from evalmake.report.sample_search import right_or_wrong_metric
from evalmake.report.score_table import ScoreTable
from evalmake.report.shown_messages import MessagePool
from evalmake.report.shown_sample import ShownSample, question_of, shown_sample

T = TypeVar("T")

MAX_QUESTIONS = 5_000
MAX_SAMPLES = 50_000
MAX_BYTES = 30_000_000
MAX_IMAGES_BYTES = 20_000_000
MAX_SAMPLES_PER_QUESTION = 16
_KIND_WEIGHTS = {"models_differ": 8, "not_ok": 4, "wrong": 2, "right": 1}


class Excerpt(Struct):
    """The questions of one dataset that the page shows."""

    dataset: str
    models: list[str]
    metrics: list[list[str]]
    """For each model, the names of its metrics, in the order of its values."""
    wrong_by: list[str]
    """For each model, the metric on which a sample is wrong if it scores below 1. It may be empty."""
    total: int
    """How many questions the dataset has, shown or not."""
    samples_per_question: int
    """How many samples a question has for each model, at most."""
    questions: list[msgspec.Raw]
    """Each is its id, its subset, and for each model its values and its samples. Both are empty if it was not asked."""
    previews: list[str]
    """For each question, the text of its row in a list."""
    texts: list[str]
    images: list[str]


class Excerpts:
    """Shares the page's size limits among datasets. Add the small ones first, so that the large ones get the rest."""

    def __init__(self, plan: Plan, datasets: list[str]) -> None:
        self.made: list[Excerpt] = []
        self._plan = plan
        self._datasets = datasets
        self._questions_left = MAX_QUESTIONS
        self._samples_left = MAX_SAMPLES
        self._bytes_left = MAX_BYTES
        self._image_bytes_left = MAX_IMAGES_BYTES

    def add(self, tables: list[ScoreTable]) -> None:
        """Make the excerpt of one dataset, from each model's scores on it."""
        fullest = max(tables, key=lambda table: len(table.ids))  # With `until`, the others have some of its questions.
        datasets_left = len(self._datasets) - len(self.made)
        pool = MessagePool(self._image_bytes_left / self._datasets_left_with_images(fullest.entry.dataset))
        questions: dict[int, msgspec.Raw] = {}
        prompts: dict[int, str] = {}
        samples = size = samples_per_question = 0
        with ExitStack() as files:
            readers = self._readers(tables, fullest, pool, files)
            fullest_reader = readers[tables.index(fullest)]
            for index in _most_informative_first(readers):
                prompts[index] = previews.comparable(fullest_reader.question(index))
                answers = [(reader.values(index), reader.samples(index)) for reader in readers]
                question = msgspec.json.encode((str(fullest.ids[index]), fullest.subset(index), answers))
                questions[index] = msgspec.Raw(question)
                samples_per_question = max(samples_per_question, fullest.starts[index + 1] - fullest.starts[index])
                samples += sum(len(shown) for _, shown in answers)
                size += len(question) + previews.LENGTH
                if (
                    len(questions) >= self._questions_left / datasets_left
                    or samples >= self._samples_left / datasets_left
                    or size + pool.text_bytes >= self._bytes_left / datasets_left
                ):
                    break
        self._questions_left -= len(questions)
        self._samples_left -= samples
        self._bytes_left -= size + pool.text_bytes
        self._image_bytes_left -= pool.image_bytes
        self.made.append(
            Excerpt(
                dataset=fullest.entry.dataset,
                models=[table.entry.label for table in tables],
                metrics=[list(table.values) for table in tables],
                wrong_by=[reader.wrong_by for reader in readers],
                total=len(fullest.ids),
                samples_per_question=samples_per_question,
                questions=[questions[index] for index in sorted(questions)],
                previews=previews.previews([prompts[index] for index in sorted(questions)]),
                texts=list(pool.texts),
                images=pool.images,
            )
        )

    def _datasets_left_with_images(self, current: str) -> int:
        """The current one counts in any case, since its `messages` may hold images."""
        tasks = self._plan.config.datasets
        with_images = {split_dataset(name)[0] for name, task in tasks.items() if task.images}
        left = with_images.intersection(self._datasets) - {excerpt.dataset for excerpt in self.made}
        return len(left | {current})

    def _readers(
        self, tables: list[ScoreTable], fullest: ScoreTable, pool: MessagePool, files: ExitStack
    ) -> list["_SampleReader"]:
        names = {table.entry.pair[1] for table in tables}
        variants = {name: _Variant(self._plan, name, files) for name in names}
        return [_SampleReader(table, fullest.ids, variants[table.entry.pair[1]], pool, files) for table in tables]


def _most_informative_first(readers: list["_SampleReader"]) -> Iterator[int]:
    """The questions' indices, by weighted round-robin over their kinds, so that a rare kind is shown whole."""
    by_kind: dict[str, array[int]] = defaultdict(lambda: array("q"))
    primary_values: Iterable[Sequence[Any]] = zip(*(reader.primary_values() for reader in readers), strict=True)
    not_ok = zip(*(reader.not_ok() for reader in readers), strict=True)
    for index, (of_models, flags) in enumerate(zip(primary_values, not_ok, strict=True)):
        values = [value for value in of_models if value is not None] if None in of_models else of_models
        if any(flags):
            kind = "not_ok"
        elif min(values) != max(values):
            kind = "models_differ"
        else:
            kind = "wrong" if min(values) < 1 else "right"
        by_kind[kind].append(index)
    rng = random.Random(0)

    def shuffled(indices: "array[int]", weight: int) -> Iterator[tuple[float, int]]:
        """A lazy Fisher-Yates shuffle. Each index comes with the time of its turn."""
        for turn in range(len(indices)):
            drawn = turn + int(rng.random() * (len(indices) - turn))
            yield turn / weight, indices[drawn]
            indices[drawn] = indices[turn]

    queues = [shuffled(indices, _KIND_WEIGHTS[kind]) for kind, indices in by_kind.items()]
    return (index for _, index in heapq.merge(*queues))


class _Variant:
    """What the models of one variant of a dataset share."""

    def __init__(self, plan: Plan, name: str, files: ExitStack) -> None:
        prepared = prepare(plan, name)  # This makes the samples file again if it was deleted.
        self.scorers = prepared.with_options(plan.config.scorers[name])
        samples = LineIndex([plan.results.samples(name)], Sample, files)
        self.sample = lru_cache(MAX_SAMPLES_PER_QUESTION)(samples.__getitem__)
        """The sample with this index. The models ask for the same ones in turn."""


class _SampleReader:
    """Reads one model's samples. A question's `index` is its place in `ids`, which the model may have only some of."""

    def __init__(
        self, table: ScoreTable, ids: list[str | int], variant: _Variant, pool: MessagePool, files: ExitStack
    ) -> None:
        results, entry = table.results, table.entry
        self._table = table
        self._variant = variant
        self._pool = pool
        self.wrong_by = right_or_wrong_metric(results, entry)
        shards = results.all_predictions(*entry.pair, entry.shards)
        self._prediction = lru_cache(1)(LineIndex(shards, Prediction, files).__getitem__)
        """The prediction in this row. A question's first is needed twice."""
        self._scores = LineIndex([table.path], ScoreRow, files)
        self._places: Sequence[int | None] = range(len(ids))
        """For each index, the question's place in the model's own table."""
        if table.ids != ids:
            own = {each: place for place, each in enumerate(table.ids)}
            self._places = list(map(own.get, ids))

    def primary_values(self) -> Iterable[float | None]:
        """For each question, its value on the primary metric. None if the model was not asked."""
        return self._by_index(next(iter(self._table.values.values())))

    def not_ok(self) -> Iterable[int | None]:
        return self._by_index(self._table.not_ok)

    def _by_index(self, column: Sequence[T]) -> Iterable[T | None]:
        if isinstance(self._places, range):
            return column
        return (None if place is None else column[place] for place in self._places)

    def values(self, index: int) -> list[float]:
        place = self._places[index]
        return [] if place is None else [column[place] for column in self._table.values.values()]

    def question(self, index: int) -> str:
        prediction = self._prediction(self._rows(index)[0])
        return question_of(self._variant.sample(prediction.index), prediction)

    def samples(self, index: int) -> list[ShownSample]:
        return list(map(self._read, self._shown_rows(self._rows(index))))

    def _rows(self, index: int) -> range:
        place = self._places[index]
        return range(0) if place is None else range(self._table.starts[place], self._table.starts[place + 1])

    def _shown_rows(self, rows: range) -> Sequence[int]:
        """If not all fit, they include one of each outcome, right and wrong, so that the page's filters find it."""
        if len(rows) <= MAX_SAMPLES_PER_QUESTION:
            return rows
        first_of_kind: dict[tuple[str, bool], int] = {}
        for row in rows:
            score = self._scores[row]
            first_of_kind.setdefault((score.outcome, score.scores.get(self.wrong_by) == 1), row)
        return sorted(list(dict.fromkeys([*first_of_kind.values(), *rows]))[:MAX_SAMPLES_PER_QUESTION])

    def _read(self, row: int) -> ShownSample:
        prediction = self._prediction(row)
        sample = self._variant.sample(prediction.index)
        return shown_sample(sample, prediction, self._scores[row], self._variant.scorers, self._table.entry, self._pool)
