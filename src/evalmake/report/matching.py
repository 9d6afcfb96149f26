"""Which questions of two results folders are the same question."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator
from pathlib import Path

import numpy as np
from msgspec import Struct

from evalmake.files import read_lines
from evalmake.records import Prediction, RowHashes
from evalmake.report.score_table import ScoreTable
from evalmake.stats.intervals import Labels

_ROW_SELECTING_KEYS = ("config", "split", "files", "table", "id")
"""The config keys that, together with the data, decide which row an id names."""
_UNPAIRED = -1


class _Question(Struct, gc=False):
    """The fields by which a question is recognized. The rows of a scores file and of a samples file both have them."""

    id: str | int
    repeat: int = 0
    rotation: int = 0
    target: str | list[str] = ""
    hashes: RowHashes | None = None


_Keys = tuple[list[int], list[int]]
"""One way to recognize questions: a key for each question of A, and for each of B. Every key includes the target."""


def shared_questions(a: ScoreTable, b: ScoreTable) -> tuple[Labels, Labels]:
    """The indices in each table of the questions that they share."""
    if a.results == b.results and len(a.ids) == len(b.ids):
        return np.arange(len(a.ids)), np.arange(len(b.ids))
    return _match(a.ids, b.ids, _keys(a, b))


def shared_with_samples(table: ScoreTable, samples: Path) -> dict[str | int, int]:
    """The same before B is asked. By the id of each shared question in B's samples file, its index in the table."""
    if not _has_hashes(table.path):
        return {}
    ids = [question.id for question in _questions(samples)]
    in_table, in_samples = _match(table.ids, ids, _data_keys(table.path, samples))
    return {ids[place]: index for index, place in zip(in_table.tolist(), in_samples.tolist(), strict=True)}


def _match(ids_a: list[str | int], ids_b: list[str | int], ways: Iterator[_Keys]) -> tuple[Labels, Labels]:
    """Pair questions one to one. Each further way is tried only on the questions that are still unpaired."""
    partners = array("q", [_UNPAIRED]) * len(ids_a)
    taken = bytearray(len(ids_b))
    for keys_a, keys_b in ways:
        # Of several equal rows, those with the same id are paired first, and the others in their order.
        _pair(_with_ids(keys_a, ids_a), _with_ids(keys_b, ids_b), partners, taken)
        _pair(keys_a, keys_b, partners, taken)
        if _UNPAIRED not in partners or all(taken):
            break
    found = np.array(partners)
    indices = np.flatnonzero(found != _UNPAIRED)
    return indices, found[indices]


def _with_ids(keys: list[int], ids: list[str | int]) -> list[int]:
    return [hash((key, str(name))) for key, name in zip(keys, ids, strict=True)]


def _pair(keys_a: list[int], keys_b: list[int], partners: "array[int]", taken: bytearray) -> None:
    """Give each question of A that has no partner yet the first free question of B with its key."""
    free: dict[int, list[int]] = defaultdict(list)
    for index in reversed(range(len(keys_b))):
        if not taken[index]:
            free[keys_b[index]].append(index)
    for index, key in enumerate(keys_a):
        if partners[index] == _UNPAIRED and (candidates := free.get(key)):
            partners[index] = candidates.pop()
            taken[partners[index]] = True


def _keys(a: ScoreTable, b: ScoreTable) -> Iterator[_Keys]:
    """The ways to recognize a question, the surest first."""
    if a.results == b.results:  # They stopped at different places in one order.
        yield list(map(hash, map(str, a.ids))), list(map(hash, map(str, b.ids)))
    elif _has_hashes(a.path) and _has_hashes(b.path):
        shares_columns = yield from _data_keys(a.path, b.path)
        if not shares_columns:
            yield _prompt_keys(a), _prompt_keys(b)
    elif (
        _same_settings(a, b, *_ROW_SELECTING_KEYS)
        and a.entry.provenance["data_hash"] == b.entry.provenance["data_hash"]
    ):
        # evalmake 0.1.0 recorded no hashes. The same template gives the same target, however choices are shuffled.
        same_targets = _same_settings(a, b, "target", "target_is", "choices")
        yield _keys_by(lambda row: (str(row.id), same_targets or repr(row.target)), a.path, b.path)
    else:
        yield _prompt_keys(a), _prompt_keys(b)


def _data_keys(a: Path, b: Path) -> Generator[_Keys, None, bool]:
    """By the whole row, and then by the columns that both sides read. Returns whether there are such columns."""
    yield _keys_by(lambda row: (_hashes(row).target, _hashes(row).row), a, b)
    columns = sorted(_columns(a) & _columns(b))
    if columns:
        yield _keys_by(lambda row: (_hashes(row).target, *map(_hashes(row).columns.get, columns)), a, b)
    return bool(columns)


def _keys_by(key: Callable[[_Question], Hashable], a: Path, b: Path) -> _Keys:
    return [hash(key(row)) for row in _questions(a)], [hash(key(row)) for row in _questions(b)]


def _questions(path: Path) -> Iterator[_Question]:
    """The first row of each question."""
    return (row for row in read_lines(path, _Question) if not row.repeat and not row.rotation)


def _has_hashes(path: Path) -> bool:
    return next(_questions(path)).hashes is not None


def _hashes(row: _Question) -> RowHashes:
    assert row.hashes
    return row.hashes


def _columns(path: Path) -> set[str]:
    return {column for row in _questions(path) for column in _hashes(row).columns}


def _same_settings(a: ScoreTable, b: ScoreTable, *keys: str) -> bool:
    return all(a.entry.provenance["task"].get(key) == b.entry.provenance["task"].get(key) for key in keys)


def _prompt_keys(table: ScoreTable) -> list[int]:
    prompts: dict[str | int, int] = {}
    for path in table.results.all_predictions(*table.entry.pair, table.entry.shards):
        for row in read_lines(path, Prediction):
            prompt = row.prompt
            asked = [prompt] if isinstance(prompt, str) else [m["content"] for m in prompt if m["role"] == "user"]
            # Take the lowest key of a question's rotations, which does not depend on their shards.
            key = hash(repr(asked))
            prompts[row.id] = min(prompts.get(row.id, key), key)
    return [hash((repr(row.target), prompts.get(row.id))) for row in _questions(table.path)]
