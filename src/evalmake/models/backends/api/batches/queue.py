"""Gathers requests into batches, submits them and collects the results. A record on disk survives a restart."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

import msgspec
from msgspec import Struct

from evalmake.files import digest, read_json, write_json
from evalmake.models.backends.api.errors import Response
from evalmake.models.backends.api.formats import Json
from evalmake.models.backends.api.settings import BATCH_REQUESTS
from evalmake.models.protocol import Activity, Failed, Passing, Stop
from evalmake.models.retry import RetryLoop

T = TypeVar("T")

_BATCH_BYTES = 190_000_000
_ENVELOPE_BYTES = 120
"""What a batch's file holds for each request besides its body."""
_CONCURRENT_CALLS = 4
_QUIET_SECONDS = 0.3
"""A batch is submitted once no request has come for this long."""


class BatchRecord(Struct):
    """A batch that has been, or may have been, paid for."""

    path: str
    file: str
    """What `BatchApi.upload` returned."""
    ids: set[str]
    """The requests whose replies have not reached a journal."""
    batch: str = ""
    """Empty until the provider is known to have accepted it."""
    lines: dict[str, tuple[int, Any]] | None = None
    """The status and body for each request, once collected."""


@dataclass(frozen=True)
class BatchStatus:
    status: str
    """In the provider's own word."""
    ended: bool = False
    lines: dict[str, tuple[int, Any]] = field(default_factory=dict)
    """The status and body for each request."""
    failure: str = ""
    """Why the batch as a whole failed, if it did."""


class Resubmit(Exception):
    """Nothing was billed, and the requests are to be gathered into a batch again."""


class BatchApi(Protocol):
    """A provider's calls. Each is one try, and raises as `errors.check` does."""

    async def upload(self, path: str, requests: dict[str, bytes]) -> str:
        """Make the requests, by id, ready for `create`. This costs nothing."""

    async def create(self, record: BatchRecord) -> str:
        """Start the batch, which costs money, and return its id."""

    async def find(self, record: BatchRecord) -> str | None:
        """The id of the batch, if an earlier `create` reached the provider."""

    async def progress(self, batch: str) -> BatchStatus: ...


def poll_interval(began: float) -> float:
    return min(0.2 + (time.monotonic() - began) / 10, 60)


