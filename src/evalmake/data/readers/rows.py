"""Rows from a file, in whichever format its name says."""

from collections.abc import Callable, Iterator
from pathlib import Path

from evalmake.data.bad_rows import BadRow, gathering
from evalmake.data.readers.arrow import arrow_rows, parquet_rows
from evalmake.data.readers.data_file import DataFile, find_data_file
from evalmake.data.readers.delimited import csv_rows, tsv_rows
from evalmake.data.readers.documents import json_lines_rows, json_rows, yaml_rows
from evalmake.data.readers.tables import Numbered, RawRows, TableOptions
from evalmake.data.values import Row
from evalmake.errors import UserError, describe


def read_rows(path: Path) -> Iterator[Row]:
    return (row for _, row in numbered_rows(path, TableOptions()))


def numbered_rows(path: Path, options: TableOptions) -> Numbered:
    """Each row with the number that an editor or a spreadsheet shows beside it. Bad rows are raised at the end."""
    with gathering() as bad_rows:
        for number, row in _raw_rows(path, options):
            if isinstance(row, BadRow):
                bad_rows.add(str(path), number, row.cause)
            else:
                yield number, row


def _raw_rows(path: Path, options: TableOptions) -> RawRows:
    try:
        file = find_data_file(path, _READERS, options.encoding)
        if file.suffix not in _READERS:
            raise UserError(f"'{file.suffix}' is not a format that can be read. Save it as {', '.join(_READERS)}.")
        yield from _READERS[file.suffix](file, options)
    except UserError as error:
        separator = ", " if str(error).startswith(("row ", "line ")) else ": "
        raise UserError(f"{path}{separator}{error}") from None
    except UnicodeError:
        raise UserError(
            f"{path} is not in {options.encoding or 'UTF-8'}. Save it as UTF-8 (in Excel, 'CSV UTF-8'), or name its "
            "encoding with the key `encoding`, as in `encoding: cp1252` for Excel on Western Windows."
        ) from None
    except RecursionError:
        raise UserError(f"{path}: a value is nested hundreds of levels deep, which is too deep.") from None
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise UserError(f"{path} cannot be read: {describe(error)}") from error


def _workbook_rows(file: DataFile, options: TableOptions) -> RawRows:
    from evalmake.data.readers.workbooks import workbook_rows

    with file.open_seekable() as stream:
        yield from workbook_rows(stream, options)


_READERS: dict[str, Callable[[DataFile, TableOptions], RawRows]] = {
    ".jsonl": json_lines_rows,
    ".ndjson": json_lines_rows,
    ".json": json_rows,
    ".yaml": yaml_rows,
    ".yml": yaml_rows,
    ".csv": csv_rows,
    ".tsv": tsv_rows,
    ".txt": tsv_rows,
    ".xlsx": _workbook_rows,
    ".xlsm": _workbook_rows,
    ".xls": _workbook_rows,
    ".ods": _workbook_rows,
    ".parquet": parquet_rows,
    ".arrow": arrow_rows,
    ".feather": arrow_rows,
}
