"""Anthropic's Message Batches, through the anthropic package."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

import msgspec

from evalmake.models.backends.api.batches.queue import BatchRecord, BatchStatus, Resubmit, poll_interval
from evalmake.models.backends.api.batches.sdk_calls import call_sdk, checked_body, list_batches, read_rows
from evalmake.models.backends.api.formats import Json
from evalmake.models.backends.api.prompt_cache import PromptCache
from evalmake.models.backends.api.replicas import ReplicaPool
from evalmake.models.backends.api.transports.anthropic_sdk import AnthropicTransport

_CLOCK_SKEW_SECONDS = 3600
_STATUS_OF_ERROR = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}


class AnthropicBatchApi:
    """This API has no files: a batch is created with its requests in one call, and carries no name of ours."""

    def __init__(self, replicas: ReplicaPool, cache: PromptCache | None) -> None:
        assert isinstance(replicas.transport, AnthropicTransport)
        self._replicas = replicas
        self._batches = replicas.transport.client.messages.batches.with_raw_response
        self._cache = cache
        self._unsent: dict[str, list[Any]] = {}

    async def upload(self, path: str, requests: dict[str, bytes]) -> str:
        """Keeps the requests in memory. Their name is the time, which tells `find` how far back to look."""
        name = repr(time.time())
        self._unsent[name] = []
        for custom_id, encoded in requests.items():
            body = msgspec.json.decode(encoded)
            params = self._cache.marked(body, may_split=True) if self._cache else body
            self._unsent[name].append({"custom_id": custom_id, "params": params})
        return name

    async def create(self, record: BatchRecord) -> str:
        if record.file not in self._unsent:
            raise Resubmit  # The job that held the requests ended before it could send them.
        batch = await self._call(lambda: self._batches.create(requests=self._unsent[record.file]))
        del self._unsent[record.file]
        return str(batch["id"])

    async def find(self, record: BatchRecord) -> str | None:
        """Another model's batch may be as large and as old as ours. Only its results tell, so they are waited for."""
        async for batch in list_batches(self._replicas, self._batches.list, cursor_name="after_id"):
            if datetime.fromisoformat(batch["created_at"]).timestamp() < float(record.file) - _CLOCK_SKEW_SECONDS:
                break
            if sum(batch["request_counts"].values()) == len(record.ids):
                began = time.monotonic()
                while not (progress := await self.progress(batch["id"])).ended:
                    await asyncio.sleep(poll_interval(began))
                if progress.lines.keys() == record.ids and any(status == 200 for status, _ in progress.lines.values()):
                    return str(batch["id"])
        return None

    async def progress(self, batch: str) -> BatchStatus:
        status = (await self._call(lambda: self._batches.retrieve(batch)))["processing_status"]
        if status != "ended":
            return BatchStatus(status)
        # Not from the batch's `results_url`, which could lead our key to another host.
        rows = checked_body(await self._replicas.get(f"/messages/batches/{batch}/results", read_rows))["rows"]
        if all(row["result"]["type"] == "canceled" for row in rows):
            return BatchStatus(status, ended=True, failure="was cancelled")
        return BatchStatus(status, ended=True, lines={row["custom_id"]: _line(row["result"]) for row in rows})

    async def _call(self, call: Callable[[], Awaitable[Any]]) -> Json:
        return checked_body(await call_sdk(self._replicas, call))


def _line(result: Json) -> tuple[int, Any]:
    """The status and body that the request would have had outside a batch."""
    if result["type"] == "succeeded":
        return 200, result["message"]
    if result["type"] == "errored":
        return _STATUS_OF_ERROR.get(result["error"].get("error", {}).get("type"), 500), result["error"]
    return 500, {"error": f"the request was {result['type']}"}  # It was not billed, and goes in the next batch.
