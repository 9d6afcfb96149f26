"""Tables as people save them: where the header is, and the rows under it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from evalmake.data.bad_rows import BadRow
from evalmake.data.values import Row, normalize_column
from evalmake.errors import UserError, suggest

Numbered = Iterator[tuple[int, Row]]
RawRows = Iterator[tuple[int, Row | BadRow]]
Cells = list[str]
Records = Iterator[tuple[int, Cells | BadRow]]
"""The rows of a table from its header on, each with its number."""

HEAD = 50
"""The header is looked for among this many rows."""

_USUAL_NAMES = frozenset(
    {"id", "question", "answer", "prompt", "input", "output", "target", "text", "label", "response", "expected"}
)


class BadCell(str):
    """A cell that cannot be read as its author saw it. Its row is refused if its column is in use."""

    cause: str
    """With `{column}` where the column's name goes."""


def bad_cell(text: str, cause: str) -> BadCell:
    cell = BadCell(text or "?")
    cell.cause = cause
    return cell


def formula_error(code: str, advice: str = "") -> BadCell:
    return bad_cell(code, f"the formula under {{column}} gives {code}. Mend it in the spreadsheet.{advice}")


@dataclass(frozen=True)
class TableOptions:
    """What is known of a file before it is read."""

    wanted: frozenset[str] = frozenset()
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

    def hits(self, names: Iterable[object]) -> int:
        """How many of the wanted columns are among these names."""
        return len({normalize_column(str(name)[:200]) for name in names} & set(map(normalize_column, self.wanted)))

    def checks(self, name: str) -> bool:
        return self.checked is None or normalize_column(name) in self._checked_names

    @cached_property
    def _checked_names(self) -> set[str]:
        return set(map(normalize_column, self.checked or ()))

    def how_to_keep(self) -> str:
        """The end of a message about text that looks damaged."""
        return " To keep such text as it is, set `as_published: true`." if self.holds_questions else ""

    def choose(self, tables: list[str], kind: str) -> str:
        if self.table is None and len(tables) > 1:
            raise UserError(f"it holds several {kind}: {', '.join(tables[:20])}. Name one with `table`.")
        if self.table not in (None, *tables):
            raise UserError(f"it has no table '{self.table}'. {suggest(self.table, tables)}")
        return self.table or tables[0]


class Fit(NamedTuple):
    """How well some first records look like the table, and which of them is its header."""

    hits: int
    shape: int
    """Breaks a tie: the width of a header that was found by name, or else the number of rows of one width."""
    start: int


def find_header(records: list[Cells], layout: TableOptions) -> Fit:
    widths = Counter(len(cells) for cells in records if any(cells))
    if layout.columns:
        return Fit(widths[len(layout.columns)], 0, 0)
    hits = [layout.hits(cells) for cells in records]
    if any(hits):
        start = hits.index(max(hits))
        return Fit(hits[start], len(records[start]), start)
    if not widths:
        return Fit(0, 0, 0)
    [(width, count)] = widths.most_common(1)
    is_regular = width > 1 and 2 * count > widths.total()
    # A title has one cell, perhaps padded to the table's width.
    after_title = 1 if width > 1 else 0
    full = (index for index, cells in enumerate(records) if len(cells) >= width and any(cells[after_title:]))
    return Fit(0, count if is_regular else 0, next(full, 0))


def table_rows(records: Records, layout: TableOptions) -> RawRows:
    if layout.columns:
        names = [name.strip() for name in layout.columns]
        _check_names(names, "`columns`")
        records = _without_own_header(records, names, layout)
    else:
        number, header = next(records, (0, []))
        if isinstance(header, BadRow):
            raise UserError(f"row {number}: {header.cause}")
        names = [name.strip() for name in header]
        _check_names(names, f"row {number}")
    while names and not names[-1]:
        names.pop()
    header_words = list(map(_as_name, names))
    known = set(header_words)
    last_number = 0
    last_cells: Cells = []
    for number, cells in records:
        if isinstance(cells, BadRow):
            yield number, cells
            continue
        cells = cells[: len(names)]
        if not "".join(cells).strip():
            continue
        # Files that were joined repeat their header.
        if _as_name(cells[0]) in known:
            words = list(map(_as_name, cells))
            if words == header_words:
                continue
            if sorted(words) == sorted(header_words):
                raise UserError(f"row {number}: it is a header with the columns in another order. Give all one order.")
        row = dict(zip_longest(names, cells, fillvalue=""))
        yield number, _checked(row, layout) if BadCell in map(type, cells) else row
        last_number = number
        last_cells = cells
    if _is_total(last_cells):
        yield last_number, BadRow("it looks like a row of totals. Delete it, or move it up if it is a question.")


def _is_total(cells: Cells) -> bool:
    label, *figures = [cell for cell in cells if cell.strip()] or [""]
    is_labelled = normalize_column(label.rstrip(": ")) in ("total", "totals", "grand_total")
    return is_labelled and bool(figures) and all(_kind(figure) == "number" for figure in figures)


def _check_names(names: list[str], where: str) -> None:
    twice = [name for name, count in Counter(names).items() if name and count > 1]
    if twice:
        raise UserError(f"{where}: two columns are named '{twice[0]:.60}'. Rename one.")


def _checked(row: dict[str, str], layout: TableOptions) -> Row | BadRow:
    for name, cell in row.items():
        if isinstance(cell, BadCell) and name and layout.checks(name):
            return BadRow(cell.cause.replace("{column}", f"'{name}'"))
    return {name: str(cell) for name, cell in row.items()}


def _as_name(cell: str) -> str:
    """After a byte-order mark within a file, a cell keeps its quotes."""
    return cell.strip('\ufeff" ').lower()


def _without_own_header(records: Records, names: list[str], layout: TableOptions) -> Records:
    """With `columns`, the file may have a header all the same. It must not be asked as a question."""
    filled = ((number, cells) for number, cells in records if isinstance(cells, BadRow) or "".join(cells).strip())
    head = list(islice(filled, HEAD))
    if layout.header:
        return chain(head[1:], filled)
    if layout.header is None and head and not isinstance(head[0][1], BadRow):
        first, *others = (cells for _, cells in head if not isinstance(cells, BadRow))
        is_skipped_anyway = list(map(_as_name, first[: len(names)])) == list(map(_as_name, names))
        if not is_skipped_anyway and _looks_like_header(first, others, names):
            raise UserError(
                f"row {head[0][0]}: `columns` is for a file with no header, but this row looks like one: "
                f"{', '.join(first):.100}. Set `header: true` to skip it, or `header: false` to ask it."
            )
    return chain(head, filled)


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


def _kind(cell: str) -> str:
    cell = cell.strip()
    if not re.search(r"[^\W\d_]", cell):
        return "number" if re.search(r"\d", cell) else "sign"
    if len(cell) == 1:
        return "letter"
    return "sentence" if len(cell.split()) > 3 or re.search("[?!.？。]$", cell) else "name"
