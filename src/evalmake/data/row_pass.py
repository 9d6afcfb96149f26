"""One pass over a task's rows. Rows are streamed, so each step that needs the whole dataset makes its own pass."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from evalmake.config.task import Task
from evalmake.data import fields, sources
from evalmake.data.bad_rows import gathering
from evalmake.data.functions import RowFunctions
from evalmake.data.sources import File
from evalmake.data.templates import render
from evalmake.data.values import Row
from evalmake.errors import UserError

T = TypeVar("T")


def map_rows(
    task: Task, files: list[File], function: Callable[[File, Row], T], uses_all_columns: bool = False
) -> Iterator[T]:
    """Call a function on each row. Its UserErrors are raised together at the end, each with its file and row number."""
    wanted = fields.all_columns(task)
    with RowFunctions(task.function_timeout) as functions, gathering() as bad_rows:
        for file in files:
            has_rows = False
            for number, row in sources.rows_of(task, file, wanted, functions, uses_all_columns):
                if not has_rows:
                    fields.check_braces(task, row)
                    has_rows = True
                try:
                    result = function(file, row)
                except UserError as error:
                    bad_rows.add(file.label, number, str(error))
                except RecursionError:
                    bad_rows.add(file.label, number, "a value is nested too deep.")
                else:
                    yield result
            if not has_rows and not task.row:
                raise UserError(f"{file.label}: there are no rows.")


def subset_of(task: Task, file: File, row: Row) -> str:
    """By default, each file of a glob is a subset."""
    if task.subset is None:
        return file.name
    subset = render(task.subset, row).strip()
    if task.subset and not subset:
        raise UserError("the subset is empty.")
    return subset
