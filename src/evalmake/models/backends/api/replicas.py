"""A model's replicas: which one gets a request, how long it may take, and how its response is read."""

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import aiohttp
import msgspec

from evalmake.models.backends.api.errors import Response
from evalmake.models.backends.api.settings import ApiSettings, host_of
from evalmake.models.backends.api.streams import IncompleteStream, assemble
from evalmake.models.backends.api.transports.plain import (
    CONNECT_SECONDS,
    ConnectionBroken,
    Endpoint,
    PlainTransport,
    RawResponse,
    Transport,
)
from evalmake.models.protocol import Failed, Stop, TimedOut, Unreachable

MAX_REPLY_BYTES = 64 << 20
_DEAD_SECONDS = 2
"""An address that has never answered is given up after failing for this long."""

Send = Callable[[Transport], Awaitable[RawResponse]]
Read = Callable[[RawResponse], Awaitable[Any]]


@dataclass
class _Replica:
    host: str
    transport: Transport
    in_flight: int = 0
    sent: int = 0
    consecutive_failures: int = 0
    cooldown_until: float = 0

    def start_cooldown(self) -> None:
        self.cooldown_until = time.monotonic() + min(0.25 * 2 ** min(self.consecutive_failures, 6), 5)


def _transport(api: ApiSettings, address: str, use_sdk: bool) -> Transport:
    """An SDK takes most of a second to import, so only the one that is needed is imported."""
    endpoint = Endpoint(api, address)
    sdk = api.sdk(address) if use_sdk else None
    if sdk == "anthropic":
        from evalmake.models.backends.api.transports.anthropic_sdk import AnthropicTransport

        return AnthropicTransport(api, endpoint)
    if sdk == "openai":
        from evalmake.models.backends.api.transports.openai_sdk import OpenAITransport

        return OpenAITransport(api, endpoint)
    return PlainTransport(endpoint)


class ReplicaPool:
    """Sends each request to the least busy replica that is up. Use it with `async with`."""

    def __init__(self, api: ApiSettings, use_sdk: bool = True) -> None:
        api.check_installed()
        self._timeout = api.timeout
        self._replicas = [_Replica(host_of(address), _transport(api, address, use_sdk)) for address in api.addresses()]
        self._answered = False
        self._failing_since = 0.0
        self._start_times: dict[object, float] = {}
        """Of the requests in flight."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        for replica in self._replicas:
            await replica.transport.close()

    @property
    def transport(self) -> Transport:
        """The first replica's. A model that uses batches has no other."""
        return self._replicas[0].transport

    async def get(self, path: str, read: Read | None = None) -> Response:
        return await self.request(lambda transport: transport.send(path), read or read_json)

    async def post(self, path: str, body: dict[str, Any]) -> Response:
        """A streamed reply is returned as the body that a plain one would have had."""

        async def read(response: RawResponse) -> Any:
            kind = response.headers.get("content-type", "")
            # A server may ignore `stream`, and another may not label its stream as one.
            if response.status == 200 and ("event-stream" in kind or (body.get("stream") and "json" not in kind)):
                return parse(await assemble(path, response.chunks))
            return await read_json(response)

        return await self.request(lambda transport: transport.send(path, body), read)

    async def request(self, send: Send, read: Read) -> Response:
        """A replica that cannot be reached is skipped at once. Only the last one's error is raised."""
        for _ in self._replicas[1:]:
            with suppress(Unreachable):
                return await self._request(self._choose(), send, read)
        try:
            return await self._request(self._choose(), send, read)
        except Unreachable as error:
            now = time.monotonic()
            self._failing_since = self._failing_since or now
            # A request that has outlasted the time limit for connecting must have a connection.
            connected = any(now - began > CONNECT_SECONDS + 1 for began in self._start_times.values())
            if not self._answered and not connected and now - self._failing_since > _DEAD_SECONDS:
                raise Stop(f"{error}. Is the server up, and its address right?") from None
            raise

    def _choose(self) -> _Replica:
        if len(self._replicas) == 1:
            return self._replicas[0]
        now = time.monotonic()
        replica = min(self._replicas, key=lambda r: (max(r.cooldown_until, now), r.in_flight, r.sent))
        if replica.cooldown_until:
            replica.start_cooldown()  # One request finds out whether it is back.
        return replica

    async def _request(self, replica: _Replica, send: Send, read: Read) -> Response:
        replica.in_flight += 1
        replica.sent += 1
        ticket = object()
        self._start_times[ticket] = began = time.monotonic()
        healthy = False
        try:
            async with asyncio.timeout(self._timeout):
                response = await send(replica.transport)
                try:
                    body = await read(response)
                finally:
                    await response.close()
            self._answered = True
            healthy = response.status < 500
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            replica.start_cooldown()
            raise Unreachable(f"cannot connect to {replica.host}: {getattr(error, 'os_error', 'timed out')}") from None
        except TimeoutError:
            raise TimedOut(f"timed out: no reply within {self._timeout:g} s") from None
        except (aiohttp.ClientError, OSError, IncompleteStream) as error:
            raise ConnectionBroken(f"the connection broke: {_cause(error)}", time.monotonic() - began) from None
        finally:
            del self._start_times[ticket]
            replica.in_flight -= 1
            replica.consecutive_failures = 0 if healthy else replica.consecutive_failures + 1
            if healthy:
                replica.cooldown_until = 0
            elif replica.consecutive_failures >= 3:
                replica.start_cooldown()
        return Response(response.status, body, response.headers, time.monotonic() - began)


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientResponseError):
        return f"{error.status} {error.message}"  # Its own text holds the whole address, which is never shown.
    return str(error) or type(error).__name__


async def read_json(response: RawResponse) -> Any:
    data = bytearray()
    async for chunk in response.chunks:
        data += chunk
        if len(data) > MAX_REPLY_BYTES:
            raise Failed(f"the reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MB")
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        # It is not strict JSON in UTF-8: it may hold NaN or half of an emoji, or be a page of HTML.
        return parse(data.decode(errors="replace"))


def parse(text: str) -> Any:
    """The JSON value, or else the text."""
    try:
        body = json.loads(text)
        # A lone surrogate (half of an emoji, in a truncated reply) cannot be stored as UTF-8.
        if re.search(r"\\u[dD][89a-fA-F]", text):
            body = json.loads(re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(body, ensure_ascii=False)))
    except (ValueError, RecursionError):
        return text
    return body
