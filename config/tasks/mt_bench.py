from collections.abc import Iterator
from pathlib import Path

from evalmake.data.readers.rows import read_rows
from evalmake.data.values import Row


def questions(path: Path) -> Iterator[Row]:
    """The makers show their judge GPT-4's answers to the 30 questions on reasoning, maths and coding."""
    answers = path.parent / "reference_answer" / "gpt-4.jsonl"
    rows = read_rows(answers if answers.exists() else path.with_name(answers.name))
    references = {row["question_id"]: row["choices"][0]["turns"] for row in rows}
    return (row | {"references": references.get(row["question_id"], [])} for row in read_rows(path))
