"""Replies that were made elsewhere."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from msgspec.structs import replace

from evalmake.config.settings import existing_file
from evalmake.config.variants import split_dataset
from evalmake.data.bad_rows import gathering
from evalmake.data.readers.rows import numbered_rows
from evalmake.data.readers.tables import TableOptions
from evalmake.data.values import Row, column, column_name, nested, normalize_column, text, to_json_types
from evalmake.errors import UserError
from evalmake.files import sha256_of
from evalmake.models.base import LIKELIHOODS, Backend, Failed, Model, Seat
from evalmake.records import Reply, Request

_COLUMNS = ("dataset", "id", "response")
_NUMBERS = ("repeat", "turn", "rotation")


class _Key(NamedTuple):
    dataset: str
    id: str
    repeat: int
    turn: int
    rotation: int

    def __str__(self) -> str:
        words = f"dataset '{self.dataset}', id '{self.id}', repeat {self.repeat}, turn {self.turn}"
        if self.rotation:
            words += f", rotation {self.rotation}. With `choice_order: rotate`, give a reply for each `rotation`"
        return words


class Replay(Backend, frozen=True, kw_only=True):
    """Replies read from a file."""

    stored: ClassVar[bool] = False

    replay: str
    """A file with the columns `dataset`, `id` and `response`, and `repeat`, `turn` or `rotation` (from 0) if a sample
    has several. With `prompts` or `sweep`, also `variant`. Any other column is metadata."""
    encoding: str | None = None
    """The encoding of that file if it is not Unicode, such as `cp1252`."""

    def resolve(self, folder: Path, where: str) -> Self:
        return replace(self, replay=str(existing_file(self.replay, folder, f"{where}.replay")))

    def check_files(self) -> None:
        self._read()

    def identity(self) -> dict[str, Any]:
        return {"replay": sha256_of(Path(self.replay)), "encoding": self.encoding}

    def unsupported_features(self) -> dict[str, str]:
        return dict.fromkeys([*LIKELIHOODS, "scorer: tool_calls"], "a replay holds text alone")

    @asynccontextmanager
    async def open(self, seat: Seat) -> AsyncIterator[Model]:
        responses = self._read()

        async def ask(request: Request) -> Reply:
            origin = request.origin
            dataset, variant = split_dataset(origin.dataset)
            key = _Key(dataset, str(origin.id), origin.repeat, origin.turn, origin.rotation)
            if key not in responses:
                raise Failed(f"{self.replay} has no row for {key}")
            by_variant = responses[key]
            if variant in by_variant:
                return by_variant[variant]
            if len(by_variant) == 1 and not variant:
                return next(iter(by_variant.values()))  # In this config, the column is only metadata.
            raise Failed(f"{self.replay} has no row with '{variant}' in a column `variant` for {key}")

        yield ask

    def _read(self) -> dict[_Key, dict[str, Reply]]:
        """Each sample's replies, by variant."""
        responses: dict[_Key, dict[str, Reply]] = defaultdict(dict)
        options = TableOptions(
            wanted=frozenset(_COLUMNS), encoding=self.encoding, checked=frozenset(_COLUMNS + _NUMBERS)
        )
        with gathering() as bad_rows:
            for number, row in numbered_rows(Path(self.replay), options):
                try:
                    _add_response(responses, row)
                except UserError as error:
                    bad_rows.add(self.replay, number, str(error))
        if not responses:
            raise UserError(f"{self.replay}: there are no rows with a response.")
        return responses


def _add_response(responses: dict[_Key, dict[str, Reply]], row: Row) -> None:
    dataset, sample_id, response = (column(name, row) for name in _COLUMNS)
    if isinstance(response, list | dict):
        raise UserError("`response` must be the reply's text alone. Give each of several its own row.")
    if response is None:
        return  # No reply was had, which is not the same as an empty one.
    key = _Key(text(dataset).strip(), text(sample_id).strip(), *(_whole_number(name, row) for name in _NUMBERS))
    reply = Reply(text=text(response), metadata=_metadata(row))
    variant = text(row.get(column_name("variant", row) or "")).strip()
    if responses[key].setdefault(variant, reply).text != reply.text:
        raise UserError(f"a second response for id '{key.id}'. Number them in a `repeat` column.")


def _metadata(row: Row) -> dict[str, Any]:
    """The other columns. In a table, a list or an object is written as JSON."""
    others = {name: value for name, value in row.items() if normalize_column(name) not in _COLUMNS + _NUMBERS}
    return {text(name): to_json_types(nested(value)) for name, value in others.items()}


def _whole_number(name: str, row: Row) -> int:
    """pandas saves 1 as 1.0 in a column that has empty cells."""
    written = text(row.get(column_name(name, row) or "")).strip()
    if not re.fullmatch(r"([0-9]+(\.0+)?)?", written):
        raise UserError(f"`repeat`, `turn` and `rotation` are whole numbers, but `{name}` is {written!r:.40}.")
    return int(written.partition(".")[0] or 0)


BACKEND = Replay
