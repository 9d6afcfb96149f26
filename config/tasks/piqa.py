from collections.abc import Iterator
from pathlib import Path

from evalmake.data.readers.rows import read_rows
from evalmake.data.values import Row


def labelled(path: Path) -> Iterator[Row]:
    """The makers keep the labels in a file of their own."""
    labels = path.with_name(f"{path.stem}-labels.lst").read_text(encoding="utf-8").split()
    return (row | {"label": label} for row, label in zip(read_rows(path), labels, strict=True))
