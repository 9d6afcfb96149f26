"""The bad rows of a dataset, gathered so that one message names them all."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from evalmake.errors import UserError

MAX_BAD_ROWS = 30


class BadRow(NamedTuple):
    """What a reader gives in place of a row that it cannot read."""

    cause: str


class BadRows(UserError):
    """An error whose message has one line for each cause in each file."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[tuple[str, int, str]] = []
        self.other: UserError | None = None
        """An error about the whole file, which ended the reading."""

    def add(self, file: str, number: int, cause: str) -> None:
        """Raises once the list is full, so that a mistake in every row of a large file is reported quickly."""
        self.found.append((file, number, cause))
        if len(self.found) >= MAX_BAD_ROWS:
            raise self

    def __str__(self) -> str:
        rows_by_cause: dict[tuple[str, str], list[int]] = {}
        for file, number, cause in sorted(set(self.found))[:MAX_BAD_ROWS]:
            rows_by_cause.setdefault((file, cause), []).append(number)
        lines = []
        for (file, cause), (first, *others) in rows_by_cause.items():
            line = f"{file}, row {first}: {cause}"
            if others:
                line += f" The same in {', '.join(f'row {number}' for number in others)}."
            lines.append(line)
        if len(self.found) >= MAX_BAD_ROWS:
            lines.append(f"The check stopped after {MAX_BAD_ROWS} bad rows, so there may be more.")
        if self.other:
            lines.append(str(self.other))
        return "\n  ".join(lines)


@contextmanager
def gathering() -> Iterator[BadRows]:
    """Raises at the end if any row was added, together with the bad rows that an inner reader raised."""
    bad_rows = BadRows()
    try:
        yield bad_rows
    except BadRows as inner:
        if inner is not bad_rows:
            bad_rows.found += inner.found
            bad_rows.other = inner.other
    except UserError as error:
        if not bad_rows.found:
            raise
        bad_rows.other = error
    if bad_rows.found:
        raise bad_rows
