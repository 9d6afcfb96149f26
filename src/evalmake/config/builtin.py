"""Task files: a dataset's keys in a YAML file, which is built in, in the user's project or in an installed package."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from evalmake import plugins
from evalmake.config.credentials import register_credentials
from evalmake.config.lm_eval import is_task_file
from evalmake.config.settings import existing_file, expand_path
from evalmake.config.yaml_file import read_yaml
from evalmake.errors import UserError, suggest
from evalmake.files import BUNDLED
from evalmake.plugins.importing import importing

TASKS = BUNDLED / "config" / "tasks"
ENTRY_POINT_GROUP = "evalmake.tasks"

_SOURCE_KEYS = {"path": ("path",), "url": ("url", "sha256"), "hub": ("hub", "config", "split", "revision")}
"""The three places that rows can come from, each with the keys that belong to it."""


@cache
def task_names() -> list[str]:
    """The built-in tasks."""
    return sorted(path.stem for path in TASKS.glob("*.yaml"))


def task_file(name: object, folder: Path, where: str) -> Path:
    """The file that `task:` names. Entry points are looked up only for a name that is not built in."""
    if name in task_names():
        return TASKS / f"{name}.yaml"
    if isinstance(name, str) and is_task_file(name):
        return existing_file(name, folder, where)
    entry = plugins.entry_point(ENTRY_POINT_GROUP, name)
    if not entry:
        hint = suggest(name, [*task_names(), *plugins.installed_names(ENTRY_POINT_GROUP)])
        raise UserError(f"{where}: '{name}' is not a built-in task, an installed one or a .yaml file. {hint}")
    with importing(f"'{name}' ({entry.value})"):
        path = entry.load()
    if not isinstance(path, str | os.PathLike) or not os.path.isfile(path):
        raise UserError(f"{where}: the entry point '{name}' ({entry.value}) must hold the path of a YAML file.")
    return Path(path).resolve()


def with_task_file(own: dict[str, Any], folder: Path, where: str) -> dict[str, Any]:
    """A dataset's keys laid over those of its task file. That file may name a `task` in turn.

    Only a built-in task's name stays under `task`. Keys from any other file count as if they stood in the config.
    """
    seen: list[Path] = []
    while (name := own.get("task")) is not None:
        file = task_file(name, folder, f"{where}.task")
        if file in seen:
            raise UserError(f"{where}.task: {file} is its own `task`, directly or through another file.")
        seen.append(file)
        keys = _keys_for_method(file, own.get("method"), where)
        if name in task_names():
            return overlay(_without_replaced_source(keys, own), own)
        register_credentials({"datasets": {file.name: keys}})
        own = overlay(_without_replaced_source(keys, own), own) | {"task": keys.get("task")}
        folder = file.parent
    return own


def _keys_for_method(file: Path, method: object, where: str) -> dict[str, Any]:
    """The file's keys, with those under `with_method` for the chosen method laid over them."""
    keys = read_yaml(file)
    by_method = keys.pop("with_method", {})
    if not isinstance(by_method, dict) or not all(isinstance(block, dict) for block in by_method.values()):
        raise UserError(f"{file}: `with_method` must hold a block of keys for each method.")
    keys = overlay(keys, by_method.get(str(method or keys.get("method", "generate")), {}))
    return _with_absolute_paths(keys, file.parent, where)


def _with_absolute_paths(keys: dict[str, Any], folder: Path, where: str) -> dict[str, Any]:
    """A value of the wrong type is left as it is, and is refused when the keys are parsed."""

    def absolute(path: object) -> object:
        if isinstance(path, list):
            return [absolute(each) for each in path]
        if not isinstance(path, str) or not path or "://" in path:
            return path
        return str(folder / expand_path(path, where))

    def in_references(choice: object) -> object:
        """A scorer or an environment, with an absolute path in each `file.py:name`."""
        if isinstance(choice, list):
            return [in_references(each) for each in choice]
        if isinstance(choice, dict):
            return choice | {key: in_references(choice[key]) for key in ("name", "function", "first") if key in choice}
        return absolute(choice) if ".py:" in str(choice) else choice

    changed: dict[str, object] = {
        key: absolute(keys[key]) for key in ("path", "read", "row", "functions") if key in keys
    }
    if "scorer" in keys:
        changed["scorer"] = in_references(keys["scorer"])
    environment = keys.get("environment")
    if isinstance(environment, dict):
        classes = {key: in_references(environment[key]) for key in ("name", "class") if key in environment}
        changed["environment"] = environment | classes
    elif environment:
        changed["environment"] = in_references(environment)
    shots = keys.get("shots")
    if isinstance(shots, dict) and "path" in shots:
        changed["shots"] = shots | {"path": absolute(shots["path"])}
    hub = keys.get("hub")
    if isinstance(hub, str) and (hub.startswith(".") or (folder / hub).is_dir()):
        changed["hub"] = absolute(hub)
    return keys | changed


def _without_replaced_source(keys: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """If the dataset says where its rows are, the task's keys for other sources no longer apply."""
    unused: set[str] = set()
    if any(own.get(source) for source in _SOURCE_KEYS):
        for source, its_keys in _SOURCE_KEYS.items():
            if not own.get(source):
                unused.update(its_keys)
    if "hub" in own and own["hub"] != keys.get("hub"):
        unused.add("revision")  # A commit belongs to one repository.
    if "row" in own:
        unused.add("arguments")  # They belong to the task's own function.
    return {key: value for key, value in keys.items() if key not in unused}


def overlay(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """`shots`, `params`, `arguments` and `user` are merged key by key, so `shots: 5` keeps the shots' source."""
    under = _with_shots_in_long_form(under)
    over = _with_shots_in_long_form(over)
    merged = under | over
    for key in ("shots", "params", "arguments", "user"):
        if isinstance(under.get(key), dict) and isinstance(over.get(key), dict):
            merged[key] = under[key] | over[key]
    return merged


def _with_shots_in_long_form(keys: dict[str, Any]) -> dict[str, Any]:
    if "shots" in keys and not isinstance(keys["shots"], dict):
        return keys | {"shots": {"count": keys["shots"]}}
    return keys
