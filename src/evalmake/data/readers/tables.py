"""Tables as people save them: where the header is, and the rows under it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import Literal, NamedTuple

from evalmake.data.bad_rows import BadRow
from evalmake.data.values import Row, normalize_column
from evalmake.errors import UserError, suggest

Numbered = Iterator[tuple[int, Row]]
RawRows = Iterator[tuple[int, Row | BadRow]]
Cells = list[str]
Records = Iterator[tuple[int, Cells | BadRow]]
"""The rows of a table from its header on, each with its number."""

HEADER_SEARCH_ROWS = 50
"""The header is looked for among this many rows."""

_LETTER = re.compile(r"[^\W\d_]")
_USUAL_NAMES = frozenset(
    {"id", "question", "answer", "prompt", "input", "output", "target", "text", "label", "response", "expected"}
)


class BadCell(str):
    """A cell that cannot be read as its author saw it. Its row is refused if its column is in use."""

    cause: str
    """The message, with `{column}` in place of the column's name."""


def bad_cell(text: str, cause: str) -> BadCell:
    cell = BadCell(text or "?")
    cell.cause = cause
    return cell


def formula_error(code: str, advice: str = "") -> BadCell:
    return bad_cell(code, f"the formula under {{column}} gives {code}. Fix it in the spreadsheet.{advice}")


def uncalculated_formula() -> BadCell:
    advice = "Recalculate the workbook in a spreadsheet program and save it."
    return bad_cell("=", f"the formula under {{column}} gives no saved result. {advice}")


@dataclass(frozen=True)
class TableOptions:
    """What is known of a file before it is read."""

    wanted: frozenset[str] = frozenset()
    """The columns that the caller will look for. They help to find the header."""
    columns: list[str] | None = None
    table: str | None = None
    header: bool | None = None
    encoding: str | None = None
    checked: frozenset[str] | None = None
    """The columns in which a damaged value, such as `#N/A`, is refused. By default, all."""
    as_published: bool = False
    """Text that looks damaged, such as `#NAME?` or a lost backslash, is kept. MMLU and MMLU-Pro have both."""
    holds_questions: bool = False
    """False for other files, such as a model's replies."""

    def count_wanted(self, names: Iterable[object]) -> int:
        """How many of the wanted columns are among these names."""
        return len({normalize_column(str(name)[:200]) for name in names} & set(map(normalize_column, self.wanted)))

    def may_use(self, name: str) -> bool:
        """True if a template, a scorer or a row function may read the column."""
        return self.checked is None or normalize_column(name) in self._checked_names

    @cached_property
    def _checked_names(self) -> set[str]:
        return set(map(normalize_column, self.checked or ()))

    def how_to_keep(self) -> str:
        """Advice to append to an error about text that looks damaged."""
        return " To keep such text as it is, set `as_published: true`." if self.holds_questions else ""

    def choose_table(self, tables: list[str], kind: str) -> str:
        """The table that the config names, or the only one. `kind` is a plural for messages, such as "sheets"."""
        if self.table is None and len(tables) > 1:
            raise UserError(f"it holds several {kind}: {', '.join(tables[:20])}. Name one with `table`.")
        if self.table not in (None, *tables):
            raise UserError(f"it has no table '{self.table}'. {suggest(self.table, tables)}")
        return self.table or tables[0]


class HeaderMatch(NamedTuple):
    """Which of a file's first records is the header, and how good the evidence is."""

    columns_found: int
    """How many of the wanted columns the header names. With `columns`, how many records have the right width."""
    tie_break: int
    """The width of a header that was found by name, or else the number of rows that have the usual width."""
    position: int
    """The header's index among the records."""


def find_header(records: list[Cells], options: TableOptions) -> HeaderMatch:
    """The record that names most of the wanted columns, or else the first that is as wide as the table."""
    widths = Counter(len(cells) for cells in records if any(cells))
    if options.columns:
        return HeaderMatch(widths[len(options.columns)], 0, 0)
    found = [options.count_wanted(cells) for cells in records]
    if any(found):
        index = found.index(max(found))
        return HeaderMatch(found[index], len(records[index]), index)
    if not widths:
        return HeaderMatch(0, 0, 0)
    [(width, count)] = widths.most_common(1)
    is_regular = width > 1 and 2 * count > widths.total()
    # A title has one cell, perhaps padded to the table's width.
    after_title = 1 if width > 1 else 0
    full_rows = (index for index, cells in enumerate(records) if len(cells) >= width and any(cells[after_title:]))
    return HeaderMatch(0, count if is_regular else 0, next(full_rows, 0))


def named_width(header: Cells) -> int:
    """The width of a header without the empty cells at its end."""
    return max((place for place, name in enumerate(header, 1) if name.strip()), default=0)


