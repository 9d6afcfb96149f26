"""The questions that the page shows: all of a small run, and the most telling of a large one."""

import heapq
import random
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from evalmake.models.tools import spelt_out
from evalmake.records import Prediction, Sample, ScoreRow
from evalmake.report.score_table import ScoreTable

T = TypeVar("T")

MOST_QUESTIONS = 5_000
MOST_SAMPLES = 50_000
MOST_BYTES = 30_000_000
MOST_TRIES = 16
MOST_CHARACTERS = 10_000


class Try(Struct, omit_defaults=True):
    """One sample. Its prompt is pairs of a role and a place in the excerpt's `texts`."""

    prompt: list[tuple[str, int]]
    reply: str | None
    target: list[str]
    answer: str | None
    scores: dict[str, float | None]
    outcome: str = "ok"
    reasoning: str = ""
    reason: str = ""
    repeat: int = 0
    rotation: int = 0
    calls: str = ""
    choices: list[tuple[str, float]] = []


class Excerpt(Struct):
    """Of one dataset."""

    dataset: str
    models: list[str]
    metrics: list[list[str]]
    """Each model's, in the order of its values."""
    total: int
    tries: int
    """How many samples a question has for each model, at most."""
    questions: list[msgspec.Raw] = []
    """Each is its id, its subset, and for each model its values and its tries."""
    texts: list[str] = []
    """The messages of prompts, which models and questions share."""


class Excerpts:
    """Shares the page's room among datasets. Add the small ones first, and the large ones get what those leave."""

    def __init__(self, datasets: int) -> None:
        self.made: list[Excerpt] = []
        self._datasets = datasets
        self._left = [MOST_QUESTIONS, MOST_SAMPLES, MOST_BYTES]

    def add(self, sheets: list[ScoreTable]) -> None:
        first, questions = sheets[0], dict[int, msgspec.Raw]()
        most_questions, most_samples, most_bytes = (left / (self._datasets - len(self.made)) for left in self._left)
        texts, samples, size, longest = _Texts(), 0, 0, 0
        with ExitStack() as files:
            readers = [_Reader(sheet, texts, files) for sheet in sheets]
            for place in _most_telling_first(sheets):
                rows = range(first.starts[place], first.starts[place + 1])
                longest, rows = max(longest, len(rows)), rows[:MOST_TRIES]
                answers = [(reader.values(place), list(map(reader.read, rows))) for reader in readers]
                question = msgspec.json.encode((str(first.ids[place]), first.subset(place), answers))
                questions[place] = msgspec.Raw(question)
                samples, size = samples + len(rows) * len(sheets), size + len(question)
                if len(questions) >= most_questions or samples >= most_samples or size + texts.size >= most_bytes:
                    break
        used = (len(questions), samples, size + texts.size)
        self._left = [left - each for left, each in zip(self._left, used, strict=True)]
        models, metrics = [sheet.entry.model for sheet in sheets], [list(sheet.values) for sheet in sheets]
        in_order = [questions[place] for place in sorted(questions)]
        self.made.append(Excerpt(first.entry.dataset, models, metrics, len(first.ids), longest, in_order, list(texts)))


def _most_telling_first(sheets: list[ScoreTable]) -> Iterator[int]:
    """Kinds of question take turns, the telling ones more often, so that a rare kind is shown whole."""
    kinds: dict[tuple[str, int], array[int]] = defaultdict(lambda: array("q"))
    headlines = zip(*(next(iter(sheet.values.values())) for sheet in sheets), strict=True)
    troubles = zip(*(sheet.troubled for sheet in sheets), strict=True)
    for place, (values, troubled) in enumerate(zip(headlines, troubles, strict=True)):
        if any(troubled):
            kinds["troubled", 4].append(place)
        elif (worst := min(values)) != max(values):
            kinds["disputed", 8].append(place)
        else:
            kinds[("wrong", 2) if worst < 1 else ("right", 1)].append(place)
    dice = random.Random(0)

    def turns(places: "array[int]", weight: int) -> Iterator[tuple[float, int]]:
        """A shuffle that does only as much work as is drawn from it."""
        for turn in range(len(places)):
            drawn = turn + int(dice.random() * (len(places) - turn))
            yield turn / weight, places[drawn]
            places[drawn] = places[turn]

    return (place for _, place in heapq.merge(*(turns(places, weight) for (_, weight), places in kinds.items())))


