"""What the batch APIs of the openai and anthropic packages share: making a call, and reading what comes back."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from evalmake.models.backends.api.errors import Response, check
from evalmake.models.backends.api.formats import Json
from evalmake.models.backends.api.replicas import Read, ReplicaPool, parse, read_json
from evalmake.models.backends.api.transports.plain import RawResponse
from evalmake.models.backends.api.transports.sdk import SdkTransport
from evalmake.models.base import Passing


async def call_sdk(replicas: ReplicaPool, call: Callable[[], Awaitable[Any]], read: Read = read_json) -> Response:
    """Make one of an SDK's `with_raw_response` calls, with the time limit and error handling of any other request."""
    transport = replicas.transport
    assert isinstance(transport, SdkTransport)
    return await replicas.request(lambda _: transport.raw(call()), read)


def checked_body(response: Response) -> Json:
    return check(response, answered_before=False)


async def list_batches(replicas: ReplicaPool, list_page: Callable[..., Any], cursor_name: str) -> AsyncIterator[Json]:
    """The account's batches, newest first. `cursor_name` is the argument of `list_page` that takes the last id seen."""
    options = {"limit": 100}
    while True:
        page = checked_body(await call_sdk(replicas, lambda: list_page(**options)))
        for batch in page["data"]:
            yield batch
        if not (page.get("has_more") and page["data"]):
            return
        options[cursor_name] = page["data"][-1]["id"]


async def read_rows(response: RawResponse) -> Any:
    """A batch's results as `{"rows": [...]}`, or an error's body. They are paid for, so no size limit applies."""
    data = b"".join([chunk async for chunk in response.chunks])
    if response.status != 200:
        return parse(data.decode(errors="replace"))
    rows = [parse(line.decode(errors="replace")) for line in data.split(b"\n") if line.strip()]
    if not rows or not all(isinstance(row, dict) and "custom_id" in row for row in rows):
        raise Passing("the batch's output is not JSON Lines")
    return {"rows": rows}