class Batches:
    def __init__(self, api: BatchApi, folder: Path, retries: int, activity: Activity) -> None:
        self._api = api
        self._folder = folder
        self._activity = activity
        # With an Activity of its own, a batch that is paid for is still collected once the model has been stopped.
        self._retry_loop = RetryLoop(_CONCURRENT_CALLS, retries, Activity())
        # Oldest first, so that a request which one batch left unanswered belongs to the later batch.
        self._records = {
            path: record for path in sorted(folder.glob("*.json")) if (record := read_json(path, BatchRecord))
        }
        self._record_file_of = {request_id: path for path, record in self._records.items() for request_id in record.ids}
        self._collecting: dict[Path, asyncio.Task[None]] = {}
        self._gathering: tuple[Path, dict[str, bytes]] | None = None
        self._gathered_bytes = 0
        self._max_batch_size = BATCH_REQUESTS

    async def post(self, path: str, body: Json, repeat: int) -> Response:
        request_id = digest(body, repeat)
        record_file = self._record_file_of.get(request_id) or self._gather(request_id, path, body)
        if record_file not in self._collecting:
            self._collecting[record_file] = asyncio.create_task(self._collect(record_file))
        try:
            await asyncio.shield(self._collecting[record_file])
        except Resubmit:
            self._record_file_of.pop(request_id, None)
            return await self.post(path, body, repeat)
        record = self._records[record_file]
        record.ids.discard(request_id)
        self._record_file_of.pop(request_id, None)
        if not record.lines or request_id not in record.lines:
            raise Passing("the batch ended without this request")
        return Response(*record.lines[request_id])

    def close(self, journaled: bool) -> None:
        """`journaled` says that every reply handed out has been stored."""
        for record_file, task in self._collecting.items():
            task.cancel()
            if journaled and (record := self._records.get(record_file)) and record.lines is not None:
                record.lines = {
                    request_id: line for request_id, line in record.lines.items() if request_id in record.ids
                }
                record.ids = set(record.lines)
                if record.ids:
                    write_json(record_file, record)
                else:
                    record_file.unlink()

    def _gather(self, request_id: str, path: str, body: Json) -> Path:
        encoded = msgspec.json.encode(body)
        size = len(encoded) + _ENVELOPE_BYTES
        if (
            not self._gathering
            or len(self._gathering[1]) >= self._max_batch_size
            or self._gathered_bytes + size > _BATCH_BYTES
        ):
            self._gathering = (self._folder / f"{time.time_ns()}.json", {})
            self._gathered_bytes = 0
            previous_batch = next(reversed(self._collecting.values()), None)
            self._collecting[self._gathering[0]] = asyncio.create_task(
                self._submit(path, *self._gathering, previous_batch)
            )
        record_file, requests = self._gathering
        requests[request_id] = encoded
        self._gathered_bytes += size
        return record_file

    async def _submit(
        self, path: str, record_file: Path, requests: dict[str, bytes], previous_batch: asyncio.Task[None] | None
    ) -> None:
        if previous_batch and self._max_batch_size < BATCH_REQUESTS:
            await asyncio.wait([previous_batch])  # The account's queue holds one batch at a time.
        if self._activity.stopped:
            raise Stop(self._activity.stopped)
        if len(requests) > self._max_batch_size:
            raise Resubmit
        size = 0
        while size != len(requests):  # Wait until no more requests join this batch.
            size = len(requests)
            await asyncio.sleep(_QUIET_SECONDS)
        if self._gathering and self._gathering[0] == record_file:
            self._gathering = None
        file = await self._retried(lambda: self._api.upload(path, requests))
        self._records[record_file] = BatchRecord(path, file, set(requests))
        write_json(record_file, self._records[record_file])
        await self._collect(record_file, may_exist=False)

    async def _create(self, record: BatchRecord, may_exist: bool) -> str:
        """Creating a batch costs money. After a crash or a lost response it may exist already, so look first."""

        async def create() -> str:
            nonlocal may_exist
            if may_exist and (found := await self._api.find(record)):
                return found
            may_exist = True
            return await self._api.create(record)

        return await self._retried(create)

    async def _collect(self, record_file: Path, may_exist: bool = True) -> None:
        record = self._records[record_file]
        if record.lines is not None:
            return
        if not record.batch:
            try:
                record.batch = await self._create(record, may_exist)
            except Resubmit:
                self._discard(record_file)
                raise
            write_json(record_file, record)
        began = time.monotonic()
        while not (progress := await self._retried(lambda: self._api.progress(record.batch))).ended:
            self._activity.note = f"batch {record.batch} is {progress.status}"
            await asyncio.sleep(poll_interval(began))
        if progress.failure and not progress.lines:
            self._discard(record_file)
            if "token_limit_exceeded" in progress.failure and len(record.ids) > 1:
                self._max_batch_size = min(self._max_batch_size, len(record.ids) // 2)
                if others := [task for path, task in self._collecting.items() if path in self._records]:
                    await asyncio.wait(others)  # They may be what fills the queue.
                raise Resubmit
            raise Stop(f"batch {record.batch} {progress.failure}"[:400])
        record.lines = progress.lines
        self._activity.note = ""
        write_json(record_file, record)

    def _discard(self, record_file: Path) -> None:
        record_file.unlink()
        del self._records[record_file]

    async def _retried(self, step: Callable[[], Awaitable[T]]) -> T:
        """A step that fails for good stops the model: passing the fault on would submit the requests again."""
        try:
            return await self._retry_loop.run(step)
        except (Failed, Stop) as error:
            raise Stop(f"the Batch API: {error}") from None
