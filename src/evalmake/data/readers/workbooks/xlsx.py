"""The sheets of an .xlsx or .xlsm file (Office Open XML)."""

import datetime
import posixpath
from collections.abc import Iterator
from functools import partial
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from openpyxl.utils.cell import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900, from_ISO8601, to_excel
from openpyxl.utils.escape import unescape

from evalmake.data.readers.tables import formula_error, uncalculated_formula
from evalmake.data.readers.workbooks.number_formats import builtin_format, show_number, show_text
from evalmake.data.readers.workbooks.sheet import NORMAL_FONT, Font, Merges, Sheet, SheetRow, stream_xml, styled_text
from evalmake.errors import UserError

_TRUE = ("1", "true")
_Text = str | list[tuple[str, Font | None]]
"""Plain text, or runs of text. A run with no font of its own has the cell's."""


def xlsx_sheets(archive: ZipFile) -> list[Sheet]:
    return _Workbook(archive).sheets()


class _Workbook:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        path = _part(self._relationships(""), "officeDocument")
        if not path or not path.endswith(".xml"):
            raise UserError("it is not an Excel workbook in a format that can be read. Save it as .xlsx.")
        self._root = fromstring(archive.read(path))
        self._parts = self._relationships(path)
        self._namespace = self._root.tag.removesuffix("workbook")
        self._epoch = CALENDAR_MAC_1904 if self._has("workbookPr", "date1904") else CALENDAR_WINDOWS_1900
        # Libraries that write formulas store no result or 0, and ask for a calculation when the file is opened.
        self._uncalculated_values = ("", "0") if self._has("calcPr", "fullCalcOnLoad") else ("",)
        self._styles = self._read_styles()
        self._strings: list[_Text] = []
        if strings := _part(self._parts, "sharedStrings"):
            self._strings = [self._text(item) for _, item in stream_xml(archive.open(strings), {"si"})]

    def sheets(self) -> list[Sheet]:
        sheets = []
        for sheet in self._root.iterfind("{*}sheets/{*}sheet"):
            kind, path = self._parts[next(value for key, value in sheet.items() if key.endswith("}id"))]
            if kind == "worksheet":
                hidden = sheet.get("state", "visible") != "visible"
                sheets.append(
                    Sheet(sheet.attrib["name"], hidden, partial(self._rows, path), partial(self._merges, path))
                )
        return sheets

    def _has(self, tag: str, option: str) -> bool:
        return any(element.get(option) in _TRUE for element in self._root.iterfind(self._namespace + tag))

    def _relationships(self, path: str) -> dict[str, tuple[str, str]]:
        """The kind and path of each part of the archive that a part refers to, by its id."""
        folder, name = posixpath.split(path)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        if listing not in self._archive.namelist():
            return {}
        found = {}
        for link in fromstring(self._archive.read(listing)):
            target = posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/")
            found[link.attrib["Id"]] = posixpath.basename(link.attrib["Type"]), target
        return found

    def _read_styles(self) -> dict[str, tuple[str, Font]]:
        """The number format and font of each cell style."""
        path = _part(self._parts, "styles")
        if not path:
            return {}
        root = fromstring(self._archive.read(path))
        codes = {form.get("numFmtId"): form.get("formatCode") for form in root.iterfind("{*}numFmts/{*}numFmt")}
        fonts = dict(enumerate(map(_font, root.iterfind("{*}fonts/{*}font"))))
        styles = {}
        for index, style in enumerate(root.iterfind("{*}cellXfs/{*}xf")):
            format_id = style.get("numFmtId", "0")
            code = codes.get(format_id) or builtin_format(int(format_id))
            styles[str(index)] = code, fonts.get(int(style.get("fontId", 0)), NORMAL_FONT)
        return styles

    def _text(self, item: Element) -> _Text:
        text_tag = self._namespace + "t"
        unstyled = str(unescape(item.findtext(text_tag, "")))
        runs = item.findall(self._namespace + "r")
        if not runs:
            return unstyled
        pieces: list[tuple[str, Font | None]] = [(unstyled, None)]
        for run in runs:
            properties = run.find(self._namespace + "rPr")
            pieces.append((unescape(run.findtext(text_tag, "")), None if properties is None else _font(properties)))
        return pieces

    def _rows(self, path: str) -> Iterator[SheetRow]:
        number = 0
        for _, row in stream_xml(self._archive.open(path), {"row"}):
            number = int(row.get("r", number + 1))
            cells: list[str] = []
            column = 0
            for cell in row.findall(self._namespace + "c"):
                letters = cell.get("r", "").rstrip("0123456789")
                column = column_index_from_string(letters) if letters else column + 1
                if len(cell):
                    cells += [""] * (column - len(cells))
                    cells[column - 1] = self._shown(cell)
            yield SheetRow(number, cells, hidden=row.get("hidden") in _TRUE or float(row.get("ht", 1)) == 0)

    def _shown(self, cell: Element) -> str:
        # The kinds: n number, d date, b Boolean, e error, s shared string, str a formula's text, inlineStr own text.
        kind = cell.get("t", "n")
        value = cell.findtext(self._namespace + "v", "")
        code, font = self._styles.get(cell.get("s", "0"), ("General", NORMAL_FONT))
        is_formula = cell.find(self._namespace + "f") is not None
        if is_formula and kind in ("n", "e") and value in self._uncalculated_values:
            return uncalculated_formula()
        text: _Text = str(unescape(value)) if kind == "str" else ""
        if kind == "inlineStr":
            item = cell.find(self._namespace + "is")
            text = "" if item is None else self._text(item)
        elif not value:
            return ""
        elif kind == "s":
            text = self._strings[int(value)]
        elif kind == "e":
            return formula_error(value)
        elif kind == "b":
            return "TRUE" if value in _TRUE else "FALSE"
        elif kind != "str":
            number = self._serial(value) if kind == "d" else _number(value)
            shown = show_number(number, code, self._epoch, is_formula)
            return shown if font == NORMAL_FONT else styled_text([(shown, font)])
        runs = [(text, None)] if isinstance(text, str) else text
        return show_text(styled_text((piece, own or font) for piece, own in runs), code)

    def _serial(self, iso: str) -> float:
        """A date as Excel's serial number of days."""
        moment: datetime.datetime = from_ISO8601(iso)
        return float(to_excel(moment, self._epoch))

    def _merges(self, path: str) -> Merges:
        """Merged cells are listed after the rows, so reading them takes a separate pass."""
        merges: Merges = {}
        for name, element in stream_xml(self._archive.open(path), {"row", "mergeCell"}):
            if name == "mergeCell":
                column, first, _, last = range_boundaries(element.attrib["ref"])
                merges.setdefault(first, {})[column - 1] = last
        return merges


def _part(parts: dict[str, tuple[str, str]], wanted: str) -> str | None:
    return next((path for kind, path in parts.values() if kind == wanted), None)


def _number(value: str) -> float:
    return int(value) if value.lstrip("-").isdigit() else float(value)


def _font(properties: Element) -> Font:
    script = properties.find("{*}vertAlign")
    strike = properties.find("{*}strike")
    return Font(
        script="" if script is None else script.get("val", "").replace("baseline", ""),
        struck_out=strike is not None and strike.get("val", "1") in _TRUE,
    )
