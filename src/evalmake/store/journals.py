"""Every reply that was paid for, in append-only journals. No rule declares them, so Snakemake never deletes them."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from evalmake.errors import UserError
from evalmake.files import digest, read_json, write_json
from evalmake.models.money import LENGTH_LIMITS, limit_params
from evalmake.records import Message, Reply, Request
from evalmake.secrets import redacted_json

FORMAT = 1
_KEY_IN_LINE = slice(len('{"key":"'), len('{"key":"') + 32)
_SYNC_SECONDS = 5
_LENGTH_LIMIT = re.compile(rf'"({"|".join(LENGTH_LIMITS)})":(\d+)'.encode())
_RUN_ID = re.compile(r"\d{8}-\d{6}-\w{6}")
_OFFSET_BITS = 48
_MAX_OPEN_READERS = 64
PAID_FOLDERS = ("replies", "forgotten", "broken")
"""The subfolders of a model's folder whose journals hold something that was paid for."""


class JournalEntry(Struct, frozen=True, omit_defaults=True):
    """A line of a journal. The key comes first, so that an index is built without parsing."""

    key: str
    time: int
    dataset: str
    reply: Reply
    limit: dict[str, int] | None = None
    """The request's length limit, by the name of its parameter. None in lines from evalmake 0.1.0."""
    replaces: bool = False
    """True if this line counts in place of an earlier one with its key."""


_decoder = msgspec.json.Decoder(JournalEntry)


def decode(line: bytes) -> JournalEntry | None:
    try:
        return _decoder.decode(line)
    except (msgspec.DecodeError, UnicodeError):
        return None  # A kill or a full disk left the line incomplete.


def key_of(request: Request) -> str:
    """The request's cache key. Setting a parameter to its default value, or writing 1 as 1.0, does not change it."""
    fields = msgspec.to_builtins(request)
    fields.pop("origin", None)
    params = fields.pop("defaults", {}) | fields.pop("params", {})
    fields["params"] = {k: int(v) if isinstance(v, float) and v.is_integer() else v for k, v in params.items()}
    if any(isinstance(message.get("content"), list) for message in request.messages):
        fields["messages"] = list(map(_without_paths, request.messages))
    return digest(fields)


def _without_paths(message: Message) -> Message:
    """An image is identified by its hash, so moving its file does not change the key."""
    if not isinstance(parts := message.get("content"), list):
        return message
    return message | {"content": [{key: value for key, value in part.items() if key != "path"} for part in parts]}


def open_store(root: Path) -> None:
    """Make the store, or check that this version can read it."""
    check_format(root)
    if not (root / "format.json").exists():
        write_json(root / "format.json", {"version": FORMAT})


def check_format(root: Path) -> None:
    path = root / "format.json"
    if path.exists() and read_json(path, dict) != {"version": FORMAT}:
        raise UserError(f"{path} does not name store format {FORMAT}. If a newer evalmake wrote it, upgrade.")


def journal_paths(folder: Path, subfolders: tuple[str, ...] = ("replies",)) -> list[Path]:
    """A model's journals, oldest first within each subfolder."""
    return [path for name in subfolders for path in sorted(folder.glob(f"{name}/*.jsonl"))]


def read_entries(path: Path, offset: int = 0) -> Iterator[JournalEntry]:
    with path.open("rb") as file:
        file.seek(offset)
        yield from filter(None, map(decode, file))


def _run_of(journal: Path) -> str:
    found = _RUN_ID.search(journal.name)
    return found[0] if found else journal.name


