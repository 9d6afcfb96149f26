"""How a request travels to one address: the interface, the connections, and the transport that needs no SDK."""

import base64
import os
import socket
import ssl
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec
import truststore
from yarl import URL

from evalmake.models.backends.api.settings import ApiSettings, host_of
from evalmake.models.base import Passing, Stop
from evalmake.secrets import expand, variable

CONNECT_SECONDS = 8
_IDLE_SECONDS = 4
"""An unused connection is closed before uvicorn closes it, which it does after five seconds."""
_KEEP_ALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 6}
"""Linux and macOS each have one of the first two names. A peer that has vanished is noticed in two minutes."""


class ConnectionBroken(Passing):
    """The request was sent, and the connection or the stream ended before the reply did."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds
        """How long the request had been under way."""


@dataclass(frozen=True, slots=True)
class RawResponse:
    """A response of any status, whose body has not been read yet."""

    status: int
    headers: Mapping[str, str]
    """Names are matched in any letter case."""
    chunks: AsyncIterator[bytes]
    close: Callable[[], Awaitable[object]]


class Transport(Protocol):
    async def send(self, path: str, body: dict[str, Any] | None = None) -> RawResponse:
        """POST the body, or GET without one. It never retries, and network failures are aiohttp's exceptions."""

    async def close(self) -> None: ...


class Endpoint:
    """One address of a model, with the credentials that the config gives it and a pool of connections."""

    def __init__(self, api: ApiSettings, address: str) -> None:
        self.url = urlsplit(address)._replace(netloc=host_of(address))
        key_variable = api.key_variable(address)
        self.key = variable(key_variable) if key_variable else ""
        self.headers = _headers(api, address)
        for name, value in (self.headers | {"authorization or api-key": self.key}).items():
            if not (value.isascii() and value.isprintable()):
                raise Stop(
                    f"the value for the header '{name}' holds a line break or a character that HTTP does not allow."
                )
        proxy = _proxy(api, address)
        uses_tls = any(urlsplit(url).scheme == "https" for url in (address, proxy or ""))
        connector = aiohttp.TCPConnector(
            limit=0,  # `max_workers` is the limit.
            keepalive_timeout=_IDLE_SECONDS,
            socket_factory=_keep_alive_socket,
            ssl=_ssl_context(api) if uses_tls else True,
        )
        self.session = aiohttp.ClientSession(
            connector=connector,
            proxy=proxy,
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def extra_headers(self, body: dict[str, Any] | None) -> dict[str, str]:
        """llama.cpp closes a connection after a stream and does not say so. Without TLS, a new one costs little."""
        if body and body.get("stream") and self.url.scheme == "http":
            return {"connection": "close"}
        return {}


class PlainTransport:
    """aiohttp alone, which costs a fraction of an SDK's CPU time and import time."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._headers = {"content-type": "application/json", "user-agent": "evalmake"}
        if endpoint.key:
            self._headers["authorization"] = f"Bearer {endpoint.key}"
        self._headers |= endpoint.headers
        self._urls: dict[str, URL] = {}

    async def send(self, path: str, body: dict[str, Any] | None = None) -> RawResponse:
        if path not in self._urls:
            base = self._endpoint.url
            full_path = base.path.rstrip("/") + path if path else base.path
            self._urls[path] = URL(base._replace(path=full_path).geturl())
        response = await self._endpoint.session.request(
            "GET" if body is None else "POST",
            self._urls[path],
            data=None if body is None else aiohttp.BytesPayload(msgspec.json.encode(body)),
            headers=self._headers | self._endpoint.extra_headers(body),
            allow_redirects=False,
        )

        async def close() -> None:
            response.release()

        return RawResponse(response.status, response.headers, response.content.iter_any(), close)

    async def close(self) -> None:
        await self._endpoint.session.close()


def _headers(api: ApiSettings, address: str) -> dict[str, str]:
    """The config's headers, and the address's user and password if no key takes their place."""
    headers = {}
    url = urlsplit(address)
    if url.username and (api.is_azure(address) or not api.key_variable(address)):
        login = f"{unquote(url.username)}:{unquote(url.password or '')}"
        headers["authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    return headers | {name.lower(): expand(value) for name, value in api.headers.items()}


def _proxy(api: ApiSettings, address: str) -> str | None:
    """aiohttp's `trust_env` is not used: it reads the environment for each request, and also sends .netrc logins."""
    url = urlsplit(address)
    if api.proxy:
        proxy = expand(api.proxy)
    elif url.hostname in ("127.0.0.1", "localhost", "::1") or proxy_bypass(host_of(address)):
        return None
    else:
        proxies = getproxies()
        proxy = proxies.get(url.scheme) or proxies.get("all", "")
    if proxy and "://" not in proxy:
        return f"http://{proxy}"
    return proxy or None


def _ssl_context(api: ApiSettings) -> ssl.SSLContext:
    if api.ca_file or api.client_cert or os.environ.keys() & {"SSL_CERT_FILE", "SSL_CERT_DIR"}:
        context = ssl.create_default_context(cafile=api.ca_file)
        if api.client_cert:
            context.load_cert_chain(api.client_cert)
        return context
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        # truststore would load the same certificates again for each connection, which takes 20 ms.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_default_certs()
        return context
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _keep_alive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Without keep-alive probes, a NAT or load balancer drops a connection that waits minutes for a reply."""
    family, kind, protocol, _, _ = address
    connection = socket.socket(family, kind, protocol)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    for name, value in _KEEP_ALIVE.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connection
