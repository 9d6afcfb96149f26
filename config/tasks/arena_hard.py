from evalmake.data.values import Row

_CATEGORIES = ("hard_prompt", "creative_writing")


def of_category(row: Row, category: str) -> Row | None:
    if category not in _CATEGORIES:
        raise ValueError(f"`category` must be {' or '.join(_CATEGORIES)}, got {category!r}.")
    return row if row["category"] == category else None
