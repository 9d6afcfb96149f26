"""Replies that were made elsewhere."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from msgspec.structs import replace

from evalmake.config.settings import existing_file
from evalmake.config.variants import split_dataset
from evalmake.data.bad_rows import gathering
from evalmake.data.readers.rows import numbered_rows
from evalmake.data.readers.tables import Numbered, TableOptions
from evalmake.data.values import Row, column, column_name, json_text, nested, normalize_column, text, to_json_types
from evalmake.errors import UserError
from evalmake.files import sha256_of
from evalmake.models.base import LIKELIHOODS, Backend, Failed, Model, Seat
from evalmake.records import Reply, Request, ToolCall

_COLUMNS = ("dataset", "id", "response")
_NUMBERS = ("repeat", "turn", "rotation")
_CALLS = "tool_calls"
_CALL_ID = "replayed_"
_CALL_KEYS = {"name", "arguments", "id", "type"}
_OWN_COLUMNS = set(map(normalize_column, [*_COLUMNS, *_NUMBERS, _CALLS]))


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
    has several. With `prompts` or `sweep`, also `variant`. `tool_calls` holds the calls that a reply makes. Any
    other column is metadata."""
    encoding: str | None = None
    """The encoding of that file if it is not Unicode, such as `cp1252`."""

    def resolve(self, folder: Path, where: str) -> Self:
        return replace(self, replay=str(existing_file(self.replay, folder, f"{where}.replay")))

    def check_files(self) -> None:
        self._read()

    def identity(self) -> dict[str, Any]:
        return {"replay": sha256_of(Path(self.replay)), "encoding": self.encoding}

    def unsupported_features(self) -> dict[str, str]:
        unsupported = dict.fromkeys(LIKELIHOODS, "a replay holds no log-likelihoods")
        with suppress(UserError):  # `check_files` reports it.
            if not any(column_name(_CALLS, row) for _, row in self._rows()):
                unsupported["scorer: tool_calls"] = f"its file has no `{_CALLS}` column"
        return unsupported

    @asynccontextmanager
    async def open(self, seat: Seat) -> AsyncIterator[Model]:
        responses = self._read()

        def reply_to(request: Request) -> Reply:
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

        async def ask(request: Request) -> Reply:
            has_results = str(request.messages[-1].get("tool_call_id")).startswith(_CALL_ID)
            if has_results and not request.origin.in_episode:
                # With `functions`, the row is asked for again when its calls have run. Its text is then the answer.
                return replace(reply_to(request), tool_calls=[])
            return reply_to(request)

        yield ask

    def _rows(self) -> Numbered:
        checked = frozenset([*_COLUMNS, *_NUMBERS, _CALLS])
        options = TableOptions(wanted=frozenset(_COLUMNS), encoding=self.encoding, checked=checked)
        return numbered_rows(Path(self.replay), options)

    def _read(self) -> dict[_Key, dict[str, Reply]]:
        """Each sample's replies, by variant."""
        responses: dict[_Key, dict[str, Reply]] = defaultdict(dict)
        with gathering() as bad_rows:
            for number, row in self._rows():
                try:
                    _add_response(responses, row)
                except UserError as error:
                    bad_rows.add(self.replay, number, str(error))
        if not responses:
            raise UserError(f"{self.replay}: there are no rows with a response.")
        return responses


def _add_response(responses: dict[_Key, dict[str, Reply]], row: Row) -> None:
    calls = _tool_calls(row)
    if calls and not column_name("response", row):
        row = row | {"response": ""}
    dataset, sample_id, response = (column(name, row) for name in _COLUMNS)
    if isinstance(response, list | dict):
        raise UserError("`response` must be the reply's text alone. Give each of several its own row.")
    if response is None and not calls:
        return  # A missing reply is not the same as an empty one.
    key = _Key(text(dataset).strip(), text(sample_id).strip(), *(_whole_number(name, row) for name in _NUMBERS))
    reply = Reply(text=text(response), tool_calls=calls, metadata=_metadata(row))
    variant = text(_optional("variant", row)).strip()
    first = responses[key].setdefault(variant, reply)
    if (first.text, first.tool_calls) != (reply.text, reply.tool_calls):
        raise UserError(f"a second response for id '{key.id}'. Number them in a `repeat` column.")


def _optional(name: str, row: Row) -> Any:
    spelling = column_name(name, row)
    return row[spelling] if spelling else None


def _tool_calls(row: Row) -> list[ToolCall]:
    value = nested(_optional(_CALLS, row))
    if not text(value).strip():
        return []
    calls = []
    for number, call in enumerate(value if isinstance(value, list) else [value]):
        function = call.get("function", call) if isinstance(call, dict) else None  # OpenAI's format has this key.
        if not isinstance(function, dict) or "name" not in function or function.keys() - _CALL_KEYS:
            raise UserError(f'`{_CALLS}` must be like [{{"name": ..., "arguments": {{...}}}}], but holds {call!r:.80}.')
        arguments = function.get("arguments") or {}
        written = arguments if isinstance(arguments, str) else json_text(arguments)
        calls.append(ToolCall(id=f"{_CALL_ID}{number}", name=text(function["name"]), arguments=written))
    return calls


def _metadata(row: Row) -> dict[str, Any]:
    """The other columns. In a table, a list or an object is written as JSON."""
    others = {name: value for name, value in row.items() if normalize_column(name) not in _OWN_COLUMNS}
    return {text(name): to_json_types(nested(value)) for name, value in others.items()}


def _whole_number(name: str, row: Row) -> int:
    """pandas saves 1 as 1.0 in a column that has empty cells."""
    written = text(_optional(name, row)).strip()
    if not re.fullmatch(r"([0-9]+(\.0+)?)?", written):
        raise UserError(f"`repeat`, `turn` and `rotation` are whole numbers, but `{name}` is {written!r:.40}.")
    return int(written.partition(".")[0] or 0)


BACKEND = Replay