class Journals:
    """One model's replies. Each process appends to a file of its own, which is safe on a network file system."""

    def __init__(self, folder: Path, writer: str = "", subfolder: str = "replies") -> None:
        self.folder = folder
        self.limits: set[tuple[str, int]] = set()
        """Each length limit that the indexed replies were asked with: the parameter's name and value."""
        self.was_empty = True
        """Whether the last indexing found no reply."""
        self._writer_name = writer
        self._subfolder = subfolder
        self._paths: list[Path] = []
        self._runs: list[str] = []
        """The run that wrote each journal."""
        self._positions: dict[bytes, int] = {}
        """For each key, its journal's number and its offset there, packed into one integer to save memory."""
        self._readers: dict[int, BinaryIO] = {}
        self._output: BinaryIO | None = None
        self._output_number = 0
        self._synced_at = time.monotonic()
        self.refresh()

    def refresh(self) -> None:
        """Index all journals, with what other processes have added to them."""
        known = set(self._paths)
        for path in journal_paths(self.folder, (self._subfolder,)):
            if path not in known:
                self._add_path(path)
        for number, path in enumerate(self._paths):
            self._index(number, path)
        self.was_empty = not self._positions

    def _add_path(self, path: Path) -> int:
        self._paths.append(path)
        self._runs.append(_run_of(path))
        return len(self._paths) - 1

    def _index(self, number: int, path: Path) -> None:
        limits = set()
        offset = 0
        with path.open("rb") as file:
            for line in file:
                key = line[_KEY_IN_LINE]
                if key not in self._positions or self._supersedes(line, key):
                    self._positions[key] = number << _OFFSET_BITS | offset
                if not line.endswith(b'"limit":{}}\n'):
                    # A line from evalmake 0.1.0 has no `limit`, but has one in its `settings`, after its `usage`.
                    start = max(line.rfind(b'"limit":{'), line.rfind(b'"usage":{'))
                    limits.update(_LENGTH_LIMIT.findall(line, start))
                offset += len(line)
        self.limits.update((name.decode(), int(value)) for name, value in limits)

    def _supersedes(self, line: bytes, key: bytes) -> bool:
        """The first line with a key counts, unless it is incomplete or this later one says that it replaces it."""
        if not self._read(key):
            return True
        later = decode(line)
        return later is not None and later.replaces

    def entries(self) -> Iterator[JournalEntry]:
        for path in self._paths:
            yield from read_entries(path)

    def find(self, key: str, request: Request) -> tuple[str, JournalEntry | None]:
        """The key that the request's reply is filed under, and the reply if there is one."""
        entry = self._read(key.encode())
        if entry and not request.params.keys().isdisjoint(entry.reply.dropped):
            # The server refused one of our defaults, so that reply was made without it. Now the user has set it.
            return self.find(digest(key, entry.reply.dropped), request)
        return key, entry

    def position(self, entry: JournalEntry) -> int:
        """Orders entries by when they were stored."""
        return self._positions[entry.key.encode()]

    def run_of(self, entry: JournalEntry) -> str:
        return self._runs[self.position(entry) >> _OFFSET_BITS]

    def stored_with(self, entry: JournalEntry) -> Iterator[JournalEntry]:
        """The entries that the same run stored for the same dataset. The nearest come first, and some come twice."""
        number, offset = divmod(self.position(entry), 1 << _OFFSET_BITS)
        same_run = (path for path, run in zip(self._paths, self._runs, strict=True) if run == self._runs[number])
        entries = chain(read_entries(self._paths[number], offset), *map(read_entries, same_run))
        return (other for other in entries if other.dataset == entry.dataset)

    def _read(self, key: bytes) -> JournalEntry | None:
        position = self._positions.get(key)
        if position is None:
            return None
        number, offset = divmod(position, 1 << _OFFSET_BITS)
        if number not in self._readers:
            if len(self._readers) >= _MAX_OPEN_READERS:
                self._readers.popitem()[1].close()
            self._readers[number] = self._paths[number].open("rb")
        self._readers[number].seek(offset)
        return decode(self._readers[number].readline())

    def add(self, key: str, request: Request, reply: Reply) -> JournalEntry:
        """Store a reply. It replaces any that the key has."""
        if not self._output:
            path = self.folder / f"{self._subfolder}/{time.time_ns()}-{self._writer_name}.jsonl"
            path.parent.mkdir(parents=True, exist_ok=True)
            self._output = path.open("xb")
            self._output_number = self._add_path(path)
        replaces = key.encode() in self._positions
        entry = JournalEntry(key, int(time.time()), request.origin.dataset, reply, limit_params(request), replaces)
        offset = self._output.tell()
        self._output.write(redacted_json(entry) + b"\n")
        self._output.flush()
        self._positions[key.encode()] = self._output_number << _OFFSET_BITS | offset
        if time.monotonic() - self._synced_at > _SYNC_SECONDS:
            # A flush survives a kill. An fsync limits what is lost if the whole machine goes down.
            os.fsync(self._output.fileno())
            self._synced_at = time.monotonic()
        return entry

    def close(self) -> None:
        for file in filter(None, [self._output, *self._readers.values()]):
            with suppress(OSError):  # A write that failed has been reported already.
                file.close()
