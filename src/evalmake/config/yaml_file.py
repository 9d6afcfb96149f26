"""Reading YAML, with the scalars of YAML 1.2, limits on size, and checks for common mistakes."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from evalmake.config.yaml_mistakes import check_anchors_and_tags, check_node, explain
from evalmake.errors import UserError

MAX_YAML_BYTES = 8 << 20
MAX_DEPTH = 50
MAX_VALUES = 1_000_000
TAG_PREFIX = "tag:yaml.org,2002:"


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
    Loader.add_implicit_resolver(TAG_PREFIX + _name, re.compile(f"(?:{_pattern})$"), None)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        return parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None


def parse_yaml(content: bytes, path: str) -> dict[str, Any]:
    """A config's keys and values."""
    if len(content) > MAX_YAML_BYTES:
        raise UserError(f"{path} is larger than {MAX_YAML_BYTES >> 20} MB, the limit for a config. Is it a data file?")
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
        events = _within_size_limits(yaml.parse(source, Loader))
        check_anchors_and_tags(events, loader_class.yaml_constructors, is_config)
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


@dataclass(slots=True)
class _Size:
    """The size of a value with its aliases expanded."""

    values: int = 1
    depth: int = 0
    anchor: str | None = None

    def add(self, child: "_Size") -> None:
        self.values += child.values
        self.depth = max(self.depth, child.depth + 1)


def _within_size_limits(events: Iterable[yaml.Event]) -> Iterator[yaml.Event]:
    """Passes a parser's events on. This runs before any value is built, since a few aliases can stand for billions."""
    by_anchor: dict[str | None, _Size] = {}
    open_collections = [_Size(values=0)]
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append(_Size(anchor=event.anchor))
            by_anchor[event.anchor] = _Size(0, MAX_DEPTH)  # An alias inside its own anchor would nest without end.
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = open_collections.pop()
            by_anchor[closed.anchor] = closed
            open_collections[-1].add(closed)
        elif isinstance(event, yaml.AliasEvent):
            open_collections[-1].add(by_anchor.get(event.anchor, _Size()))
        elif isinstance(event, yaml.ScalarEvent):
            open_collections[-1].add(_Size())
        innermost = open_collections[-1]
        if len(open_collections) + innermost.depth > MAX_DEPTH or innermost.values > MAX_VALUES:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise UserError(
                f"line {line}: the file nests deeper than {MAX_DEPTH} levels or holds over {MAX_VALUES:,} values."
            )
        yield event
