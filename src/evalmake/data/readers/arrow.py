"""Rows from Parquet and Arrow files. pyarrow is imported only when it is needed, because that is slow."""

import re
from collections.abc import Iterable
from typing import Any

from evalmake.data.readers.data_file import DataFile
from evalmake.data.readers.tables import RawRows, TableOptions

_BATCH_ROWS = 256


def parquet_rows(file: DataFile, options: TableOptions) -> RawRows:
    from pyarrow import parquet

    with file.open_seekable() as stream:
        yield from _rows_of_batches(parquet.ParquetFile(stream).iter_batches(batch_size=_BATCH_ROWS))


def arrow_rows(file: DataFile, options: TableOptions) -> RawRows:
    """Reads both of Arrow's formats: the file format (Feather) and the streaming format."""
    from pyarrow import ipc

    with file.open_seekable() as stream:
        is_file_format = stream.read(6) == b"ARROW1"
        stream.seek(0)
        if is_file_format:
            reader = ipc.open_file(stream)
            yield from _rows_of_batches(map(reader.get_batch, range(reader.num_record_batches)))
        else:
            yield from _rows_of_batches(ipc.open_stream(stream))


def _rows_of_batches(batches: Iterable[Any]) -> RawRows:
    import pyarrow

    number = 0
    for batch in batches:
        for index, field in enumerate(batch.schema):
            if field.type == pyarrow.float32():  # Cast directly to float64, 0.1 would print as 0.10000000149011612.
                batch = batch.set_column(index, field.name, batch.column(index).cast("string").cast("float64"))
        object_columns = [field.name for field in batch.schema if re.search("struct<|map<", str(field.type))]
        for start in range(0, len(batch), _BATCH_ROWS):
            for row in batch.slice(start, _BATCH_ROWS).to_pylist():
                number += 1
                yield number, row | {name: _drop_null_fields(row[name]) for name in object_columns}


def _drop_null_fields(value: Any) -> Any:
    """Null fields of a struct are treated as missing keys, or a tool call would gain other tools' arguments."""
    if isinstance(value, dict):
        return {key: _drop_null_fields(item) for key, item in value.items() if item is not None}
    if not isinstance(value, list):
        return value
    if value and isinstance(value[0], tuple):
        # A map arrives as a list of pairs. It has only its own keys, so its nulls are kept.
        return {key: _drop_null_fields(item) for key, item in value}
    return list(map(_drop_null_fields, value))
