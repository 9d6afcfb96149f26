"""Which questions of two results folders are the same question, and whether they were scored alike."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from pathlib import PurePath
from typing import Any

import msgspec
import numpy as np

from evalmake import plugins
from evalmake.files import read_json, read_lines
from evalmake.progress.metrics import DatasetResult
from evalmake.records import Prediction, RowHashes, ScoreRow
from evalmake.report.score_table import ScoreTable
from evalmake.scoring import scorers
from evalmake.stats.intervals import Labels

_ROW_SELECTING_KEYS = ("config", "split", "files", "table", "id")
"""The config keys that, together with the data, decide which row an id names."""
_UNPAIRED = -1


def shared_questions(a: ScoreTable, b: ScoreTable) -> tuple[Labels, Labels]:
    """The indices in each table of the questions that they share."""
    if a.results == b.results and len(a.ids) == len(b.ids):
        return np.arange(len(a.ids)), np.arange(len(b.ids))
    partners = array("q", [_UNPAIRED]) * len(a.ids)
    taken = bytearray(len(b.ids))
    for keys_a, keys_b in _keys(a, b):
        # Of several equal rows, those with the same id are paired first, and the others in their order.
        _pair(_with_ids(keys_a, a), _with_ids(keys_b, b), partners, taken)
        _pair(keys_a, keys_b, partners, taken)
        if _UNPAIRED not in partners or all(taken):
            break
    found = np.array(partners)
    indices = np.flatnonzero(found != _UNPAIRED)
    return indices, found[indices]


def _with_ids(keys: list[int], table: ScoreTable) -> list[int]:
    return [hash((key, str(name))) for key, name in zip(keys, table.ids, strict=True)]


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


def _keys(a: ScoreTable, b: ScoreTable) -> Iterator[tuple[list[int], list[int]]]:
    """Yields ways to recognize a question, the surest first. Each is a key for every question, target included."""

    def keys_of_both(key: Callable[[ScoreRow], Hashable]) -> tuple[list[int], list[int]]:
        return [hash(key(row)) for row in _first_rows(a)], [hash(key(row)) for row in _first_rows(b)]

    if a.results == b.results:  # They stopped at different places in one order.
        yield list(map(hash, map(str, a.ids))), list(map(hash, map(str, b.ids)))
        return
    if next(_first_rows(a)).hashes and next(_first_rows(b)).hashes:
        yield keys_of_both(lambda row: (_hashes(row).target, _hashes(row).row))
        # A column was added, dropped or edited. Then only the columns that both sides read count.
        if columns := sorted(_columns(a) & _columns(b)):
            yield keys_of_both(lambda row: (_hashes(row).target, *map(_hashes(row).columns.get, columns)))
            return
    elif (
        _same_settings(a, b, *_ROW_SELECTING_KEYS)
        and a.entry.provenance["data_hash"] == b.entry.provenance["data_hash"]
    ):
        # An earlier version recorded no hashes. The same template gives the same target, however choices are shuffled.
        same_targets = _same_settings(a, b, "target", "target_is", "choices")
        yield keys_of_both(lambda row: (str(row.id), same_targets or repr(row.target)))
        return
    yield _prompt_keys(a), _prompt_keys(b)


def _first_rows(table: ScoreTable) -> Iterator[ScoreRow]:
    """The first row of each question."""
    rows = read_lines(table.results.scores(*table.entry.pair), ScoreRow)
    return (row for row in rows if not row.repeat and not row.rotation)


def _hashes(row: ScoreRow) -> RowHashes:
    assert row.hashes
    return row.hashes


def _columns(table: ScoreTable) -> set[str]:
    return {column for row in _first_rows(table) for column in _hashes(row).columns}


def _same_settings(a: ScoreTable, b: ScoreTable, *keys: str) -> bool:
    return all(a.entry.provenance["task"].get(key) == b.entry.provenance["task"].get(key) for key in keys)


def _prompt_keys(table: ScoreTable) -> list[int]:
    entry = table.entry
    prompts: dict[str | int, int] = {}
    for shard in range(entry.shards):
        for row in read_lines(table.results.predictions(*entry.pair, shard), Prediction):
            prompt = row.prompt
            asked = [prompt] if isinstance(prompt, str) else [m["content"] for m in prompt if m["role"] == "user"]
            # Take the lowest key of a question's rotations, which does not depend on their shards.
            key = hash(repr(asked))
            prompts[row.id] = min(prompts.get(row.id, key), key)
    return [hash((repr(row.target), prompts.get(row.id))) for row in _first_rows(table)]


def scorer_difference(a: ScoreTable, b: ScoreTable) -> str:
    """How the two sides' scorers differ, if they do. B may have more at the end of its list."""
    if a.results == b.results:
        return ""
    if difference := settings_difference(a.entry.provenance, b.entry.provenance):
        return difference
    if files := _changed_files(a, b):
        return f"they read another {' and '.join(files)}"
    return ""


