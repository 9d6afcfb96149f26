"""Rows through a dataset's `read` and `row` functions."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

from evalmake import usercode
from evalmake.config.builtin import TASKS
from evalmake.data.readers.tables import Numbered
from evalmake.data.row_calls import BATCH_ROWS, change_row, read_more, rows_from
from evalmake.data.values import Row
from evalmake.errors import UserError, describe
from evalmake.workers.audit import files_read
from evalmake.workers.client import Worker


def is_built_in(reference: str) -> bool:
    """A built-in task's functions are our own code. They read only pinned files, and need no worker."""
    return Path(usercode.file_of(reference)).parent == TASKS.resolve()


class RowFunctions(ExitStack):
    """The workers for one pass over a dataset.

    Each pass has new ones, so that a function that keeps state gives the same rows each time.
    """

    def __init__(self, timeout: float) -> None:
        super().__init__()
        self._timeout = timeout
        self._workers: dict[str, Worker] = {}

    def read(self, reference: str, path: Path, where: str) -> Iterator[Row]:
        label = _label(reference, where)
        if is_built_in(reference):
            yield from _call_here(reference, path, {}, label)
            return
        while rows := self._worker(reference).call(label, read_more, reference, path.absolute()):
            yield from rows

    def change(self, reference: str, rows: Numbered, where: str, arguments: dict[str, Any]) -> Numbered:
        if is_built_in(reference):
            for number, row in rows:
                label = _label(reference, f"{where}, row {number}")
                yield from ((number, changed) for changed in _call_here(reference, row, arguments, label))
            return
        while batch := list(islice(rows, BATCH_ROWS)):
            labels = [_label(reference, f"{where}, row {number}") for number, _ in batch]
            made = self._worker(reference).map(labels, change_row, [(reference, row, arguments) for _, row in batch])
            for (number, _), changed in zip(batch, made, strict=True):
                yield from ((number, row) for row in changed)

    def files_read(self) -> dict[str, str]:
        """A hash of each file that the functions have read or imported so far."""
        hashes: dict[str, str] = {}
        for file, worker in self._workers.items():
            hashes |= usercode.hash_files(worker.call(file, files_read))
        return hashes

    def _worker(self, reference: str) -> Worker:
        file = usercode.file_of(reference)
        if file not in self._workers:
            self._workers[file] = self.enter_context(Worker(file, self._timeout, "the dataset's `function_timeout`"))
        return self._workers[file]


def _label(reference: str, where: str) -> str:
    return f"{where}: {usercode.name_of(reference)}() failed"


def _call_here(reference: str, source: Path | Row, arguments: dict[str, Any], label: str) -> Iterator[Row]:
    try:
        yield from rows_from(reference, source, arguments)
    except Exception as error:
        raise UserError(f"{label}: {describe(error)}") from None
