from evalmake.data.values import Row


def shortened(row: Row, max_characters: int | None) -> Row:
    """The makers fit a text into a model's context by keeping its start and its end."""
    if max_characters is None:
        return row
    if type(max_characters) is not int or max_characters < 2:
        raise ValueError(f"`max_characters` must be a whole number of 2 or more, got {max_characters!r}.")
    context = row["context"]
    if len(context) <= max_characters:
        return row
    half = max_characters // 2
    return row | {"context": context[:half] + context[-half:]}
