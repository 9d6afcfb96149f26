"""Rows from a file, in whichever format its name says."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

from evalmake.data.bad_rows import BadRow, gathering
from evalmake.data.readers.delimited import delimited_rows
from evalmake.data.readers.documents import json_lines_rows, json_rows, yaml_rows
from evalmake.data.readers.tables import Numbered, RawRows, TableOptions
from evalmake.data.values import MAX_ROW, Row
from evalmake.errors import UserError, describe

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_BATCH = 256
_SIGNATURES = {
    b"PK\x03\x04": "a workbook or a zip archive, not text. End its name in .xlsx, .ods or .zip",
    b"\xd0\xcf\x11\xe0": "an Excel workbook, not text. End its name in .xls",
    b"PAR1\x15": "a Parquet file, not text. End its name in .parquet",
    b"\x1f\x8b": "compressed with gzip. Add .gz to its name",
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`",
    b"```": "in a Markdown code block. Remove the lines of ```",
    b"<!DOCTYPE html": "a web page, not the data. Download the raw file",
}
"""How files begin that are often taken for text data, and what to say about them."""


def read_rows(path: Path, wanted: Iterable[str] = ()) -> Iterator[Row]:
    """`wanted` are columns that the caller will look for. They help to find a table's header."""
    return (row for _, row in numbered_rows(path, TableOptions(wanted=frozenset(wanted))))


def numbered_rows(path: Path, layout: TableOptions) -> Numbered:
    """Each row with the number that an editor or a spreadsheet shows beside it. Bad rows are raised at the end."""
    with gathering() as bad_rows:
        for number, row in _raw_rows(path, layout):
            if isinstance(row, BadRow):
                bad_rows.add(str(path), number, row.cause)
            else:
                yield number, row


def _raw_rows(path: Path, layout: TableOptions) -> RawRows:
    try:
        with ExitStack() as stack:
            file, suffix = _open(path, stack)
            if suffix not in _READERS:
                raise UserError(f"'{suffix}' is not a format that can be read. Save it as {', '.join(_READERS)}.")
            yield from _READERS[suffix](file, layout)
    except UserError as error:
        separator = ", " if str(error).startswith(("row ", "line ")) else ": "
        raise UserError(f"{path}{separator}{error}") from None
    except UnicodeError:
        raise UserError(
            f"{path} is not in {layout.encoding or 'UTF-8'}. Save it as UTF-8 (in Excel, 'CSV UTF-8'), or name its "
            "encoding with the key `encoding`, as in `encoding: cp1252` for Excel on Western Windows."
        ) from None
    except RecursionError:
        raise UserError(f"{path}: a value is nested hundreds of levels deep, which is too deep.") from None
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise UserError(f"{path} cannot be read: {describe(error)}") from error


def bare_name(path: PurePath) -> str:
    """A path without its suffixes for format and compression."""
    if path.suffix.lower() in _COMPRESSED:
        path = path.with_suffix("")
    return path.with_suffix("").as_posix()


def _open(path: Path, stack: ExitStack) -> tuple[io.BufferedReader, str]:
    """The file's bytes, unpacked, and the suffix of their format."""
    suffix = path.suffix.lower()
    file: Any = stack.enter_context(path.open("rb"))
    if suffix not in _COMPRESSED:
        return file, suffix
    inner_name = path.stem
    if suffix == ".zip":
        archive = zipfile.ZipFile(file)
        inner_name = _data_file_in(archive)
        file = archive.open(inner_name)
    elif suffix == ".zst":
        import pyarrow

        file = pyarrow.CompressedInputStream(file, "zstd")
    else:
        unpack: Any = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}[suffix]
        file = unpack(file)
    return stack.enter_context(io.BufferedReader(file)), PurePath(inner_name).suffix.lower()


def _data_file_in(archive: zipfile.ZipFile) -> str:
    names = [name for name in map(PurePath, archive.namelist()) if not name.name.startswith(".")]
    readable = [name for name in names if name.suffix.lower() in _READERS]
    # Beside a data file, these are a README or a description.
    found = [name for name in readable if name.suffix.lower() not in (".txt", ".yaml", ".yml")] or readable
    if len(found) != 1:
        raise UserError(f"it holds {len(found)} data files. Unpack it, and name those that you want.")
    return str(found[0])


