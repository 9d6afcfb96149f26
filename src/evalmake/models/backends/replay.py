"""Replies that were made elsewhere."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from msgspec.structs import replace

from evalmake.config.settings import existing_file
from evalmake.data.rows import numbered_rows
from evalmake.data.tables import Layout
from evalmake.data.values import column, column_name, text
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
    has several."""

    def checked(self, folder: Path, where: str) -> Self:
        return replace(self, replay=str(existing_file(self.replay, folder, f"{where}.replay")))

    def identity(self) -> dict[str, Any]:
        return {"replay": sha256_of(Path(self.replay))}

    def cannot(self) -> dict[str, str]:
        return dict.fromkeys([*LIKELIHOODS, "scorer: tool_calls"], "a replay holds text alone")

    @asynccontextmanager
    async def open(self, seat: Seat) -> AsyncIterator[Model]:
        responses = self._read()

        async def ask(request: Request) -> Reply:
            origin = request.origin
            key = _Key(origin.dataset, str(origin.id), origin.repeat, origin.turn, origin.rotation)
            if key not in responses:
                raise Failed(f"{self.replay} has no row for {key}")
            return Reply(text=responses[key])

        yield ask

    def _read(self) -> dict[_Key, str]:
        responses: dict[_Key, str] = {}
        for number, row in numbered_rows(Path(self.replay), Layout(wanted=frozenset(_COLUMNS))):
            where = f"{self.replay}, row {number}"
            try:
                dataset, name, response = (text(column(name, row)) for name in _COLUMNS)
                numbers = [int(text(row.get(column_name(name, row) or "")) or 0) for name in _NUMBERS]
            except UserError as error:
                raise UserError(f"{where}: {error}") from None
            except ValueError:
                raise UserError(f"{where}: `repeat`, `turn` and `rotation` are whole numbers.") from None
            if isinstance(column("response", row), list | dict):
                raise UserError(
                    f"{where}: `response` must be the reply's text alone. Give each of several its own row."
                )
            if column("response", row) is None:
                continue  # No reply was had, which is not the same as an empty one.
            key = _Key(dataset.strip(), name.strip(), *numbers)
            if responses.setdefault(key, response) != response:
                raise UserError(f"{where}: a second response for id '{key.id}'. Number them in a `repeat` column.")
        return responses


BACKEND = Replay
