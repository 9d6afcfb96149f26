"""The transport on the openai package: for OpenAI, for Azure, and for any server's Batch API."""

import re
from contextlib import AsyncExitStack
from typing import Any
from urllib.parse import parse_qsl

import httpx2
import msgspec
import openai

from evalmake.models.backends.api.settings import ApiSettings, is_openai
from evalmake.models.backends.api.transports.plain import Endpoint, RawResponse
from evalmake.models.backends.api.transports.sdk import NO_KEY, SdkTransport

_ENTRA_SCOPE = "https://cognitiveservices.azure.com/.default"


class _AzureClient(openai.AsyncAzureOpenAI):
    """The SDK demands an API version, but an address that ends in /openai/v1 has none."""

    @property
    def default_query(self) -> dict[str, object]:
        return {name: value for name, value in super().default_query.items() if (name, value) != ("api-version", "")}


class OpenAITransport(SdkTransport):
    def __init__(self, api: ApiSettings, endpoint: Endpoint) -> None:
        super().__init__(openai, endpoint, api.timeout)
        self._cleanup = AsyncExitStack()
        address = endpoint.url.geturl()
        self._azure = api.is_azure(address)
        base_url = endpoint.url._replace(query="", fragment="").geturl()
        query = dict(parse_qsl(endpoint.url.query))
        self.client: openai.AsyncOpenAI
        if self._azure:
            key = endpoint.headers.get("api-key") or endpoint.key or NO_KEY
            self.client = self._make_client(
                _AzureClient,
                is_vendor_address=False,
                api_version=query.get("api-version", ""),
                default_query=query,
                **_azure_address(base_url),
                **(self._entra_id() if api.entra_id else {"api_key": key}),
            )
        else:
            self.client = self._make_client(
                openai.AsyncOpenAI,
                is_vendor_address=is_openai(address),
                base_url=base_url,
                default_query=query,
                api_key=endpoint.key or NO_KEY,
            )

    def _entra_id(self) -> dict[str, Any]:
        from azure.identity.aio import DefaultAzureCredential, get_bearer_token_provider

        credential = DefaultAzureCredential()
        self._cleanup.push_async_callback(credential.close)
        return {"azure_ad_token_provider": get_bearer_token_provider(credential, _ENTRA_SCOPE)}

    def _key_header(self) -> dict[str, str]:
        return {} if self._azure else super()._key_header()  # Azure's client adds its own to each request.

    async def send(self, path: str, body: dict[str, Any] | None = None) -> RawResponse:
        # `stream` tells the SDK to leave the body unread, whatever kind it is.
        if body is None:
            return await self.raw(self.client.get(path, cast_to=httpx2.Response, stream=True))
        content = msgspec.json.encode(body)
        return await self.raw(self.client.post(path, content=content, cast_to=httpx2.Response, stream=True))

    async def close(self) -> None:
        await self._cleanup.aclose()
        await super().close()


def _azure_address(base_url: str) -> dict[str, str]:
    """Told the deployment, the SDK leaves it out of the routes that have none, such as /files and /responses."""
    if match := re.fullmatch(r"(.*)/openai/deployments/([^/]+)/?", base_url):
        return {"azure_endpoint": match[1], "azure_deployment": match[2]}
    return {"base_url": base_url}
