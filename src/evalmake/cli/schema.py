"""Print the JSON Schema of a config. `evalmake init` writes it beside the config, and points editors to it."""

import json
from argparse import ArgumentParser
from typing import Any

import msgspec

from evalmake import methods, plugins
from evalmake.cli.reference import descriptions
from evalmake.config.builtin import task_names
from evalmake.config.settings import Settings
from evalmake.config.task import Shots, Task
from evalmake.models import backends
from evalmake.models.base import Override
from evalmake.models.money import Price
from evalmake.models.thinking import ReasoningMarkers
from evalmake.plan.config import ConfigFile, Watch
from evalmake.scoring import scorers


def schema() -> dict[str, Any]:
    models = [plugins.find(backends, name, "").BACKEND for name in plugins.names(backends)]
    graders = {name: plugins.find(scorers, name, "").SCORER for name in plugins.names(scorers)}
    kinds: list[type[Settings]] = [
        ConfigFile,
        Watch,
        Task,
        Shots,
        Override,
        Price,
        ReasoningMarkers,
        *models,
        *graders.values(),
    ]
    references, parts = msgspec.json.schema_components(kinds)
    reference = dict(zip(kinds, references, strict=True))
    properties = {kind: parts[reference[kind]["$ref"].rpartition("/")[2]]["properties"] for kind in kinds}
    for kind, own in properties.items():
        texts = {
            key: text
            for base in reversed(kind.__mro__)
            if issubclass(base, Settings)
            for key, text in descriptions(base).items()
        }
        for field in msgspec.structs.fields(kind):
            if field.name in texts:
                own[field.encode_name]["description"] = texts[field.name]
            else:
                del own[field.encode_name]
    for name, kind in graders.items():
        properties[kind]["name"] = {"const": name}

    scorer = [
        {"enum": list(graders)},
        {"type": "string", "pattern": r"\.py:\w+$"},
        *(reference[kind] for kind in graders.values()),
    ]
    properties[Task]["scorer"]["anyOf"] = [*scorer, {"type": "array", "items": {"anyOf": scorer}}]
    properties[Task]["task"]["enum"], properties[Task]["method"]["enum"] = task_names(), plugins.names(methods)
    properties[ConfigFile]["datasets"]["additionalProperties"] = reference[Task]
    for key in ("models", "judges"):
        properties[ConfigFile][key]["additionalProperties"] = {"anyOf": [reference[kind] for kind in models]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **reference[ConfigFile], "$defs": parts}


def main(parser: ArgumentParser, words: list[str]) -> None:
    parser.parse_args(words)
    print(json.dumps(schema(), indent=1))
