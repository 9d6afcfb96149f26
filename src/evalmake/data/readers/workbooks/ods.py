"""The sheets of an .ods file (OpenDocument). It stores each cell's text as shown, beside its value."""

import re
from collections.abc import Iterator
from functools import partial
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from evalmake.data.readers.tables import formula_error, uncalculated_formula
from evalmake.data.readers.workbooks.number_formats import show_number
from evalmake.data.readers.workbooks.sheet import (
    NORMAL_FONT,
    Font,
    Merges,
    Sheet,
    SheetRow,
    local_name,
    stream_xml,
    styled_text,
)
from evalmake.errors import UserError

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "table", "text")
)
_LIBREOFFICE_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_SHOWN_NUMBER = re.compile(
    r"""
    [-−]? (?P<digits> \d+ (?:[.,\s'’]\d+)* ) \s? (?P<percent>%?)    # -1,234.5 or 12,5 %
    | \( (?P<negative_digits> \d[\d.,]* ) \)                        # (1,234), as accountants write it
    """,
    re.VERBOSE,
)
_MAX_COLUMNS = 16384
_MAX_ROWS = 1 << 20
_MAX_SPACES = 32767


def ods_sheets(archive: ZipFile) -> list[Sheet]:
    if b"encryption-data" in archive.read("META-INF/manifest.xml"):
        raise UserError("it has a password. Save it with no password.")
    return _Workbook(archive).sheets


class _Workbook:
    def __init__(self, archive: ZipFile) -> None:
        """One pass finds the styles, the sheets and their merged cells."""
        self._archive = archive
        self._fonts: dict[str | None, Font] = {}
        self.sheets: list[Sheet] = []
        hidden_styles = set()
        merges: Merges = {}
        number = 1
        for name, element in stream_xml(archive.open("content.xml"), {"style", "table-row"}, ["table"]):
            if name == "style":
                self._fonts[element.get(_STYLE + "name")] = _font(element)
                if element.find(f"{_STYLE}table-properties[@{_TABLE}display='false']") is not None:
                    hidden_styles.add(element.get(_STYLE + "name"))
            elif name == "table":
                merges = {}
                number = 1
                hidden = element.get(_TABLE + "style-name") in hidden_styles
                rows = partial(self._rows, len(self.sheets))
                self.sheets.append(Sheet(element.get(_TABLE + "name", ""), hidden, rows, merges.copy))
            else:
                for columns, cell in _cells(element):
                    if (height := _count(cell, "rows-spanned")) > 1:
                        merges.setdefault(number, {})[columns.start] = number + height - 1
                number += _count(element, "rows-repeated")

    def _rows(self, sheet_index: int) -> Iterator[SheetRow]:
        current = -1
        number = 1
        column_styles: list[str | None] = []
        for name, element in stream_xml(self._archive.open("content.xml"), {"table-row", "table-column"}, ["table"]):
            if name == "table":
                current += 1
                if current > sheet_index:
                    return
            elif current < sheet_index:
                continue
            elif name == "table-column":
                repeats = min(_count(element, "columns-repeated"), _MAX_COLUMNS - len(column_styles))
                column_styles += [element.get(_TABLE + "default-cell-style-name")] * repeats
            else:
                # Equal rows are stored once, with a count. The empty ones at the end may be a million.
                numbers = range(number, number + _count(element, "rows-repeated"))
                number = numbers.stop
                cells = self._row_cells(element, column_styles)
                if cells and number > _MAX_ROWS + 1:
                    raise UserError(f"a sheet has more than the limit of {_MAX_ROWS:,} rows.")
                hidden = element.get(_TABLE + "visibility", "visible") != "visible"
                if cells:
                    yield from (SheetRow(each, cells, hidden) for each in numbers)

    def _row_cells(self, row: Element, column_styles: list[str | None]) -> list[str]:
        cells: list[str] = []
        for columns, cell in _cells(row):
            if local_name(cell) == "covered-table-cell" or not (len(cell) or cell.get(_TABLE + "formula")):
                continue
            column_style = column_styles[columns.start] if columns.start < len(column_styles) else None
            font = self._fonts.get(cell.get(_TABLE + "style-name", column_style), NORMAL_FONT)
            cells += [""] * (columns.start - len(cells))
            cells += [self._shown(cell, font)] * len(columns)
        return cells

    def _shown(self, cell: Element, font: Font) -> str:
        runs: list[tuple[str, Font]] = []
        for paragraph in cell.findall(_TEXT + "p"):
            runs += [("\n", NORMAL_FONT), *self._runs(paragraph, font)]
        text = styled_text(runs[1:])
        kind = cell.get(_OFFICE + "value-type")
        if cell.get(_LIBREOFFICE_TYPE) == "error":
            return formula_error(text)
        if not runs and not kind and cell.get(_TABLE + "formula"):
            return uncalculated_formula()
        if font != NORMAL_FONT:
            return text
        if kind == "date":
            return _date(cell.attrib[_OFFICE + "date-value"], text)
        if kind in ("float", "percentage"):
            return _number(float(cell.attrib[_OFFICE + "value"]), text, bool(cell.get(_TABLE + "formula")))
        return text

    def _runs(self, element: Element, font: Font) -> Iterator[tuple[str, Font]]:
        yield element.text or "", font
        for child in element:
            name = local_name(child)
            if name == "s":
                yield " " * min(int(child.get(_TEXT + "c", 1)), _MAX_SPACES), font
            elif name in ("tab", "line-break"):
                yield "\t" if name == "tab" else "\n", font
            else:
                own = self._fonts.get(child.get(_TEXT + "style-name"), NORMAL_FONT)
                yield from self._runs(child, Font(own.script or font.script, own.struck_out or font.struck_out))
            yield child.tail or "", font


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _cells(row: Element) -> Iterator[tuple[range, Element]]:
    """Each cell with the columns that it fills, since equal neighbours are stored once."""
    start = 0
    for cell in row:
        stop = min(start + _count(cell, "columns-repeated"), _MAX_COLUMNS)
        yield range(start, stop), cell
        start = stop


