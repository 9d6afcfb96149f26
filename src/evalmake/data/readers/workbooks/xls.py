"""The sheets of an .xls file (Excel 97-2003)."""

import io
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import IO, Any

import xlrd
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from evalmake.data.readers.tables import formula_error
from evalmake.data.readers.workbooks.number_formats import builtin_format, show_number, show_text
from evalmake.data.readers.workbooks.sheet import NORMAL_FONT, Font, Merges, Sheet, SheetRow, styled_text
from evalmake.errors import UserError

_FIRST_CUSTOM_FORMAT = 50


def xls_sheets(file: IO[bytes]) -> list[Sheet]:
    try:
        book = xlrd.open_workbook(
            file_contents=file.read(), formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
    except xlrd.XLRDError as error:
        # An .xlsx with a password is kept in the same kind of container as an .xls.
        raise UserError(f"it has a password, or is not a workbook ({error}). Save it with no password.") from None
    return [
        Sheet(sheet.name, sheet.visibility != 0, partial(_rows, book, sheet), partial(_merges, sheet))
        for sheet in book.sheets()
    ]


def _rows(book: Any, sheet: Any) -> Iterator[SheetRow]:
    for row in range(sheet.nrows):
        cells = [_shown(book, sheet, row, column) for column in range(sheet.row_len(row))]
        hidden = row in sheet.rowinfo_map and bool(sheet.rowinfo_map[row].hidden)
        yield SheetRow(row + 1, cells, hidden)


def _shown(book: Any, sheet: Any, row: int, column: int) -> str:
    cell = sheet.cell(row, column)
    if cell.ctype in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
        return ""
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return formula_error(xlrd.error_text_from_code.get(cell.value, "an error"))
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return "TRUE" if cell.value else "FALSE"
    style = book.xf_list[cell.xf_index]
    code = builtin_format(style.format_key)
    if style.format_key >= _FIRST_CUSTOM_FORMAT and style.format_key in book.format_map:
        code = book.format_map[style.format_key].format_str or code
    if cell.ctype != xlrd.XL_CELL_TEXT:
        epoch = CALENDAR_MAC_1904 if book.datemode else CALENDAR_WINDOWS_1900
        # xlrd does not tell a formula's result from a typed number, so each is rounded as shown.
        shown = show_number(cell.value, code, epoch, is_formula=True)
        font = _font(book, style.font_index)
        return shown if font == NORMAL_FONT else styled_text([(shown, font)])
    # Each font comes with the place where it starts, counted in UTF-16 code units.
    units = cell.value.encode("utf-16-le")
    starts = [(0, style.font_index), *sheet.rich_text_runlist_map.get((row, column), []), (len(units), 0)]
    runs = [
        (units[2 * start : 2 * end].decode("utf-16-le"), _font(book, font_index))
        for (start, font_index), (end, _) in pairwise(starts)
    ]
    return show_text(styled_text(runs), code)


def _font(book: Any, index: int) -> Font:
    font = book.font_list[index]
    return Font({1: "superscript", 2: "subscript"}.get(font.escapement, ""), bool(font.struck_out))


def _merges(sheet: Any) -> Merges:
    merges: Merges = {}
    for first, last, column, _ in sheet.merged_cells:
        merges.setdefault(first + 1, {})[column] = last
    return merges
