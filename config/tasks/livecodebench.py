import json
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from evalmake.data.values import Row


def problems(path: Path) -> Iterator[Row]:
    """A line holds all of a problem's tests, so it is read with no limit on its length. The tests stay packed."""
    with path.open("rb") as file:
        for line in file:
            problem = json.loads(line)
            method = json.loads(problem["metadata"]).get("func_name")
            yield problem | {"function": f"Solution().{method}" if method else ""}


def in_window(row: Row, start_date: object = date.min, end_date: object = date.max) -> Row | None:
    """Both days are included."""
    day = date.fromisoformat(row["contest_date"][:10])
    return row if date.fromisoformat(str(start_date)) <= day <= date.fromisoformat(str(end_date)) else None
