from collections.abc import Iterator
from pathlib import Path

from evalmake.data.readers.rows import numbered_rows, read_rows
from evalmake.data.readers.tables import TableOptions
from evalmake.data.values import Row


def questions(path: Path) -> Iterator[Row]:
    """Rows as the hub has them. The makers' own files are one CSV a subject, with no header."""
    if path.suffix != ".csv":
        yield from read_rows(path)
        return
    layout = TableOptions(columns=["question", "A", "B", "C", "D", "answer"], header=False, as_published=True)
    for _, row in numbered_rows(path, layout):
        yield {
            "question": row["question"],
            "subject": path.stem.rpartition("_")[0] or path.stem,
            "choices": [row[letter] for letter in "ABCD"],
            "answer": list("ABCD").index(row["answer"]),
        }
