"""Rows from CSV and TSV, whichever delimiter they were saved with."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from evalmake.data.bad_rows import BadRow
from evalmake.data.readers.tables import (
    HEAD,
    Cells,
    RawRows,
    Records,
    TableOptions,
    find_header,
    formula_error,
    table_rows,
)
from evalmake.data.values import MAX_ROW
from evalmake.errors import UserError

_PLAIN_QUOTES = "If this file's quotes are plain text, save it as JSON Lines."
_FORMULA_ERRORS = frozenset(
    [
        *["#NAME?", "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"],
        *["#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#PYTHON!", "#GETTING_DATA"],
        # A spreadsheet writes these in its own language: German, French, Spanish.
        *["#NV", "#BEZUG!", "#WERT!", "#ZAHL!", "#NOM?", "#VALEUR!", "#NOMBRE!"],
        *["#¿NOMBRE?", "#N/D", "#¡REF!", "#¡VALOR!", "#¡DIV/0!", "#¡NUM!"],
        *[f"Err:{code}" for code in range(501, 541)],  # LibreOffice
    ]
)


def delimited_rows(lines: Iterator[str], delimiters: str, layout: TableOptions) -> RawRows:
    """Of the delimiters, the likeliest comes first."""
    csv.field_size_limit(MAX_ROW)
    head = list(islice(lines, HEAD))
    heads = {delimiter: list(_split(head, delimiter)) for delimiter in delimiters}
    fits = {delimiter: find_header(records, layout) for delimiter, records in heads.items()}
    delimiter = max(delimiters, key=lambda delimiter: (fits[delimiter].hits, fits[delimiter].shape))
    start = fits[delimiter].start
    first_rows = heads[delimiter][start:]
    header = layout.columns or (first_rows[0] if first_rows else [])
    width = len(header)
    space_follows_delimiter = not layout.columns and width > 1 and all(name.startswith(" ") for name in header[1:])
    # Where the last column may be empty, a spare empty cell means that a stray delimiter has moved the others along.
    last_may_be_empty = any(len(cells) == width and any(cells) and not cells[-1].strip() for cells in first_rows[1:])

    def checked(cells: Cells) -> Cells | BadRow:
        if len(cells) > width and "".join(cells if last_may_be_empty else cells[width:]).strip():
            return BadRow(
                f"it has {len(cells)} cells under {width} column names. "
                "Put quotes around a cell that holds the delimiter."
            )
        if delimiters[0] == "\t" and _swallows_rows(cells):
            return BadRow(f"a cell in quotes seems to hold whole rows. {_PLAIN_QUOTES}")
        if layout.as_published or _FORMULA_ERRORS.isdisjoint(cells):
            return cells
        return [formula_error(cell, layout.how_to_keep()) if cell in _FORMULA_ERRORS else cell for cell in cells]

    def records() -> Records:
        reader = csv.reader(
            chain(head, lines), delimiter=delimiter, skipinitialspace=space_follows_delimiter, strict=True
        )
        number = 0
        try:
            for number, cells in enumerate(reader, 1):
                if number > start:
                    yield number, checked(cells)
        except csv.Error as error:
            raise UserError(f"row {number + 1}: {_explain(error)}") from None

    return table_rows(records(), layout)


def _explain(error: csv.Error) -> str:
    if "field limit" in str(error):
        return f"a cell is longer than the limit of {MAX_ROW >> 20} MB, or its quote is never closed."
    return f'a cell that starts with " must end with one, and each " inside it be doubled. {_PLAIN_QUOTES}'


def _split(lines: list[str], delimiter: str) -> Iterator[Cells]:
    with suppress(csv.Error):
        yield from csv.reader(lines, delimiter=delimiter)


def _swallows_rows(cells: Cells) -> bool:
    """Many TSV files have no quoting, and a quotation may open in one of their rows and close in another."""
    lines = "\t".join(cells).split("\n")
    return min(len(lines), len(cells)) > 1 and all(line.strip("\t").count("\t") == len(cells) - 1 for line in lines)
