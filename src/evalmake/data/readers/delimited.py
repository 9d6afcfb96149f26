"""Rows from CSV and TSV, whichever delimiter they were saved with."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from evalmake.data.bad_rows import BadRow
from evalmake.data.readers.data_file import DataFile
from evalmake.data.readers.tables import (
    HEADER_SEARCH_ROWS,
    Cells,
    RawRows,
    Records,
    TableOptions,
    find_header,
    formula_error,
    named_width,
    table_rows,
)
from evalmake.data.values import MAX_ROW
from evalmake.errors import UserError

_PLAIN_QUOTES_ADVICE = "If this file's quotes are plain text, save it as JSON Lines."
_CELL_WITH_ESCAPED_QUOTES = re.compile(r'"[^"]*(""[^"]*)+"')
"""A cell as a program that quotes writes it, such as "a 27"" screen"."""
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


def csv_rows(file: DataFile, options: TableOptions) -> RawRows:
    return table_rows(_Table(file, ",;\t|", options).records(), options)


def tsv_rows(file: DataFile, options: TableOptions) -> RawRows:
    return table_rows(_Table(file, "\t,;|", options).records(), options)


class _Table:
    """A file whose delimiter and header are found from its first rows."""

    def __init__(self, file: DataFile, delimiters: str, options: TableOptions) -> None:
        """The likeliest of the `delimiters` comes first."""
        csv.field_size_limit(MAX_ROW)
        self._file = file
        self._options = options
        self._is_tsv = delimiters[0] == "\t"

        first_lines = list(islice(file.lines(), HEADER_SEARCH_ROWS))
        heads = {delimiter: list(_split(first_lines, delimiter)) for delimiter in delimiters}
        matches = {delimiter: find_header(records, options) for delimiter, records in heads.items()}
        self._delimiter = max(delimiters, key=lambda each: (matches[each].columns_found, matches[each].tie_break))
        self._header_index = matches[self._delimiter].position

        first_rows = heads[self._delimiter][self._header_index :]
        self._header = options.columns or next(iter(first_rows), [])
        self._width = len(self._header)
        self._named_width = self._width if options.columns else named_width(self._header)
        self._last_cell_may_be_empty = any(
            len(cells) == self._width and any(cells) and not cells[-1].strip() for cells in first_rows[1:]
        )

    def records(self) -> Records:
        """The header, and the rows under it."""
        has_plain_quotes = self._delimiter == "\t" and self._quotes_are_plain_text()
        number = 0
        try:
            for number, cells in enumerate(self._reader(has_plain_quotes), 1):
                if number > self._header_index:
                    yield number, self._check(cells)
        except csv.Error as error:
            raise UserError(f"row {number + 1}: {_explain(error)}") from None

    def _reader(self, has_plain_quotes: bool) -> Iterable[Cells]:
        later_names = [] if self._options.columns else self._header[1:]
        return csv.reader(
            self._file.lines(),
            delimiter=self._delimiter,
            quoting=csv.QUOTE_NONE if has_plain_quotes else csv.QUOTE_MINIMAL,
            skipinitialspace=bool(later_names) and all(name.startswith(" ") for name in later_names),
            strict=True,
        )

    def _quotes_are_plain_text(self) -> bool:
        """Spreadsheets quote TSV as they do CSV, but many other programs never quote it.

        A file is of the second kind if it breaks CSV's rules for quotes and no row seems to rely on them.
        """
        with suppress(csv.Error):
            deque(self._reader(has_plain_quotes=False), maxlen=0)  # Reads to the end, and keeps nothing.
            return False
        rows = islice(self._reader(has_plain_quotes=True), self._header_index, None)
        return not any(map(self._relies_on_quoting, rows))

    def _relies_on_quoting(self, cells: Cells) -> bool:
        """True if a line, split at every tab, has escaped quotes or a quoted cell with a tab or a line break."""
        has_unpaired_quote = any(cell.count('"') % 2 for cell in cells)
        if has_unpaired_quote and (len(cells) != self._width or self._width == 1):
            return True
        return any(map(_CELL_WITH_ESCAPED_QUOTES.fullmatch, cells))

    def _check(self, cells: Cells) -> Cells | BadRow:
        if len(cells) > self._named_width and (bad_row := self._check_extra_cells(cells)):
            return bad_row
        if self._is_tsv and _holds_whole_rows(cells):
            return BadRow(f"a cell in quotes seems to hold whole rows. {_PLAIN_QUOTES_ADVICE}")
        if self._options.as_published or _FORMULA_ERRORS.isdisjoint(cells):
            return cells
        advice = self._options.how_to_keep()
        return [formula_error(cell, advice) if cell in _FORMULA_ERRORS else cell for cell in cells]

    def _check_extra_cells(self, cells: Cells) -> BadRow | None:
        """Cells beyond the last column name mean that a stray delimiter, as in 1,200, may have split a value."""
        has_extra_text = bool("".join(cells[self._named_width :]).strip())
        # If the last column may be empty, the cell that a stray delimiter pushes out may be empty too.
        may_be_shifted = len(cells) > self._width and self._last_cell_may_be_empty and bool("".join(cells).strip())
        if not has_extra_text and not may_be_shifted:
            return None
        advice = "Put quotes around a cell that holds the delimiter."
        if len(cells) <= self._width:
            advice += " If the extra cell is a note, give its column a name."
        return BadRow(f"it has {len(cells)} cells under {self._named_width} column names. {advice}")


def _explain(error: csv.Error) -> str:
    if "field limit" in str(error):
        return f"a cell is longer than the limit of {MAX_ROW >> 20} MB, or its quote is never closed."
    return f'a cell that starts with " must end with one, and each " inside it be doubled. {_PLAIN_QUOTES_ADVICE}'


def _split(lines: list[str], delimiter: str) -> Iterator[Cells]:
    with suppress(csv.Error):
        yield from csv.reader(lines, delimiter=delimiter)


def _holds_whole_rows(cells: Cells) -> bool:
    """In a TSV file with no quoting, a quotation may open in one row and close in another, and so join them."""
    lines = "\t".join(cells).split("\n")
    if len(lines) == 1 or len(cells) == 1:
        return False
    return all(line.strip("\t").count("\t") == len(cells) - 1 for line in lines)
