"""The targets in a data frame, as a reply would write them."""

from typing import Any

from evalmake.data.templates import template
from evalmake.data.values import normalize_column
from evalmake.errors import UserError

_MAX_EXACT_INTEGER = 2**53


def with_plain_targets(frame: Any, target: str) -> Any:
    """A copy in which the columns that the `target` template reads have 1 for 1.0, and dates without `00:00:00`.

    pandas turns integers into floats if one is missing, and dates into times. Other columns are left as they are.
    """
    try:
        names = set(map(normalize_column, template(target).names))
    except UserError:
        return frame  # Loading the config reports the mistake, with the dataset's name.
    frame = frame.copy(deep=False)
    for position, name in enumerate(frame.columns):
        if normalize_column(name) in names:
            frame.isetitem(position, _plain(frame.iloc[:, position]))
    return frame


def _plain(column: Any) -> Any:
    known = column.dropna()
    if column.dtype.kind == "f" and (known.abs() <= _MAX_EXACT_INTEGER).all() and (known == known.round()).all():
        return column.astype("Int64")
    if column.dtype.kind == "M" and (known == known.dt.normalize()).all():
        return column.dt.date
    return column
