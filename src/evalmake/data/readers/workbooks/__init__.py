"""Rows from a workbook, as its author sees them.

python-calamine opens all these formats, but gives bare values: no number formats, superscripts or hidden rows, so
10³ reads as 103 and nothing shows that it is wrong. openpyxl gives those only with the whole workbook in memory. So the
XML of .xlsx and .ods is streamed here, and .xls, which is binary and has at most 65,536 rows, is read with xlrd.
"""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import takewhile
from typing import IO

from evalmake.data.bad_rows import BadRow
from evalmake.data.readers.tables import (
    HEADER_SEARCH_ROWS,
    Cells,
    RawRows,
    Records,
    TableOptions,
    find_header,
    named_width,
    table_rows,
)
from evalmake.data.readers.workbooks.sheet import Sheet
from evalmake.data.values import normalize_column
from evalmake.errors import UserError


def workbook_rows(file: IO[bytes], options: TableOptions) -> RawRows:
    with _open_sheets(file) as sheets:
        heads = {sheet.name: _head(sheet) for sheet in sheets}
        filled_sheets = [sheet for sheet in sheets if any(map(any, heads[sheet.name]))]
        if not filled_sheets:
            return
        sheet = _choose_sheet(filled_sheets, heads, options)
        start = find_header(heads[sheet.name], options).position
        header = options.columns or heads[sheet.name][start]
        width = named_width(header) or 1
        header_number = 0 if options.columns else start + 1
        yield from table_rows(_records(sheet, header_number, width), options)


@contextmanager
def _open_sheets(file: IO[bytes]) -> Iterator[list[Sheet]]:
    """The contents decide the format, since programs often write one under the name of another."""
    signature = file.read(4)
    file.seek(0)
    if signature == b"\xd0\xcf\x11\xe0":
        from evalmake.data.readers.workbooks.xls import xls_sheets

        yield xls_sheets(file)
        return
    if signature != b"PK\x03\x04":
        raise UserError("it is not an Excel workbook. If it is text, end its name in .csv. Or save it as .xlsx.")
    with zipfile.ZipFile(file) as archive:
        if "content.xml" in archive.namelist():
            from evalmake.data.readers.workbooks.ods import ods_sheets

            yield ods_sheets(archive)
        else:
            from evalmake.data.readers.workbooks.xlsx import xlsx_sheets

            yield xlsx_sheets(archive)


def _head(sheet: Sheet) -> list[Cells]:
    """The first rows, empty ones included, all of one width."""
    rows = {row.number: row.cells for row in takewhile(lambda row: row.number <= HEADER_SEARCH_ROWS, sheet.rows())}
    width = max(map(len, rows.values()), default=0)
    return [_resized(rows.get(number, []), width) for number in range(1, max(rows, default=0) + 1)]


def _resized(cells: Cells, width: int) -> Cells:
    return cells[:width] + [""] * (width - len(cells))


def _choose_sheet(sheets: list[Sheet], heads: dict[str, list[Cells]], options: TableOptions) -> Sheet:
    by_name = {sheet.name: sheet for sheet in sheets}
    if options.table:
        return by_name[options.choose_table(list(by_name), "sheets")]
    ranks = {sheet.name: (find_header(heads[sheet.name], options).columns_found, not sheet.hidden) for sheet in sheets}
    best = max(ranks.values())
    chosen = by_name[options.choose_table([name for name in ranks if ranks[name] == best], "sheets")]
    if chosen.hidden:
        raise UserError(f"the sheet '{chosen.name}' has the columns, but is hidden. To read it, name it with `table`.")
    for sheet in sheets:
        if sheet is not chosen and not sheet.hidden and not options.columns:
            _check_no_questions_left_out(sheet.name, heads[sheet.name], chosen.name, heads[chosen.name], options)
    return chosen


def _check_no_questions_left_out(
    name: str, head: list[Cells], chosen: str, chosen_head: list[Cells], options: TableOptions
) -> None:
    """A sheet that has nearly the columns of the chosen one probably holds questions too."""
    wanted = [cell for cell in chosen_head[find_header(chosen_head, options).position] if options.count_wanted([cell])]
    match = find_header(head, options)
    header = [normalize_column(cell[:200]) for cell in head[match.position]]
    missing = [column for column in wanted if normalize_column(column) not in header]
    all_misspelt = all(get_close_matches(normalize_column(column), header, cutoff=0.75) for column in missing)
    # A sheet that explains the columns names them in several rows.
    named_in_one_row = options.count_wanted(cell for cells in head for cell in cells) == match.columns_found
    if missing and (all_misspelt or (len(missing) <= match.columns_found and named_in_one_row)):
        raise UserError(
            f"the sheet '{name}' looks like '{chosen}', but has no column '{missing[0]}', so it would be left out. "
            "Name the sheet to read with `table`."
        )


def _records(sheet: Sheet, header_number: int, width: int) -> Records:
    """Rows above the header are titles, and cells to the right of it are notes."""
    merges = sheet.merges()
    merged_cells: dict[int, tuple[int, str]] = {}  # By column: the last row of a merged cell, and its text.
    for number, cells, hidden in sheet.rows():
        cells = _resized(cells, width)
        if number == header_number:
            yield number, cells
        elif number > header_number and "".join(cells).strip():
            for column, last in merges.get(number, {}).items():
                if column < width:
                    merged_cells[column] = last, cells[column]
            for column, (last, text) in merged_cells.items():
                if number <= last:
                    cells[column] = text
            if hidden:
                yield number, BadRow("it is hidden or filtered out. Show the rows to ask, delete the rest.")
            else:
                yield number, cells
