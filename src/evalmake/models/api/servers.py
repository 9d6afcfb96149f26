"""HTTP to a model's replicas, over the openai package's aiohttp transport."""

import asyncio
import base64
import json
import os
import re
import ssl
import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import aiohttp
import httpx2
import msgspec
from openai import DefaultAioHttpClient

from evalmake.models.api.faults import Response
from evalmake.models.api.settings import ApiSettings, host_of
from evalmake.models.base import Failed, Passing, Stop, Unreachable
from evalmake.secrets import SECRET_NAME, Redactor, expand, variable

MAX_REPLY_BYTES = 64 << 20
_HARMLESS = re.compile(r"accept|content-|cache-|user-agent|referer|title|version|beta|model|provider")
"""Headers whose values are no secret, and may be part of an answer. Any other's are taken for one."""
_CONNECT_SECONDS = 8
_DEAD_SECONDS = 2
"""An address that has never answered is given up after failing for this long."""


@dataclass
class _Replica:
    address: str
    headers: httpx2.Headers
    in_flight: int = 0
    sent: int = 0
    failures: int = 0
    """In a row."""
    resting_until: float = 0
    urls: dict[str, httpx2.URL] = field(default_factory=dict)

    def url(self, path: str) -> httpx2.URL:
        if path not in self.urls:
            base, (route, _, query) = urlsplit(self.address), path.partition("?")
            parts = {"netloc": host_of(self.address), "path": base.path.rstrip("/") + route}
            self.urls[path] = httpx2.URL(
                base._replace(**parts, query="&".join(filter(None, [base.query, query]))).geturl()
            )
        return self.urls[path]

    def rest(self) -> None:
        self.resting_until = time.monotonic() + min(0.25 * 2 ** min(self.failures, 6), 5)


class Servers:
    """Sends each request to the least busy replica that is up.

    Only the openai package's HTTP client is used: its API client costs twice the CPU, and would send the OPENAI_*
    variables to any address.
    """

    def __init__(self, api: ApiSettings) -> None:
        self._timeout = api.timeout
        secrets: list[str] = []
        self._replicas = [_Replica(address, _headers(api, address, secrets)) for address in api.addresses()]
        proxy = expand(api.proxy) if api.proxy else None
        self.redactor = Redactor([*secrets, unquote(urlsplit(proxy or "").password or "")])
        verify: ssl.SSLContext | bool = True
        if api.ca_file or api.client_cert:
            verify = ssl.create_default_context(cafile=api.ca_file)
            if api.client_cert:
                verify.load_cert_chain(api.client_cert)
        limits = httpx2.Limits(max_connections=0)  # To aiohttp, no limit: the semaphore is the limit.
        # The environment's proxy cannot reach a server on this machine's loopback.
        local = all(re.match(r"http://(127\.0\.0\.1|localhost)[:/]", r.address) for r in self._replicas)
        self.client = DefaultAioHttpClient(
            limits=limits, verify=verify, proxy=proxy, follow_redirects=False, trust_env=not local
        )
        self._answered = False
        self._failing_since = 0.0
        self._began: dict[object, float] = {}

    def _choose(self) -> _Replica:
        if len(self._replicas) == 1:
            return self._replicas[0]
        now = time.monotonic()
        replica = min(self._replicas, key=lambda r: (max(r.resting_until, now), r.in_flight, r.sent))
        if replica.resting_until:
            replica.rest()  # One request finds out whether it is back.
        return replica

    async def post(self, path: str, body: dict[str, Any], repeat: int = 0) -> Response:
        return await self.send("POST", path, content=msgspec.json.encode(body))

    async def send(self, method: str, path: str, limit: float = MAX_REPLY_BYTES, **content: Any) -> Response:
        for _ in self._replicas[1:]:
            try:
                return await self._send(self._choose(), method, path, limit, content)
            except Unreachable:
                continue
        try:
            return await self._send(self._choose(), method, path, limit, content)
        except Unreachable as error:
            now = time.monotonic()
            self._failing_since = self._failing_since or now
            connected = any(now - began > _CONNECT_SECONDS + 1 for began in self._began.values())
            if not self._answered and not connected and now - self._failing_since > _DEAD_SECONDS:
                raise Stop(f"{error}. Is the server up, and `base_url` right?") from None
            raise

    async def _send(self, replica: _Replica, method: str, path: str, limit: float, content: dict[str, Any]) -> Response:
        request = httpx2.Request(method, replica.url(path), headers=replica.headers, **content)
        request.extensions["timeout"] = {"connect": _CONNECT_SECONDS}
        if "content" in content:
            request.headers["content-type"] = "application/json"
        replica.in_flight += 1
        replica.sent += 1
        self._began[request] = began = time.monotonic()
        healthy = False
        try:
            async with asyncio.timeout(self._timeout):
                response = await self.client.send(request, stream=True)
                data = await _read(response, limit)
            self._answered, healthy = True, response.status_code < 500
        except TimeoutError:
            raise Passing(f"timed out: no reply within {self._timeout:g} s") from None
        except (httpx2.HTTPError, aiohttp.ClientError, OSError) as error:
            cause = self.redactor.error(str(error) or type(error).__name__)
            if isinstance(error.__cause__, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
                replica.rest()
                cause = str(getattr(error.__cause__, "os_error", "timed out"))
                raise Unreachable(f"cannot connect to {host_of(replica.address)}: {cause}") from None
            raise Passing(f"the connection broke: {cause}") from None
        finally:
            del self._began[request]
            replica.in_flight -= 1
            replica.failures = 0 if healthy else replica.failures + 1
            if healthy:
                replica.resting_until = 0
            elif replica.failures >= 3:
                replica.rest()
        body = self.parse(data.decode(errors="replace"), response.status_code)
        return Response(response.status_code, body, dict(response.headers.items()), time.monotonic() - began)

    def parse(self, text: str, status: int) -> Any:
        text = self.redactor.reply(text)
        try:
            body = json.loads(text)
            # Half an emoji, from a reply cut between tokens, cannot be stored.
            if re.search(r"\\u[dD][89a-fA-F]", text):
                body = json.loads(re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(body, ensure_ascii=False)))
        except (ValueError, RecursionError):
            return text if status == 200 else self.redactor.error(text)
        return body


