"""The columns of a row that an application under test reads. They travel in the request, and so are in its key."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.data.values import Row, column, column_name, no_such_column, normalize_column
from evalmake.errors import UserError
from evalmake.models.base import Backend
from evalmake.records import Request


def column_taker(model: Backend, task: Task) -> Callable[[Request, Row], Request] | None:
    """A function that adds to a request what the model takes from a row. None if it takes nothing."""
    names = model.columns()
    if not names:
        return None

    def take_named(request: Request, row: Row) -> Request:
        return replace(request, row={name: column(name, row) for name in names})

    if "row" not in names:
        return take_named
    of_target = _target_columns(task)
    of_labels = _label_columns(task)

    def take_all(request: Request, row: Row) -> Request:
        hidden = {spelling: row[spelling] for name in of_target if (spelling := column_name(name, row))}
        left_out = {*hidden, *(column_name(name, row) for name in of_labels)}
        shown = {name: value for name, value in row.items() if name not in left_out}
        return replace(request, row=shown, target_columns=hidden)

    return take_all


def _target_columns(task: Task) -> list[str]:
    """The columns that the target reads and the prompt does not."""
    from evalmake.data import fields  # Other jobs need no Jinja.

    in_prompt = set(map(normalize_column, fields.request_columns(task)))
    return [name for name in fields.columns_read([task.target], []) if normalize_column(name) not in in_prompt]


def _label_columns(task: Task) -> list[str]:
    """The user's own labels, with which a judge is checked. They are made from the replies, so they decide none."""
    sources: list[str] = []
    for scorer in task.scorer_choices():
        if isinstance(scorer, dict) and scorer.get("name") == "judge" and (labels := scorer.get("labels")):
            sources += [labels] if isinstance(labels, str) else labels.values()
    return [source.strip("{ }") for source in sources]


def check_columns(columns_by_model: Mapping[str, list[str]], row: Row) -> None:
    for model, names in columns_by_model.items():
        for name in names:
            if name != "row" and column_name(name, row) is None:
                raise UserError(f"models.{model} reads the row, but {no_such_column(name, row)}")
