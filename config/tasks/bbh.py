from collections.abc import Iterator
from pathlib import Path

from evalmake.data.readers.rows import read_rows
from evalmake.data.values import Row


def examples(path: Path) -> Iterator[Row]:
    """Each task has a file of worked examples, which begins with a canary line and a rule."""
    prompt = (path.parent.parent / "cot-prompts" / f"{path.stem}.txt").read_text(encoding="utf-8")
    worked = prompt.partition("-----")[2].strip()
    return (row | {"task": path.stem, "worked_examples": worked} for row in read_rows(path))
