"""The questions that the page shows: all of a small run, and the most informative of a large one."""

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

from evalmake.data.values import json_text
from evalmake.models.tools import spelt_out
from evalmake.records import Episode, Prediction, Sample, ScoreRow, Usage
from evalmake.report.score_table import ScoreTable

T = TypeVar("T")

MAX_QUESTIONS = 5_000
MAX_SAMPLES = 50_000
MAX_BYTES = 30_000_000
MAX_SAMPLES_PER_QUESTION = 16
MAX_CHARACTERS = 10_000
_KIND_WEIGHTS = {"models_differ": 8, "not_ok": 4, "wrong": 2, "right": 1}


class ShownSample(Struct, omit_defaults=True):
    """One sample. Its prompt is pairs of a role and an index in the excerpt's `texts`."""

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
    metadata: list[tuple[str, str]] = []
    transcript: list[tuple[str, int]] = []
    """In an episode, the messages from the first reply on. They are left out of `prompt`, which models share."""


class Excerpt(Struct):
    """The questions of one dataset that the page shows."""

    dataset: str
    models: list[str]
    metrics: list[list[str]]
    """For each model, the names of its metrics, in the order of its values."""
    total: int
    """How many questions the dataset has, shown or not."""
    samples_per_question: int
    """How many samples a question has for each model, at most."""
    questions: list[msgspec.Raw] = []
    """Each is its id, its subset, and for each model its values and its samples."""
    texts: list[str] = []
    """The messages of prompts, which models and questions share."""


class Excerpts:
    """Shares the page's size limits among datasets. Add the small ones first, so that the large ones get the rest."""

    def __init__(self, datasets: int) -> None:
        self.made: list[Excerpt] = []
        self._datasets = datasets
        self._questions_left = MAX_QUESTIONS
        self._samples_left = MAX_SAMPLES
        self._bytes_left = MAX_BYTES

    def add(self, tables: list[ScoreTable]) -> None:
        """Make the excerpt of one dataset, from each model's scores on it."""
        first = tables[0]
        datasets_left = self._datasets - len(self.made)
        questions: dict[int, msgspec.Raw] = {}
        texts = _TextPool()
        samples = size = samples_per_question = 0
        with ExitStack() as files:
            readers = [_SampleReader(table, texts, files) for table in tables]
            for index in _most_informative_first(tables):
                all_rows = range(first.starts[index], first.starts[index + 1])
                samples_per_question = max(samples_per_question, len(all_rows))
                rows = all_rows[:MAX_SAMPLES_PER_QUESTION]
                answers = [(reader.values(index), list(map(reader.read, rows))) for reader in readers]
                question = msgspec.json.encode((str(first.ids[index]), first.subset(index), answers))
                questions[index] = msgspec.Raw(question)
                samples += len(rows) * len(tables)
                size += len(question)
                if (
                    len(questions) >= self._questions_left / datasets_left
                    or samples >= self._samples_left / datasets_left
                    or size + texts.size >= self._bytes_left / datasets_left
                ):
                    break
        self._questions_left -= len(questions)
        self._samples_left -= samples
        self._bytes_left -= size + texts.size
        self.made.append(
            Excerpt(
                dataset=first.entry.dataset,
                models=[table.entry.label for table in tables],
                metrics=[list(table.values) for table in tables],
                total=len(first.ids),
                samples_per_question=samples_per_question,
                questions=[questions[index] for index in sorted(questions)],
                texts=list(texts),
            )
        )


def _most_informative_first(tables: list[ScoreTable]) -> Iterator[int]:
    """The questions' indices, by weighted round-robin over their kinds, so that a rare kind is shown whole."""
    by_kind: dict[str, array[int]] = defaultdict(lambda: array("q"))
    headlines = zip(*(next(iter(table.values.values())) for table in tables), strict=True)
    not_ok = zip(*(table.not_ok for table in tables), strict=True)
    for index, (values, flags) in enumerate(zip(headlines, not_ok, strict=True)):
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


class _TextPool(dict[str, int]):
    """Numbers each distinct text when it is first looked up, and counts their bytes."""

    size = 0

    def __missing__(self, text: str) -> int:
        self.size += len(text.encode())
        return self.setdefault(text, len(self))


class _RowKey(Struct):
    index: int
    repeat: int


