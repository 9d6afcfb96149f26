"""What the transports on the openai and anthropic packages share. The two are built alike, on httpx2."""

from collections.abc import AsyncIterator, Awaitable, Callable
from types import ModuleType
from typing import Any, TypeVar

import aiohttp
import httpx2
from yarl import URL

from evalmake.errors import describe
from evalmake.models.backends.api.transports.plain import Endpoint, RawResponse
from evalmake.models.base import Passing, Stop
from evalmake.secrets import add_credential

C = TypeVar("C")

NO_KEY = "no-key-was-configured"
"""Given to an SDK in place of a key, so that it takes none from the environment. It is never sent."""
_PROTOCOL_HEADERS = ("accept", "content-type", "user-agent", "anthropic-version")


class SdkTransport:
    """An SDK's client makes each request and signs it. Its replies are read raw, as every other reply is."""

    def __init__(self, sdk: ModuleType, endpoint: Endpoint, timeout: float) -> None:
        self._sdk = sdk
        self._endpoint = endpoint
        self._signed_in = False
        http_client = httpx2.AsyncClient(transport=_OurConnections(endpoint.session), trust_env=False)
        self._options: dict[str, Any] = {"http_client": http_client, "max_retries": 0, "timeout": timeout}

    def _make_client(self, kind: Callable[..., C], is_vendor_address: bool, **options: Any) -> C:
        """An SDK turns variables such as OPENAI_ORG_ID into headers. Only the vendor's own servers may get those."""
        options |= self._options
        headers = self._endpoint.headers
        if not is_vendor_address:
            headers = self._key_header() | headers
            client: Any = kind(**options)
            unwanted = [name for name in client.default_headers if name.lower() not in (*_PROTOCOL_HEADERS, *headers)]
            headers = dict.fromkeys(unwanted, self._sdk.omit) | headers
        return kind(default_headers=headers, **options)

    def _key_header(self) -> dict[str, str]:
        """The key, to win over a header of the same name from the environment."""
        return {"authorization": f"Bearer {self._endpoint.key or NO_KEY}"}

    async def raw(self, call: Awaitable[Any]) -> RawResponse:
        """Make a call of the SDK that returns an httpx2 response, or one of its `with_raw_response` calls."""
        try:
            result = await call
            response = result if isinstance(result, httpx2.Response) else result.http_response
        except self._sdk.APIStatusError as error:
            response = error.response
        except self._sdk.APIConnectionError as error:
            if isinstance(error.__cause__, aiohttp.ClientError):
                raise error.__cause__ from None
            raise aiohttp.ClientError(str(error.__cause__ or error)) from None
        except (aiohttp.ClientError, OSError):
            raise
        except Exception as error:
            # Each cloud's sign-in library has exceptions of its own. Once it has worked, it may well work again.
            reason = f"the {self._sdk.__name__} package could not sign in or make the request: {describe(error)}"
            raise (Passing(reason) if self._signed_in else Stop(reason)) from None
        self._signed_in = True
        return RawResponse(response.status_code, response.headers, _chunks(response), response.aclose)

    async def close(self) -> None:
        await self._endpoint.session.close()


async def _chunks(response: httpx2.Response) -> AsyncIterator[bytes]:
    try:
        async for chunk in response.aiter_bytes():
            yield chunk
    except Exception as error:  # From aiohttp, from a decompressor, or from the decoder of Bedrock's streams.
        raise aiohttp.ClientPayloadError(describe(error)) from None


class _OurConnections(httpx2.AsyncBaseTransport):
    """Sends an SDK's requests on the endpoint's session, so that proxies, TLS and keep-alive are set in one place."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session
        self._authorization = ""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        authorization = request.headers.get("authorization", "")
        if authorization != self._authorization and authorization.startswith("Bearer ") and NO_KEY not in authorization:
            self._authorization = authorization
            add_credential(authorization.removeprefix("Bearer "))  # A cloud's token is in no config.
        response = await self._session.request(
            request.method,
            URL(str(request.url), encoded=True),
            headers=[(name, value) for name, value in request.headers.multi_items() if NO_KEY not in value],
            data=await request.aread() or None,
            allow_redirects=False,
            auto_decompress=False,
        )
        return httpx2.Response(response.status, headers=response.raw_headers, stream=_Body(response))


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._response.content.iter_any()

    async def aclose(self) -> None:
        self._response.release()
