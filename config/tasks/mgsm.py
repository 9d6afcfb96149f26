from collections.abc import Iterator
from pathlib import Path

from evalmake.data.readers.rows import numbered_rows
from evalmake.data.readers.tables import TableOptions
from evalmake.data.values import Row


def problems(path: Path) -> Iterator[Row]:
    """The files have no header, and hold the same problems in the same order."""
    for number, row in numbered_rows(path, TableOptions(columns=["question", "answer"], header=False)):
        yield row | {"language": path.stem.removeprefix("mgsm_"), "problem": number}
