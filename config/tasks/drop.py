from evalmake.data.values import Row


def with_answers(row: Row) -> Row | None:
    """The writer's answer and those of the validators are all right. A question with no answer at all is left out."""
    first = row["answer"]
    validated = row["validated_answers"]
    given = [(first["number"], first["spans"], first["date"])]
    given += zip(validated["number"], validated["spans"], validated["date"], strict=True)
    answers = list(dict.fromkeys(filter(None, (_as_text(*answer) for answer in given))))
    return row | {"answers": answers} if answers else None


def _as_text(number: str, spans: list[str], date: dict[str, str]) -> str:
    date_words = filter(None, [date["day"], date["month"], date["year"]])
    return (number or "; ".join(spans) or " ".join(date_words)).strip()
