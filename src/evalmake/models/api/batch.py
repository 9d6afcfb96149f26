"""The Batch API as a way to post: requests are gathered, noted, submitted and collected, after a restart too."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from evalmake.files import digest, read_json, write_json
from evalmake.models.api.faults import Response, check
from evalmake.models.api.formats import Json
from evalmake.models.api.servers import Servers
from evalmake.models.api.settings import BATCH_REQUESTS
from evalmake.models.base import Activity, Failed, Passing, Stop, Throttled
from evalmake.models.retry import backoff

T = TypeVar("T")

_BATCH_BYTES = 190_000_000
_QUIET_SECONDS = 0.3
"""A batch is submitted once no request has come for this long."""


class Record(Struct):
    """A batch that has been, or may have been, paid for."""

    path: str
    file: str
    ids: set[str]
    """The requests whose replies have not reached a journal."""
    batch: str = ""
    """Empty until the provider is known to have accepted it."""
    lines: dict[str, tuple[int, Any]] | None = None
    """The status and body for each request, once collected."""


class _TooMany(Exception):
    """The batch holds more than the account may have in its queue. Nothing was billed."""


class Batches:
    def __init__(self, servers: Servers, folder: Path, retries: int, activity: Activity) -> None:
        self._servers, self._folder, self._retries, self._activity = servers, folder, retries, activity
        # Oldest first: a request that one batch left unanswered is at home in the next.
        self._records = {path: record for path in sorted(folder.glob("*.json")) if (record := read_json(path, Record))}
        self._homes = {name: path for path, record in self._records.items() for name in record.ids}
        self._collecting: dict[Path, asyncio.Task[None]] = {}
        self._gathering: tuple[Path, dict[str, bytes]] | None = None
        self._gathered_bytes = 0
        self._most = BATCH_REQUESTS

    async def post(self, path: str, body: Json, repeat: int) -> Response:
        name = digest(body, repeat)
        home = self._homes.get(name) or self._gather(name, path, body)
        if home not in self._collecting:
            self._collecting[home] = asyncio.create_task(self._collect(home))
        try:
            await asyncio.shield(self._collecting[home])
        except _TooMany:
            self._homes.pop(name, None)
            return await self.post(path, body, repeat)
        record = self._records[home]
        record.ids.discard(name)
        self._homes.pop(name, None)
        if name not in (record.lines or {}):
            raise Passing("the batch ended without this request")
        return Response(*(record.lines or {})[name])

    def close(self, journaled: bool) -> None:
        """`journaled` says that every reply handed out has been stored."""
        for home, task in self._collecting.items():
            task.cancel()
            if journaled and (record := self._records.get(home)) and record.lines is not None:
                record.lines = {name: line for name, line in record.lines.items() if name in record.ids}
                record.ids = set(record.lines)
                write_json(home, record) if record.ids else home.unlink()

    def _gather(self, name: str, path: str, body: Json) -> Path:
        line = msgspec.json.encode({"custom_id": name, "method": "POST", "url": f"/v1{path}", "body": body}) + b"\n"
        self._gathered_bytes += len(line)
        if not self._gathering or len(self._gathering[1]) >= self._most or self._gathered_bytes > _BATCH_BYTES:
            self._gathering, self._gathered_bytes = (self._folder / f"{time.time_ns()}.json", {}), len(line)
            before = next(reversed(self._collecting.values()), None)
            self._collecting[self._gathering[0]] = asyncio.create_task(self._submit(path, *self._gathering, before))
        home, lines = self._gathering
        lines[name] = line
        return home

    async def _submit(self, path: str, home: Path, lines: dict[str, bytes], before: asyncio.Task[None] | None) -> None:
        if before and self._most < BATCH_REQUESTS:
            await asyncio.wait([before])  # The account's queue holds one batch at a time.
        if self._activity.stopped:
            raise Stop(self._activity.stopped)
        if len(lines) > self._most:
            raise _TooMany
        size = 0
        while size != len(lines):
            size = len(lines)
            await asyncio.sleep(_QUIET_SECONDS)
        if self._gathering and self._gathering[0] == home:
            self._gathering = None
        upload = {"files": {"file": ("batch.jsonl", b"".join(lines.values()))}, "data": {"purpose": "batch"}}
        self._records[home] = Record(path, (await self._call("POST", "/files", **upload))["id"], set(lines))
        write_json(home, self._records[home])
        await self._collect(home, fresh=True)

    async def _create(self, record: Record, fresh: bool) -> str:
        """Creating is what costs. After a crash or a lost response it may have happened already, so look first."""
        asked = {"input_file_id": record.file, "endpoint": f"/v1{record.path}", "completion_window": "24h"}

        async def create(attempt: int) -> Json:
            page: Json = {"has_more": attempt or not fresh, "data": []}
            while page.get("has_more"):
                after = f"&after={page['data'][-1]['id']}" if page["data"] else ""
                page = await self._call("GET", f"/batches?limit=100{after}")
                for batch in page["data"]:
                    if batch["input_file_id"] == record.file:
                        return dict(batch)
            return check(await self._servers.post("/batches", asked), False)

        return str((await self._patiently(create))["id"])

    async def _collect(self, home: Path, fresh: bool = False) -> None:
        record = self._records[home]
        if record.lines is not None:
            return
        if not record.batch:
            record.batch = await self._create(record, fresh)
            write_json(home, record)
        began = time.monotonic()
        while True:
            batch = await self._call("GET", f"/batches/{record.batch}")
            if batch["status"] in ("completed", "expired", "cancelled", "failed"):
                break
            self._activity.note = f"batch {record.batch} is {batch['status']}"
            await asyncio.sleep(min(0.2 + (time.monotonic() - began) / 10, 60))
        lines = {}
        for file in filter(None, (batch.get("error_file_id"), batch.get("output_file_id"))):
            for row in await self._download(file):
                # With no response of its own, as when the batch expired, a request is put in the next batch.
                response = row.get("response") or {"status_code": 500, "body": {"error": row.get("error")}}
                lines[row["custom_id"]] = response["status_code"], response["body"]
        if batch["status"] in ("failed", "cancelled") and not lines:
            home.unlink()
            if "token_limit_exceeded" in str(batch.get("errors")) and len(record.ids) > 1:
                self._most = min(self._most, len(record.ids) // 2)
                del self._records[home]
                if others := [task for path, task in self._collecting.items() if path in self._records]:
                    await asyncio.wait(others)  # They may be what fills the queue.
                raise _TooMany
            raise Stop(
                self._servers.redactor.error(f"batch {record.batch} {batch['status']}: {batch.get('errors')}")[:400]
            )
        record.lines, self._activity.note = lines, ""
        write_json(home, record)

    async def _download(self, file: str) -> list[Json]:
        async def download(attempt: int) -> list[Json]:
            response = await self._servers.send("GET", f"/files/{file}/content", limit=math.inf)
            if isinstance(response.body, dict) and "custom_id" in response.body:
                return [response.body]
            if response.status != 200 or not isinstance(response.body, str):
                check(response, True)
            rows = [self._servers.parse(line, 200) for line in str(response.body).split("\n") if line.strip()]
            if not rows or not all(isinstance(row, dict) for row in rows):
                raise Passing("the batch's output is not JSON Lines")
            return rows

        return await self._patiently(download)

    async def _call(self, method: str, path: str, **content: Any) -> Json:
        async def call(attempt: int) -> Json:
            return check(await self._servers.send(method, path, **content), False)

        return await self._patiently(call)

    async def _patiently(self, step: Callable[[int], Awaitable[T]]) -> T:
        """A step that fails for good stops the model: passing the fault on would submit the requests again."""
        attempt = 0
        while True:
            try:
                return await step(attempt)
            except (Failed, Stop) as error:
                if not isinstance(error, Passing) or (attempt >= self._retries and not isinstance(error, Throttled)):
                    raise Stop(self._servers.redactor.error(f"the Batch API: {error}")) from None
                await asyncio.sleep(max(backoff(attempt), error.wait or 0))
                attempt += 1
