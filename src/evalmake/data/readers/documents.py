"""Rows from JSON Lines, and from whole JSON and YAML documents."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

import yaml

from evalmake.config.backslashes import JSON_COMMAND, REPLY_COMMAND, lost_backslash
from evalmake.config.yaml_file import MOST_BYTES, TAG, Loader, load_yaml
from evalmake.data.bad_rows import BadRow
from evalmake.data.readers.tables import RawRows, TableOptions
from evalmake.data.values import JSON, Row, VerbatimFloat, cleaned
from evalmake.errors import UserError

MAX_JSON = 256 << 20
"""Characters in a .json file, which is read whole."""

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SPACE = re.compile(r"[\s\ufeff]*")


def json_lines_rows(lines: Iterator[str], layout: TableOptions) -> RawRows:
    for number, line in enumerate(lines, 1):
        line = line.removeprefix("\ufeff").strip()  # Files that were joined each bring a byte-order mark.
        if not line:
            continue
        if line in ("[", "{", "[{"):
            raise UserError(
                f"row {number}: it is not a whole JSON object. If the file is one JSON document, name it .json."
            )
        yield number, _json_line(line, layout)


def _json_line(line: str, layout: TableOptions) -> Row | BadRow:
    try:
        row, end = JSON.raw_decode(line)
    except json.JSONDecodeError as error:
        return BadRow(_not_json(error))
    if end < len(line) or not isinstance(row, dict):
        return BadRow(f"expected one JSON object and nothing else, got {line!r:.60}.")
    if "\\" not in line:
        return row
    if _lost_backslash(line, layout) and (bad_row := _with_lost_backslash(row, layout)):
        return bad_row
    return cleaned(row) if _ESCAPED_SURROGATE.search(line) else row


def _not_json(error: json.JSONDecodeError) -> str:
    near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
    message = f"it is not JSON at character {error.colno}, near {near!r} ({error.msg})."
    if "escape" in error.msg:
        message += " Write each backslash as \\\\."
    return message


def _lost_backslash(source: str, layout: TableOptions) -> str | None:
    if layout.as_published:
        return None
    return lost_backslash(source, JSON_COMMAND if layout.holds_questions else REPLY_COMMAND)


def _with_lost_backslash(row: Row, layout: TableOptions) -> BadRow | None:
    for name, value in row.items():
        if layout.checks(name) and (command := _lost_backslash(json.dumps(value, ensure_ascii=False), layout)):
            return BadRow(
                f"under '{name}', the backslash in {command} makes a control character. Write \\{command}."
                + layout.how_to_keep()
            )
    return None


def json_rows(stream: IO[str], layout: TableOptions) -> RawRows:
    source = _read_whole(stream, MAX_JSON)
    values, position = [], 0
    try:
        # JSON Lines is often named .json.
        while (space := _SPACE.match(source, position)) and space.end() < len(source):
            value, position = JSON.raw_decode(source, space.end())
            values.append(value)
    except json.JSONDecodeError as error:
        raise UserError(f"line {error.lineno}: {_not_json(error)}") from None
    has_surrogates = _ESCAPED_SURROGATE.search(source)
    has_lost_backslash = _lost_backslash(source, layout)
    for number, row in enumerate(_table_in(values[0], layout) if len(values) == 1 else values, 1):
        if not isinstance(row, dict):
            yield number, BadRow(f"expected a JSON object, got {row!r:.60}.")
        elif has_lost_backslash and (bad_row := _with_lost_backslash(row, layout)):
            yield number, bad_row
        else:
            yield number, cleaned(row) if has_surrogates else row


class _RowLoader(Loader):
    """Numbers keep their spelling, as they do in JSON and in a table."""


def _integer(loader: Loader, node: yaml.ScalarNode) -> int | str:
    """`+49` and `1_000` stay text."""
    return int(node.value) if re.fullmatch(r"0|-?[1-9][0-9]*", node.value) else str(node.value)


_RowLoader.add_constructor(TAG + "int", _integer)
_RowLoader.add_constructor(TAG + "float", lambda loader, node: VerbatimFloat(node.value))


def yaml_rows(stream: IO[str], layout: TableOptions) -> RawRows:
    document = load_yaml(_read_whole(stream, MOST_BYTES), _RowLoader, is_config=False)
    if document is None:
        return
    for number, row in enumerate(_table_in(document, layout), 1):
        if isinstance(row, dict):
            yield number, {str(name): value for name, value in row.items()}
        else:
            yield number, BadRow(f"expected keys and values, got {row!r:.60}.")


def _read_whole(stream: IO[str], limit: int) -> str:
    source = stream.read(limit + 1)
    if len(source) > limit:
        raise UserError(f"it is longer than the limit of {limit >> 20} MB. Save it as JSON Lines, which has none.")
    return source.removeprefix("\ufeff")


def _table_in(document: Any, layout: TableOptions) -> list[Any]:
    """The rows in a document: the document itself, or one of its lists of objects."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    tables = {
        str(key): rows
        for key, rows in document.items()
        if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    }
    # An object whose own values are the wanted columns is a single row.
    own_hits = layout.hits(key for key, value in document.items() if not isinstance(value, dict | list))
    table_hits = max((layout.hits(rows[0]) for rows in tables.values()), default=0)
    if layout.table is None and own_hits > table_hits:
        return [document]
    if not tables:
        raise UserError("expected a list of objects, one for each row (in pandas, orient='records').")
    return tables[layout.choose(list(tables), "lists of rows")]