async def _read(response: httpx2.Response, limit: float) -> bytearray:
    data = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            data += chunk
            if len(data) > limit:
                raise Failed(f"the reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MB")
    finally:
        await response.aclose()
    return data


def _headers(api: ApiSettings, address: str, secrets: list[str]) -> httpx2.Headers:
    """One replica's headers. Every credential met on the way is added to `secrets`."""
    url, headers = urlsplit(address), httpx2.Headers()
    query = dict(parse_qsl(url.query))
    key_env = api.key_variable(address)
    if (url.scheme, url.hostname) == ("https", "api.openai.com"):
        for header, name in (("openai-organization", "OPENAI_ORG_ID"), ("openai-project", "OPENAI_PROJECT_ID")):
            if os.environ.get(name):
                headers[header] = variable(name)
    if url.username:
        login = f"{unquote(url.username)}:{unquote(url.password or '')}"
        headers["authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        secrets.append(unquote(url.password or url.username))
    given = {name: expand(value) for name, value in api.headers.items()}
    if key_env:
        azure = "api-version" in query or (url.hostname or "").endswith(".azure.com")
        given = ({"api-key": variable(key_env)} if azure else {"authorization": f"Bearer {variable(key_env)}"}) | given
    for name, value in given.items():
        if not (value.isascii() and value.isprintable()):
            raise Stop(f"the value for the header '{name}' holds a line break or a character that HTTP does not allow.")
        headers[name] = value
    secrets += [value for name, value in headers.items() if SECRET_NAME.search(name) or not _HARMLESS.search(name)]
    secrets += [value for name, value in query.items() if SECRET_NAME.search(name)]
    secrets += [part for part in url.path.split("/") if len(part) >= 20 and part not in api.model]
    headers.setdefault("user-agent", "evalmake")
    return headers