def table_rows(records: Records, options: TableOptions) -> RawRows:
    if options.columns:
        names = _column_names(options.columns, "`columns`", options)
        records = _skip_own_header(records, names, options)
    else:
        number, header = next(records, (0, []))
        if isinstance(header, BadRow):
            raise UserError(f"row {number}: {header.cause}")
        names = _column_names(header, f"row {number}", options)
    header_words = list(map(_as_name, names))
    last_number = 0
    last_cells: Cells = []
    for number, cells in records:
        if isinstance(cells, BadRow):
            yield number, cells
            continue
        cells = cells[: len(names)]
        if not "".join(cells).strip():
            continue
        if _as_name(cells[0]) in header_words and _is_repeated_header(number, cells, header_words):
            continue
        row = dict(zip_longest(names, cells, fillvalue=""))
        yield number, _check_bad_cells(row, options) if BadCell in map(type, cells) else row
        last_number = number
        last_cells = cells
    if _is_total(last_cells):
        yield last_number, BadRow("it looks like a row of totals. Delete it, or move it up if it is a question.")


def _column_names(header: Cells, where: str, options: TableOptions) -> list[str]:
    """Two columns may have one name only if nothing reads them."""
    names = [name.strip() for name in header[: named_width(header)]]
    for name, count in Counter(names).items():
        if name and count > 1 and options.may_use(name):
            raise UserError(f"{where}: two columns are named '{name:.60}', and either may be read. Rename one.")
    return names


def _is_repeated_header(number: int, cells: Cells, header_words: list[str]) -> bool:
    """Files that were joined repeat their header."""
    words = list(map(_as_name, cells))
    if words != header_words and sorted(words) == sorted(header_words):
        raise UserError(f"row {number}: it is a header with the columns in another order. Give all one order.")
    return words == header_words


def _is_total(cells: Cells) -> bool:
    label, *figures = [cell for cell in cells if cell.strip()] or [""]
    is_labelled = normalize_column(label.rstrip(": ")) in ("total", "totals", "grand_total")
    return is_labelled and bool(figures) and all(_kind(figure) == "number" for figure in figures)


def _check_bad_cells(row: dict[str, str], options: TableOptions) -> Row | BadRow:
    for name, cell in row.items():
        if isinstance(cell, BadCell) and name and options.may_use(name):
            return BadRow(cell.cause.replace("{column}", f"'{name}'"))
    return {name: str(cell) for name, cell in row.items()}


def _as_name(cell: str) -> str:
    """The cell, for comparing with a header. In joined files, a byte-order mark may precede a header's quotes."""
    return cell.strip('\ufeff" ').lower()


def _skip_own_header(records: Records, names: list[str], options: TableOptions) -> Records:
    """With `columns`, the file may still have a header, which must not be asked as a question."""
    filled = ((number, cells) for number, cells in records if isinstance(cells, BadRow) or "".join(cells).strip())
    head = list(islice(filled, HEADER_SEARCH_ROWS))
    if options.header:
        return chain(head[1:], filled)
    if options.header is None and head:
        _check_first_row_is_data(head, names)
    return chain(head, filled)


def _check_first_row_is_data(head: list[tuple[int, Cells | BadRow]], names: list[str]) -> None:
    number, first = head[0]
    if isinstance(first, BadRow):
        return
    if list(map(_as_name, first[: len(names)])) == list(map(_as_name, names)):
        return  # It will be skipped as a repeated header.
    others = [cells for _, cells in head[1:] if not isinstance(cells, BadRow)]
    if _looks_like_header(first, others, names):
        raise UserError(
            f"row {number}: `columns` is for a file with no header, but this row looks like one: "
            f"{', '.join(first):.100}. Set `header: true` to skip it, or `header: false` to ask it."
        )


def _looks_like_header(first: Cells, others: list[Cells], names: list[str]) -> bool:
    """True if a row holds only short names, of which one is a usual name or is unlike all the cells under it."""
    if any(_kind(cell) in ("number", "sentence") for cell in first):
        return False
    usual = _USUAL_NAMES.union(normalize_column(name) for name in names if len(name) > 1)
    for place, cell in enumerate(first):
        below = [cells[place] for cells in others if place < len(cells) and cells[place].strip()]
        if cell in below or _kind(cell) != "name":
            continue
        if normalize_column(cell) in usual or (below and "name" not in map(_kind, below)):
            return True
    return False


def _kind(cell: str) -> Literal["number", "sign", "letter", "name", "sentence"]:
    cell = cell.strip()
    if not _LETTER.search(cell):
        return "number" if re.search(r"\d", cell) else "sign"
    if len(cell) == 1:
        return "letter"
    if len(cell.split()) > 3 or cell[-1] in "?!.？。":
        return "sentence"
    return "name"