def _font(style: Element) -> Font:
    properties = style.find(_STYLE + "text-properties")
    if properties is None:
        return NORMAL_FONT
    # The position is `super`, `sub`, or a percentage above the line.
    position = properties.get(_STYLE + "text-position", "0%").split()[0]
    script = "subscript" if position.startswith(("sub", "-")) else "superscript"
    struck_out = any(
        properties.get(f"{_STYLE}text-line-through-{part}", "none") != "none" for part in ("style", "type")
    )
    return Font("" if position == "0%" else script, struck_out)


def _date(iso: str, shown: str) -> str:
    """A date that shows its day, month and year is written in ISO form, as in the other formats."""
    time = re.search(r"\d+:\d\d.*", shown)
    date_part = shown[: time.start()] if time else shown
    if len(re.findall(r"\d+|[^\W\d]{3,}", date_part)) < 3:
        return shown
    return f"{iso[:10]} {time[0]}" if time else iso[:10]


def _number(value: float, shown: str, is_formula: bool) -> str:
    """A plain number is written as in the other formats, whichever signs its locale shows between the digits."""
    number = _SHOWN_NUMBER.fullmatch(shown.strip())
    if not number:
        return re.sub(r"^- +", "-", " ".join(shown.split()))  # Spaces that only align a column, as in fractions.
    groups = re.findall(r"\d+", number["digits"] or number["negative_digits"])
    digits = "".join(groups)
    percent = number["percent"] or ""
    size = abs(value) * 100 if percent else abs(value)
    # The value tells whether the last group is decimals, as in 1,234 for 1.234.
    for decimals in (0, len(groups[-1])):
        if abs(int(digits) - size * 10**decimals) <= 0.5000001:
            code = "0" * (len(digits) - decimals) + "." + "0" * decimals
            return show_number(value, code.rstrip(".") + percent, is_formula=is_formula)
    return shown
