"""Hashes of a row's data, by which `evalmake compare` finds the same question under another prompt or id."""

import zlib
from collections.abc import Callable

import msgspec

from evalmake.config.task import Task
from evalmake.data import fields
from evalmake.data.prompts import Question
from evalmake.data.values import Row, column_name, normalize_column, text
from evalmake.records import RowHashes

_encode = msgspec.json.Encoder().encode


def row_hasher(task: Task, scorer_reads_row: bool) -> Callable[[Row, Question], RowHashes]:
    """Values are hashed as text, so that they are the same in a file of another format."""
    normalized = {name: normalize_column(name) for name in fields.request_columns(task)}
    id_columns = set(map(normalize_column, fields.columns_read([task.id or "{{ id }}"], []))) - set(normalized.values())
    # The column `file` names the row's file, which differs between copies of one dataset.
    ignored = None if "file" in normalized.values() else "file"

    def hashes(row: Row, question: Question) -> RowHashes:
        values = {
            str(name): zlib.crc32(text(value).encode(errors="replace"))
            for name, value in row.items()
            if name != ignored
        }
        if scorer_reads_row or "row" in normalized:
            columns = {
                key: value for name, value in values.items() if (key := normalize_column(name)) not in id_columns
            }
        else:
            columns = {
                key: values[str(spelling)] for name, key in normalized.items() if (spelling := column_name(name, row))
            }
        # The right choices are hashed by their text, since their letters change with the order.
        target = sorted(question.choices[index] for index in question.right) if question.choices else question.target
        return RowHashes(zlib.crc32(_encode(values)), zlib.crc32(_encode(target)), columns)

    return hashes
