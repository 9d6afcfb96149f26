"""Whether two results were scored alike. If they were not, their scores cannot be compared."""

from collections import defaultdict
from pathlib import PurePath
from typing import Any

import msgspec

from evalmake import plugins
from evalmake.files import read_json
from evalmake.progress.metrics import DatasetResult
from evalmake.report.score_table import ScoreTable
from evalmake.scoring import scorers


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
    """How the scorers' names, options or code differ, given each side's provenance. Empty if they do not."""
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