class _Texts(dict[str, int]):
    size = 0

    def __missing__(self, text: str) -> int:
        self.size += len(text.encode())
        return self.setdefault(text, len(self))


class _Place(Struct):
    index: int
    repeat: int


class _Rows(Generic[T]):
    """Any row of a file, or of a dataset's prediction files taken together, by its number."""

    def __init__(self, paths: list[Path], kind: type[T], files: ExitStack, rows: int = 0, repeats: int = 1) -> None:
        self._files = [files.enter_context(path.open("rb")) for path in paths]
        self._decode = msgspec.json.Decoder(kind).decode
        if len(paths) == 1:
            self._addresses = array("q", accumulate(map(len, self._files[0]), initial=0))
            return
        self._addresses, locate = array("q", [0]) * rows, msgspec.json.Decoder(_Place).decode
        for shard, file in enumerate(self._files):
            offset = 0
            for line in file:
                place = locate(line)
                self._addresses[place.index * repeats + place.repeat] = offset * len(paths) + shard
                offset += len(line)

    def __getitem__(self, row: int) -> T:
        offset, shard = divmod(self._addresses[row], len(self._files))
        (file := self._files[shard]).seek(offset)
        return self._decode(file.readline())


class _Reader:
    def __init__(self, sheet: ScoreTable, texts: _Texts, files: ExitStack) -> None:
        results, entry = sheet.results, sheet.entry
        self._columns, self._texts, self._repeats = sheet.values.values(), texts, entry.provenance["task"]["repeats"]
        shards = [results.predictions(entry.model, entry.dataset, shard) for shard in range(entry.shards)]
        self._predictions = _Rows(shards, Prediction, files, sheet.starts[-1], self._repeats)
        self._scores = _Rows([results.scores(entry.model, entry.dataset)], ScoreRow, files)
        weighed = entry.method == "loglikelihood"
        self._samples = _Rows([results.samples(entry.dataset)], Sample, files) if weighed else None

    def values(self, place: int) -> list[float]:
        return [column[place] for column in self._columns]

    def read(self, row: int) -> Try:
        score, prediction = self._scores[row], self._predictions[row]
        given, texts = prediction.prompt, self._texts
        messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
        shown = Try(
            [(message["role"], texts[_clip(spelt_out(message))]) for message in messages],
            prediction.response and _clip(prediction.response),
            [_clip(score.target)] if isinstance(score.target, str) else list(map(_clip, score.target)),
            score.answer and _clip(score.answer),
            score.scores,
            score.outcome,
            prediction.reasoning and _clip(prediction.reasoning),
            score.reason and _clip(score.reason),
            score.repeat,
            score.rotation,
        )
        if prediction.tool_calls:
            shown.calls = _clip("\n".join(f"{call.name}({call.arguments})" for call in prediction.tool_calls))
        if self._samples and prediction.loglikelihoods:
            choices = self._samples[row // self._repeats].choices or shown.target
            shown.choices = list(zip(map(_clip, choices), prediction.loglikelihoods, strict=True))
        return shown


def _clip(text: str) -> str:
    """The middle goes, since a question or an answer is usually at one end."""
    if len(text) <= MOST_CHARACTERS:
        return text
    half = MOST_CHARACTERS // 2
    return f"{text[:half]}\n\n[… {len(text) - 2 * half:,} characters are left out of this page …]\n\n{text[-half:]}"
