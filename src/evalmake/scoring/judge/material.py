"""What a judge's templates give for one reply: the rubric, the reference and the retrieved contexts."""

from collections.abc import Iterator
from contextlib import contextmanager

from evalmake.data.fields import value_of
from evalmake.data.templates import render_value, template
from evalmake.data.values import Row, column_name, json_text, nested, text
from evalmake.errors import UserError
from evalmake.models.base import Failed
from evalmake.records import Sample
from evalmake.scoring.base import targets


def reads_metadata(source: str | None, row: Row) -> bool:
    """Whether a template reads the reply's metadata. If the dataset has a column `metadata`, it reads that."""
    return bool(source) and "metadata" in template(source).names and column_name("metadata", row) is None


@contextmanager
def failing_sample() -> Iterator[None]:
    """Columns are checked before the run. So a template can now fail only on this reply's metadata."""
    try:
        yield
    except UserError as error:
        raise Failed(f"the reply's metadata lacks what the judge needs: {error}") from None


def reference(source: str | None, sample: Sample, row: Row, turn: int) -> str:
    value = render_value(source, row) if source else targets(sample)
    if not isinstance(value, list):
        return text(value)
    if source and sample.turns and not reads_metadata(source, sample.row):
        value = value[turn : turn + 1]
    return "\n".join(filter(None, map(text, value)))


def contexts(source: str | None, row: Row, metadata: Row) -> dict[str, str]:
    """The retrieved contexts, as sections of the judge's prompt. By default they are the metadata's `contexts`."""
    value = value_of(source, row) if source else nested(metadata.get("contexts"))
    items = value if isinstance(value, list) else [value]
    passages = [json_text(item) if isinstance(item, dict | list) else text(item).strip() for item in items if item]
    passages = list(filter(None, passages))
    if passages:
        return {f"context-{number}": passage for number, passage in enumerate(passages, 1)}
    if source:
        raise UserError(f"`contexts`: '{source}' is empty.")
    raise UserError("it has no `contexts`. Return them beside the `response`, or name a column with `contexts`.")
