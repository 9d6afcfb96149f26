"""OpenAI's Files and Batch APIs, which Azure and others also serve, through the openai package."""

import re
from typing import Any

import msgspec

from evalmake.models.backends.api.batches.queue import BatchRecord, BatchStatus
from evalmake.models.backends.api.batches.sdk_calls import call_sdk, checked_body, list_batches, read_rows
from evalmake.models.backends.api.formats import Json
from evalmake.models.backends.api.replicas import ReplicaPool
from evalmake.models.backends.api.transports.openai_sdk import OpenAITransport
from evalmake.models.protocol import RateLimitError

_FILE_NOT_READY = re.compile(r"file\b.*\b(pending|running|uploaded|processing)\b", re.IGNORECASE)


class OpenAIBatchApi:
    def __init__(self, replicas: ReplicaPool) -> None:
        assert isinstance(replicas.transport, OpenAITransport)
        self._replicas = replicas
        self._files = replicas.transport.client.files.with_raw_response
        self._batches = replicas.transport.client.batches.with_raw_response

    async def upload(self, path: str, requests: dict[str, bytes]) -> str:
        content = msgspec.json.Encoder().encode_lines(
            {"custom_id": name, "method": "POST", "url": f"/v1{path}", "body": msgspec.Raw(body)}
            for name, body in requests.items()
        )
        file = ("batch.jsonl", content)
        response = await call_sdk(self._replicas, lambda: self._files.create(file=file, purpose="batch"))
        return str(checked_body(response)["id"])

    async def create(self, record: BatchRecord) -> str:
        endpoint: Any = f"/v1{record.path}"
        response = await call_sdk(
            self._replicas,
            lambda: self._batches.create(input_file_id=record.file, endpoint=endpoint, completion_window="24h"),
        )
        if response.status == 400 and _FILE_NOT_READY.search(str(response.body)):
            # Azure checks a file for some time after its upload. Like a 429, that is waited for and uses no retry.
            raise RateLimitError(f"the file {record.file} has not been processed yet")
        return str(checked_body(response)["id"])

    async def find(self, record: BatchRecord) -> str | None:
        async for batch in list_batches(self._replicas, self._batches.list, cursor_name="after"):
            if batch.get("input_file_id") == record.file:
                return str(batch["id"])
        return None

    async def progress(self, batch: str) -> BatchStatus:
        found = checked_body(await call_sdk(self._replicas, lambda: self._batches.retrieve(batch)))
        status = found["status"]
        if status not in ("completed", "expired", "cancelled", "failed"):
            return BatchStatus(status)
        lines = {}
        for file in filter(None, (found.get("error_file_id"), found.get("output_file_id"))):
            for row in await self._rows(file):
                # With no response of its own, as when the batch expired, a request is put in the next batch.
                response = row.get("response") or {"status_code": 500, "body": {"error": row.get("error")}}
                lines[row["custom_id"]] = (response["status_code"], response["body"])
        failure = f"{status}: {found.get('errors')}" if status in ("failed", "cancelled") else ""
        return BatchStatus(status, ended=True, lines=lines, failure=failure)

    async def _rows(self, file: str) -> list[Json]:
        response = await call_sdk(self._replicas, lambda: self._files.content(file), read_rows)
        return list(checked_body(response)["rows"])
