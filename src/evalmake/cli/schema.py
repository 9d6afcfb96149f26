"""Print the JSON Schema of a config. `evalmake init` writes it beside the config, and points editors to it."""

import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from evalmake import methods, plugins
from evalmake.cli.reference import descriptions
from evalmake.config.builtin import ENTRY_POINT_GROUP, task_names
from evalmake.config.lm_eval import LmEval
from evalmake.config.settings import Settings, parse
from evalmake.config.suites import suite_names
from evalmake.config.task import Shots, Task, User
from evalmake.config.yaml_file import read_yaml
from evalmake.models.base import Override
from evalmake.models.lookup import BACKENDS
from evalmake.models.money import Price
from evalmake.models.thinking import ReasoningMarkers
from evalmake.plan.config import ConfigFile, Watch
from evalmake.plan.parse import use_plugins
from evalmake.scoring.lookup import SCORERS

T = TypeVar("T")

_BLOCKS: list[type[Settings]] = [ConfigFile, Watch, Task, Shots, User, LmEval, Override, Price, ReasoningMarkers]


def _private_field_schema(kind: type) -> dict[str, Any]:
    """Fields that users cannot set may have any type, such as Path. They are removed from the schema afterwards."""
    return {"type": "string"}


def schema(with_plugins: bool = False) -> dict[str, Any]:
    backends = _classes(BACKENDS, with_plugins)
    scorers = _classes(SCORERS, with_plugins)
    blocks = [*_BLOCKS, *backends.values(), *scorers.values()]
    references, definitions = msgspec.json.schema_components(blocks, schema_hook=_private_field_schema)
    reference = dict(zip(blocks, references, strict=True))
    properties = {block: definitions[reference[block]["$ref"].rpartition("/")[2]]["properties"] for block in blocks}
    for block in properties:
        _describe(block, properties[block])
    for name, backend in backends.items():
        properties[backend]["backend"] = {"const": name, "description": "The back end's name."}
    for name, scorer in scorers.items():
        properties[scorer]["name"] = {"const": name}

    one_scorer = [
        {"enum": list(scorers)},
        {"type": "string", "pattern": r"\.py:\w+$"},
        *(reference[scorer] for scorer in scorers.values()),
    ]
    tasks = task_names() + suite_names()
    if with_plugins:
        tasks = tasks + plugins.installed_names(ENTRY_POINT_GROUP)
    properties[Task]["scorer"]["anyOf"] = [*one_scorer, {"type": "array", "items": {"anyOf": one_scorer}}]
    properties[Task]["task"]["anyOf"] = [{"enum": tasks}, {"type": "string", "pattern": r"\.ya?ml$"}]
    properties[Task]["method"]["enum"] = plugins.names(methods)
    properties[ConfigFile]["datasets"]["additionalProperties"] = reference[Task]
    any_backend = {"anyOf": [reference[backend] for backend in backends.values()]}
    for key in ("models", "judges"):
        properties[ConfigFile][key]["additionalProperties"] = any_backend
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **reference[ConfigFile], "$defs": definitions}


def _classes(kind: plugins.Kind[T], with_plugins: bool) -> dict[str, type[T]]:
    names = kind.builtin_names()
    if with_plugins:
        names = [*names, *kind.registered_names(), *kind.installed_names()]
    return {name: kind.find(name, kind.noun) for name in names}


def _describe(block: type[Settings], properties: dict[str, Any]) -> None:
    """Give each key the string under its field, and remove the fields that users cannot set."""
    texts: dict[str, str] = {}
    for base in reversed(block.__mro__):
        if issubclass(base, Settings):
            texts |= descriptions(base)
    for field in msgspec.structs.fields(block):
        if field.name.startswith("_"):
            del properties[field.encode_name]
        elif field.name in texts:
            properties[field.encode_name]["description"] = texts[field.name]


class _PluginFiles(Settings, frozen=True):
    plugins: list[str]


def main(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("config", type=Path, nargs="?", help="include the classes in this config's `plugins`")
    config: Path | None = parser.parse_args(words).config
    if config:
        # The rest of the config is not checked, since the schema is there to help with writing it.
        files = parse(_PluginFiles, {"plugins": read_yaml(config).get("plugins", [])}, "").plugins
        use_plugins(files, config.absolute().parent)
    print(json.dumps(schema(with_plugins=True), indent=1))
