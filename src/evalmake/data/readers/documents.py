"""Rows from JSON Lines, and from whole JSON and YAML documents."""

import json
import re
from typing import Any

import yaml

from evalmake.config.backslashes import JSON_COMMAND, REPLY_COMMAND, lost_backslash
from evalmake.config.yaml_file import MAX_YAML_BYTES, TAG_PREFIX, Loader, load_yaml
from evalmake.data.bad_rows import BadRow
from evalmake.data.readers.data_file import DataFile
from evalmake.data.readers.tables import RawRows, TableOptions
from evalmake.data.values import JSON, Row, VerbatimFloat, as_list, cleaned
from evalmake.errors import UserError

MAX_JSON = 256 << 20
"""The most characters in a .json file, which is read whole."""

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_NOT_SPACE = re.compile(r"[^\s\ufeff]")


def json_lines_rows(file: DataFile, options: TableOptions) -> RawRows:
    for number, line in enumerate(file.lines(), 1):
        line = line.removeprefix("\ufeff").strip()  # Files that were joined each bring a byte-order mark.
        if not line:
            continue
        if line in ("[", "{", "[{"):
            raise UserError(
                f"row {number}: it is not a whole JSON object. If the file is one JSON document, name it .json."
            )
        yield number, _json_line(line, options)


def _json_line(line: str, options: TableOptions) -> Row | BadRow:
    try:
        row, end = JSON.raw_decode(line)
    except json.JSONDecodeError as error:
        return BadRow(_explain_json_error(error))
    if end < len(line) or not isinstance(row, dict):
        return BadRow(f"expected one JSON object and nothing else, got {line!r:.60}.")
    if "\\" not in line:
        return row
    if _lost_backslash(line, options) and (bad_row := _check_backslashes(row, options)):
        return bad_row
    return cleaned(row) if _ESCAPED_SURROGATE.search(line) else row


def _explain_json_error(error: json.JSONDecodeError) -> str:
    near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
    message = f"it is not JSON at character {error.colno}, near {near!r} ({error.msg})."
    if "escape" in error.msg:
        message += " Write each backslash as \\\\."
    return message


def _lost_backslash(source: str, options: TableOptions) -> str | None:
    if options.as_published:
        return None
    return lost_backslash(source, JSON_COMMAND if options.holds_questions else REPLY_COMMAND)


def _check_backslashes(row: Row, options: TableOptions) -> BadRow | None:
    for name, value in row.items():
        if options.may_use(name) and (command := _lost_backslash(json.dumps(value, ensure_ascii=False), options)):
            return BadRow(
                f"under '{name}', the backslash in {command} makes a control character. Write \\{command}."
                + options.how_to_keep()
            )
    return None


def _json_values(source: str) -> list[Any]:
    """The top-level values of a .json file. There may be several, because JSON Lines is often named .json."""
    values = []
    start = _NOT_SPACE.search(source)
    while start:
        try:
            value, end = JSON.raw_decode(source, start.start())
        except json.JSONDecodeError as error:
            raise UserError(f"line {error.lineno}: {_explain_json_error(error)}") from None
        values.append(value)
        start = _NOT_SPACE.search(source, end)
    return values


def json_rows(file: DataFile, options: TableOptions) -> RawRows:
    source = file.read_text(MAX_JSON)
    values = _json_values(source)
    rows = _table_in(values[0], options) if len(values) == 1 else values
    has_surrogates = _ESCAPED_SURROGATE.search(source)
    has_lost_backslash = _lost_backslash(source, options)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            yield number, BadRow(f"expected a JSON object, got {row!r:.60}.")
        elif has_lost_backslash and (bad_row := _check_backslashes(row, options)):
            yield number, bad_row
        else:
            yield number, cleaned(row) if has_surrogates else row


class _RowLoader(Loader):
    """Numbers keep their spelling, as they do in JSON and in a table."""


def _integer(loader: Loader, node: yaml.ScalarNode) -> int | str:
    """`+49` and `1_000` stay text."""
    return int(node.value) if re.fullmatch(r"0|-?[1-9][0-9]*", node.value) else str(node.value)


_RowLoader.add_constructor(TAG_PREFIX + "int", _integer)
_RowLoader.add_constructor(TAG_PREFIX + "float", lambda loader, node: VerbatimFloat(node.value))


def yaml_rows(file: DataFile, options: TableOptions) -> RawRows:
    document = load_yaml(file.read_text(MAX_YAML_BYTES), _RowLoader, is_config=False)
    if document is None:
        return
    for number, row in enumerate(_table_in(document, options), 1):
        if isinstance(row, dict):
            yield number, {str(name): value for name, value in row.items()}
        else:
            yield number, BadRow(f"expected keys and values, got {row!r:.60}.")


def _table_in(document: Any, options: TableOptions) -> list[Any]:
    """The rows in a document: the document itself, or one of its lists of objects."""
    if not isinstance(document, dict):
        return as_list(document)
    tables = {
        str(key): rows
        for key, rows in document.items()
        if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    }
    # An object whose own values are the wanted columns is a single row.
    own_matches = options.count_wanted(key for key, value in document.items() if not isinstance(value, dict | list))
    table_matches = max((options.count_wanted(rows[0]) for rows in tables.values()), default=0)
    if options.table is None and own_matches > table_matches:
        return [document]
    if not tables:
        raise UserError("expected a list of objects, one for each row (in pandas, orient='records').")
    return tables[options.choose_table(list(tables), "lists of rows")]
