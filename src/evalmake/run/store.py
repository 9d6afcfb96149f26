"""Every reply ever paid for, in append-only journals that no rule declares."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct

from evalmake.errors import UserError, describe
from evalmake.files import digest, read_json, write_json
from evalmake.models.base import Model, Seat, Stop
from evalmake.records import Message, Reply, Request
from evalmake.secrets import redacted, redacted_json

FORMAT = 1
_KEY = slice(len('{"key":"'), len('{"key":"') + 32)
_SYNC_SECONDS = 5


class Entry(Struct, frozen=True):
    """A line of a journal. The key comes first, so that an index is built without parsing."""

    key: str
    time: int
    dataset: str
    reply: Reply


_decoder = msgspec.json.Decoder(Entry)


def decode(line: bytes) -> Entry | None:
    try:
        return _decoder.decode(line)
    except (msgspec.DecodeError, UnicodeError):
        return None  # Torn by a kill or a full disk.


def key_of(request: Request) -> str:
    """Names a request within one model's journals."""
    fields = msgspec.to_builtins(request)
    fields.pop("origin", None)
    params = fields.pop("defaults", {}) | fields.pop("params", {})
    fields["params"] = {k: int(v) if isinstance(v, float) and v.is_integer() else v for k, v in params.items()}
    if any(isinstance(message.get("content"), list) for message in request.messages):
        fields["messages"] = list(map(_without_paths, request.messages))
    return digest(fields)


def _without_paths(message: Message) -> Message:
    """An image is known by its hash, wherever it lies."""
    if not isinstance(parts := message.get("content"), list):
        return message
    return message | {"content": [{key: value for key, value in part.items() if key != "path"} for part in parts]}


def open_store(root: Path) -> None:
    """Make the store, or check that this version can read it."""
    path = root / "format.json"
    if not path.exists():
        write_json(path, {"version": FORMAT})
    elif read_json(path, dict) != {"version": FORMAT}:
        raise UserError(f"{path} does not name store format {FORMAT}. If a newer evalmake wrote it, upgrade.")


def model_folder(root: Path, identity: dict[str, Any]) -> Path:
    return root / "models" / digest(identity)


class Journals:
    """One model's replies. Each process appends to a file of its own, which is safe on a network file system."""

    def __init__(self, folder: Path, writer: str = "", shelf: str = "replies") -> None:
        self.folder, self._name, self._shelf = folder, writer, shelf
        self._paths = sorted(folder.glob(f"{shelf}/*.jsonl"))
        self._places: dict[bytes, int] = {}
        """For each key, its journal's number and its offset there, packed into one integer to save memory."""
        self._readers: dict[int, BinaryIO] = {}
        self._writer: BinaryIO | None = None
        self._synced = time.monotonic()
        for number, offset, line in self._lines():
            key = line[_KEY]
            if key not in self._places or not self._read(key):
                self._places[key] = number << 48 | offset

    def _lines(self) -> Iterator[tuple[int, int, bytes]]:
        for number, path in enumerate(self._paths):
            with path.open("rb") as file:
                offset = 0
                for line in file:
                    yield number, offset, line
                    offset += len(line)

    def history(self) -> Iterator[tuple[str, Entry]]:
        """Every reply that was paid for, forgotten and broken ones too, with the name of its journal."""
        for path in (*self._paths, *self.folder.glob("forgotten/*.jsonl"), *self.folder.glob("broken/*.jsonl")):
            with path.open("rb") as file:
                yield from ((path.name, entry) for entry in map(decode, file) if entry)

    def find(self, key: str, request: Request) -> tuple[str, Entry | None]:
        """The key that the request's reply is filed under, and the reply if there is one."""
        entry = self._read(key.encode())
        if entry and not request.params.keys().isdisjoint(entry.reply.dropped):
            # That reply was made without a value that was only our default then, and is the user's choice now.
            return self.find(digest(key, entry.reply.dropped), request)
        return key, entry

    def written_by(self, run: str, key: str) -> bool:
        return run in self._paths[self._places[key.encode()] >> 48].name

    def _read(self, key: bytes) -> Entry | None:
        if (place := self._places.get(key)) is None:
            return None
        number, offset = divmod(place, 1 << 48)
        if number not in self._readers:
            if len(self._readers) >= 64:
                self._readers.popitem()[1].close()
            self._readers[number] = self._paths[number].open("rb")
        self._readers[number].seek(offset)
        return decode(self._readers[number].readline())

    def add(self, key: str, request: Request, reply: Reply) -> None:
        if not self._writer:
            self._paths.append(self.folder / f"{self._shelf}/{time.time_ns()}-{self._name}.jsonl")
            self._paths[-1].parent.mkdir(parents=True, exist_ok=True)
            self._writer = self._paths[-1].open("xb")
        offset = self._writer.tell()
        self._writer.write(redacted_json(Entry(key, int(time.time()), request.origin.dataset, reply)) + b"\n")
        self._writer.flush()
        self._places[key.encode()] = len(self._paths) - 1 << 48 | offset
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            # What is flushed survives a kill; this bounds what a lost node or a power cut takes with it.
            os.fsync(self._writer.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        for file in filter(None, [self._writer, *self._readers.values()]):
            with suppress(OSError):  # A write that failed has been reported already.
                file.close()


class Stored:
    """A model that is asked only what its journals lack, and only once while an equal request is in flight."""

    def __init__(self, model: Model, journals: Journals, seat: Seat) -> None:
        self._model, self._journals, self._activity, self._run = model, journals, seat.activity, seat.run
        self._in_flight: dict[str, asyncio.Event] = {}

    async def __call__(self, request: Request) -> Reply:
        key = key_of(request)
        while landed := self._in_flight.get(key):
            await landed.wait()
        filed, entry = self._journals.find(key, request)
        if entry:
            if not self._journals.written_by(self._run, filed):
                self._activity.reused += 1
                self._activity.reused_days.add(entry.time // 86400)
            return entry.reply
        if self._activity.stopped:
            raise Stop(self._activity.stopped)
        self._in_flight[key] = asyncio.Event()
        try:
            reply = redacted(await self._model(request))
            self._keep(filed, request, reply)
            return reply
        finally:
            self._in_flight.pop(key).set()

    def _keep(self, key: str, request: Request, reply: Reply) -> None:
        try:
            self._journals.add(key, request, reply)
        except OSError as error:
            # At once: this reply's worker is free already, and would pay for another that could not be kept.
            self._activity.stopped = describe(error)
            raise
