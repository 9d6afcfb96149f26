from collections.abc import Iterator
from pathlib import Path

from evalmake.data.readers.rows import read_rows
from evalmake.data.values import Row


def questions(path: Path) -> Iterator[Row]:
    """SQuAD's layout: articles hold passages, which hold questions."""
    passages = (passage for article in read_rows(path) for passage in article["paragraphs"])
    for number, passage in enumerate(passages):
        for question in passage["qas"]:
            yield question | {"context": passage["context"], "passage_number": number}
