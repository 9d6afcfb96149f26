"""YAML read as people mean it."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from evalmake.config.yaml_mistakes import check_node, explain
from evalmake.errors import UserError

MOST_BYTES, MOST_DEPTH, MOST_VALUES = 8 << 20, 50, 1_000_000
TAG = "tag:yaml.org,2002:"


class Loader(yaml.CSafeLoader):
    """YAML 1.2's scalars, so that `no` and `2024-08-06` stay text and `1e-3` is a number."""


Loader.yaml_implicit_resolvers = {}
for _name, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?(\.[0-9]+|[0-9]+\.[0-9]*|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    Loader.add_implicit_resolver(TAG + _name, re.compile(f"(?:{_pattern})$"), None)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        return parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None


def parse_yaml(content: bytes, path: str) -> dict[str, Any]:
    """A config's keys and values."""
    if len(content) > MOST_BYTES:
        raise UserError(f"{path} is larger than {MOST_BYTES >> 20} MB, the limit for a config. Is it a data file?")
    try:
        source = content.decode(json.detect_encoding(content))
        raw = load_yaml(source, Loader, is_config=True)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: it is not in UTF-8. Save the file as UTF-8.") from None
    except UserError as error:
        raise UserError(f"{path}, {error}") from None
    if not isinstance(raw, dict):
        raise UserError(f"{path}: expected keys and values, such as `models:` and `datasets:`.")
    return raw


def load_yaml(source: str, loader_class: type[Loader], is_config: bool) -> Any:
    """The document's value. The message of a UserError starts with the line."""
    loader = loader_class(source)
    try:
        _check_size(source)
        root = loader.get_single_node()
        if root is None:
            return None
        check_node(root, source, is_config)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        raise UserError(explain(error, source.splitlines())) from None
    except yaml.reader.ReaderError as error:
        line = source.encode().count(b"\n", 0, error.position) + 1
        raise UserError(f"line {line}: it holds the control character U+{error.character:04X}. Remove it.") from None
    finally:
        loader.dispose()


def _check_size(source: str) -> None:
    """Before anything is built, since a few lines of aliases can stand for billions of values."""
    anchored: dict[str | None, tuple[int, int]] = {}
    nest: list[tuple[str | None, int, int]] = [(None, 0, 0)]  # For each open collection: its anchor, size and depth.
    for event in yaml.parse(source, Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            nest.append((event.anchor, 1, 0))
            anchored[event.anchor] = (0, MOST_DEPTH)  # An alias within its own anchor nests without end.
        elif isinstance(event, yaml.CollectionEndEvent | yaml.NodeEvent):
            if isinstance(event, yaml.CollectionEndEvent):
                anchor, size, depth = nest.pop()
                anchored[anchor] = size, depth
            else:
                size, depth = anchored.get(event.anchor, (1, 0)) if isinstance(event, yaml.AliasEvent) else (1, 0)
            parent_anchor, parent_size, parent_depth = nest[-1]
            nest[-1] = parent_anchor, parent_size + size, max(parent_depth, depth + 1)
        _, size, depth = nest[-1]
        if len(nest) + depth > MOST_DEPTH or size > MOST_VALUES:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise UserError(
                f"line {line}: the file nests deeper than {MOST_DEPTH} levels or holds over {MOST_VALUES:,} values."
            )