def settings_difference(one: dict[str, Any], other: dict[str, Any]) -> str:
    """The same for the scorers' names, options and code, from each side's provenance."""
    names, other_names = ([scorer["name"] for scorer in side["scorers"]] for side in (one, other))
    if names != other_names[: len(names)]:
        return f"{' and '.join(names)} against {' and '.join(other_names)}"
    for index, name in enumerate(names):
        ours, theirs = _options(one, index), _options(other, index)
        if changed := [key for key in ours if key in theirs and not _same_option(ours[key], theirs[key])]:
            return f"`{name}` has another " + " and ".join(f"`{key}`" for key in changed)
        versions = [side["scorer_hashes"][index] for side in (one, other) if "scorer_hashes" in side]
        if len(set(versions)) > 1:
            return f"the code of `{name}` has changed"
    return ""


def _changed_files(a: ScoreTable, b: ScoreTable) -> list[str]:
    """The files that a user's scorer read on both sides, and that differ. They are known by name, not by folder."""
    sides = []
    for table in (a, b):
        result = read_json(table.results.metrics(*table.entry.pair), DatasetResult)
        versions: dict[str, set[str]] = defaultdict(set)
        for path, version in (result.files_read if result else {}).items():
            if PurePath(path).suffix:  # A folder's listing changes for reasons that do not concern the scorer.
                versions[PurePath(path).name].add(version)
        sides.append(versions)
    return [name for name, own in sides[0].items() if name in sides[1] and own.isdisjoint(sides[1][name])]


def _options(provenance: dict[str, Any], index: int) -> dict[str, Any]:
    """A scorer's options, with defaults for those that an older version lacked, and without folders or aliases."""
    options = dict(provenance["scorers"][index])
    if "function" in options:
        options |= {"name": "python", "function": PurePath(options["function"]).name}
        options |= dict.fromkeys(("timeout", "max_workers"))  # These cannot change a score.
        options["aggregate"] = PurePath(options.get("aggregate", "")).name
    if options["name"] == "json":
        options["fields"] = None  # They only add metrics, and a dataset that grows may gain some.
    if options["name"] == "judge":
        options["model"] = provenance["judges"].get(options["model"])
        options["labels"] = None  # They add metrics, and change no score.
    if options["name"] not in plugins.names(scorers):
        return options
    defaults = {}
    for field in msgspec.structs.fields(plugins.find(scorers, options["name"], "scorer").SCORER):
        if not field.required:
            default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
            defaults[field.name] = msgspec.json.decode(msgspec.json.encode(default))
    return defaults | options


def _same_option(one: object, other: object) -> bool:
    """A scorer within a scorer, such as a judge's `first`, may have gained options since one side was scored."""
    if isinstance(one, dict) and isinstance(other, dict) and "each_turn" in one:
        return all(value == other.get(key, value) for key, value in one.items())
    return one == other
