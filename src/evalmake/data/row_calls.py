"""The worker's side of a user's `row` and `read` functions."""

import sys
import time
from collections.abc import Iterable, Iterator
from enum import Enum
from pathlib import Path
from typing import Any

from evalmake.data.values import Row, cleaned
from evalmake.workers.loading import finished, load

BATCH_ROWS = 128
_BATCH_SECONDS = 0.1
_KNOWN_PACKAGES = {*sys.stdlib_module_names, "evalmake", "pandas"}

_open_readers: dict[Path, Iterator[Row]] = {}


class ObjectCopy:
    """The text and the attributes of an object of the user's own class, which only the worker can import."""

    def __init__(self, original: object) -> None:
        attributes = getattr(original, "__dict__", {})
        vars(self).update({name: _portable(value) for name, value in attributes.items() if not name.startswith("_")})
        self._text = str(original)

    def __repr__(self) -> str:
        return self._text


def change_row(reference: str, row: Row, arguments: dict[str, Any]) -> list[Row]:
    return list(rows_from(reference, row, arguments))


def read_more(reference: str, path: Path) -> list[Row]:
    """The file's next rows, or none at its end."""
    rows = _open_readers.setdefault(path, rows_from(reference, path, {}))
    batch = []
    deadline = time.monotonic() + _BATCH_SECONDS
    for row in rows:
        batch.append(row)
        if len(batch) == BATCH_ROWS or time.monotonic() > deadline:
            break
    if not batch:
        del _open_readers[path]
    return batch


def rows_from(reference: str, source: Path | Row, arguments: dict[str, Any]) -> Iterator[Row]:
    result: Row | Iterable[Any] | None = finished(load(reference)(source, **arguments))
    if result is None:
        return
    for row in [result] if isinstance(result, dict) else result:
        if not isinstance(row, dict):
            raise TypeError(f"a row must be a dict, not {row!r:.60}")
        yield _portable(cleaned(row))


def _portable(value: Any) -> Any:
    """The value in types that the parent process can unpickle without importing the user's file."""
    if isinstance(value, dict):
        return {_portable(key): _portable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_portable, value))
    if type(value).__module__.partition(".")[0] in _KNOWN_PACKAGES:
        return value
    if isinstance(value, Enum) and isinstance(value, str | int):
        return value.value
    for kind in (str, int, float):
        if isinstance(value, kind):
            return kind(value)
    return ObjectCopy(value)