def _text(file: io.BufferedReader, layout: TableOptions) -> IO[str]:
    start = file.peek(32)
    for signature, advice in _SIGNATURES.items():
        if start.startswith(signature):
            raise UserError(f"it is {advice}.")
    # This gives plain "utf-8" unless the first bytes say otherwise, as a byte-order mark does.
    declared = json.detect_encoding(start)
    return io.TextIOWrapper(file, encoding=layout.encoding if declared == "utf-8" and layout.encoding else declared)


def _lines(file: io.BufferedReader, layout: TableOptions) -> Iterator[str]:
    with _text(file, layout) as stream:
        for number, line in enumerate(iter(partial(stream.readline, MAX_ROW + 1), ""), 1):
            if len(line) > MAX_ROW:
                raise UserError(f"row {number}: it is longer than the limit of {MAX_ROW >> 20} MB.")
            yield line


def _seekable(file: IO[bytes]) -> IO[bytes]:
    """Seeking back in a compressed file unpacks it again from the start."""
    return file if isinstance(getattr(file, "raw", None), io.FileIO) else io.BytesIO(file.read())


def _json_lines(file: io.BufferedReader, layout: TableOptions) -> RawRows:
    return json_lines_rows(_lines(file, layout), layout)


def _json(file: io.BufferedReader, layout: TableOptions) -> RawRows:
    with _text(file, layout) as stream:
        yield from json_rows(stream, layout)


def _yaml(file: io.BufferedReader, layout: TableOptions) -> RawRows:
    with _text(file, layout) as stream:
        yield from yaml_rows(stream, layout)


def _csv(file: io.BufferedReader, layout: TableOptions) -> RawRows:
    return delimited_rows(_lines(file, layout), ",;\t|", layout)


def _tsv(file: io.BufferedReader, layout: TableOptions) -> RawRows:
    return delimited_rows(_lines(file, layout), "\t,;|", layout)


def _workbook(file: IO[bytes], layout: TableOptions) -> RawRows:
    from evalmake.data.readers.workbooks import workbook_rows

    return workbook_rows(_seekable(file), layout)


def _parquet(file: IO[bytes], layout: TableOptions) -> RawRows:
    from pyarrow import parquet

    return _batches(parquet.ParquetFile(_seekable(file)).iter_batches(batch_size=_BATCH))


def _arrow(file: IO[bytes], layout: TableOptions) -> RawRows:
    from pyarrow import ipc

    file = _seekable(file)
    is_stream = file.read(6) != b"ARROW1"
    file.seek(0)
    reader = ipc.open_stream(file) if is_stream else ipc.open_file(file)
    return _batches(reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)))


def _batches(batches: Iterable[Any]) -> RawRows:
    import pyarrow

    number = 0
    for batch in batches:
        for index, field in enumerate(batch.schema):
            if field.type == pyarrow.float32():  # Widened directly, 0.1 would print as 0.10000000149011612.
                batch = batch.set_column(index, field.name, batch.column(index).cast("string").cast("float64"))
        objects = [field.name for field in batch.schema if re.search("struct<|map<", str(field.type))]
        for start in range(0, len(batch), _BATCH):
            for row in batch.slice(start, _BATCH).to_pylist():
                number += 1
                yield number, row | {name: _without_padding(row[name]) for name in objects}


def _without_padding(value: Any) -> Any:
    """Null fields of a struct are treated as missing keys, or a tool call would gain other tools' arguments."""
    if isinstance(value, list) and value and isinstance(value[0], tuple):
        return {key: _without_padding(item) for key, item in value}  # A map comes as pairs, and has only its own keys.
    if isinstance(value, dict):
        return {key: _without_padding(item) for key, item in value.items() if item is not None}
    return list(map(_without_padding, value)) if isinstance(value, list) else value


_READERS: dict[str, Callable[[io.BufferedReader, TableOptions], RawRows]] = {
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json,
    ".yaml": _yaml,
    ".yml": _yaml,
    ".csv": _csv,
    ".tsv": _tsv,
    ".txt": _tsv,
    ".xlsx": _workbook,
    ".xlsm": _workbook,
    ".xls": _workbook,
    ".ods": _workbook,
    ".parquet": _parquet,
    ".arrow": _arrow,
    ".feather": _arrow,
}