class _LineIndex(Generic[T]):
    """Reads any row of a file by its number. Several files are taken as the shards of one dataset's predictions.

    A row's address is its byte offset times the number of files, plus the number of its file.
    """

    def __init__(self, paths: list[Path], kind: type[T], files: ExitStack, rows: int = 0, repeats: int = 1) -> None:
        self._files = [files.enter_context(path.open("rb")) for path in paths]
        self._decode = msgspec.json.Decoder(kind).decode
        if len(paths) == 1:
            self._addresses = array("q", accumulate(map(len, self._files[0]), initial=0))
            return
        self._addresses = array("q", [0]) * rows
        decode_key = msgspec.json.Decoder(_RowKey).decode
        for shard, file in enumerate(self._files):
            offset = 0
            for line in file:
                key = decode_key(line)
                self._addresses[key.index * repeats + key.repeat] = offset * len(paths) + shard
                offset += len(line)

    def __getitem__(self, row: int) -> T:
        offset, shard = divmod(self._addresses[row], len(self._files))
        file = self._files[shard]
        file.seek(offset)
        return self._decode(file.readline())


class _SampleReader:
    def __init__(self, table: ScoreTable, texts: _TextPool, files: ExitStack) -> None:
        results, entry = table.results, table.entry
        self._columns = table.values.values()
        self._texts = texts
        self._repeats = entry.provenance["task"]["repeats"]
        shards = [results.predictions(*entry.pair, shard) for shard in range(entry.shards)]
        self._predictions = _LineIndex(shards, Prediction, files, table.starts[-1], self._repeats)
        self._scores = _LineIndex([results.scores(*entry.pair)], ScoreRow, files)
        by_loglikelihood = entry.method == "loglikelihood"
        self._samples = _LineIndex([results.samples(entry.pair[1])], Sample, files) if by_loglikelihood else None

    def values(self, index: int) -> list[float]:
        return [column[index] for column in self._columns]

    def read(self, row: int) -> ShownSample:
        score = self._scores[row]
        prediction = self._predictions[row]
        prompt = prediction.prompt
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        targets = [score.target] if isinstance(score.target, str) else score.target
        shown = ShownSample(
            prompt=[(message["role"], self._texts[_clip(spelt_out(message))]) for message in messages],
            reply=prediction.response and _clip(prediction.response),
            target=list(map(_clip, targets)),
            answer=score.answer and _clip(score.answer),
            scores=score.scores,
            outcome=score.outcome,
            reasoning=_clip(prediction.reasoning),
            reason=_clip(score.reason),
            repeat=score.repeat,
            rotation=score.rotation,
        )
        shown.metadata = [(name, _clip(_readable(value))) for name, value in prediction.metadata.items()]
        if episode := prediction.episode:
            roles = [role for role, _ in shown.prompt]
            first_reply = roles.index("assistant") if "assistant" in roles else len(roles)
            shown.transcript = shown.prompt[first_reply:]
            shown.prompt = shown.prompt[:first_reply]
            shown.metadata += _episode_facts(episode, prediction.usage)
        elif prediction.tool_calls:  # An episode's calls are in its transcript.
            shown.calls = _clip("\n".join(f"{call.name}({call.arguments})" for call in prediction.tool_calls))
        if self._samples and prediction.loglikelihoods:
            choices = self._samples[row // self._repeats].choices or shown.target
            shown.choices = list(zip(map(_clip, choices), prediction.loglikelihoods, strict=True))
        return shown


def _episode_facts(episode: Episode, usage: Usage) -> list[tuple[str, str]]:
    facts = [
        f"steps: {episode.steps}",
        f"tool errors: {episode.tool_errors}",
        f"tokens: {usage.input_tokens + usage.output_tokens:,}",
        f"ended by: {episode.ended_by}",
    ]
    if episode.cost is not None:
        facts.append(f"cost: {episode.cost:.4g}")
    if episode.diverged:
        facts.append("A tool answered otherwise when this episode was resumed.")
    shown = [("episode", "\n".join(facts))]
    if episode.state is not None:
        shown.append(("final state", _clip(json_text(episode.state, indent=2))))
    return shown


def _readable(value: object) -> str:
    """Retrieved contexts are usually a list of texts, and read better as paragraphs than as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
        return "\n\n".join(value)
    return json_text(value, indent=2)


def _clip(text: str) -> str:
    """Cut out the middle of a long text, because a question or an answer is usually at one end."""
    if len(text) <= MAX_CHARACTERS:
        return text
    half = MAX_CHARACTERS // 2
    return f"{text[:half]}\n\n[… {len(text) - 2 * half:,} characters are left out of this page …]\n\n{text[-half:]}"
