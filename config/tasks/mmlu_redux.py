from evalmake.data.values import Row


def sound(row: Row) -> Row | None:
    """Leaves out each question in which the annotators found an error."""
    return row if row["error_type"] == "ok" else None
