from evalmake.data.values import Row


def question(row: Row) -> Row:
    """Keeps the columns that are used. A judge's samples carry their rows, and the others hold large images."""
    return {name: row[name] for name in ("id", "question", "image", "answer", "category")}


def text_only(row: Row) -> Row | None:
    return None if row["image"] else question(row)
