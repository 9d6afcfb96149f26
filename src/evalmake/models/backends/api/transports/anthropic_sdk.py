"""The transport on the anthropic package: for Anthropic and servers like it, for Bedrock, and for Vertex AI."""

from typing import Any
from urllib.parse import parse_qsl

import anthropic
import httpx2

from evalmake.models.backends.api.settings import ApiSettings, is_anthropic
from evalmake.models.backends.api.transports.plain import Endpoint, RawResponse
from evalmake.models.backends.api.transports.sdk import NO_KEY, SdkTransport
from evalmake.models.base import Failed


class AnthropicTransport(SdkTransport):
    def __init__(self, api: ApiSettings, endpoint: Endpoint) -> None:
        super().__init__(anthropic, endpoint, api.timeout)
        self._cloud = api.cloud
        base_url = endpoint.url._replace(query="", fragment="").geturl().rstrip("/")
        options: dict[str, Any] = {"default_query": dict(parse_qsl(endpoint.url.query)), "open_telemetry": False}
        kind: Any
        # Without a key, a cloud's client finds its credentials as that cloud's own tools do.
        if api.cloud == "bedrock":
            kind = anthropic.AsyncAnthropicBedrock
            options |= {"base_url": base_url, "api_key": endpoint.key or None, "aws_region": api.region}
            options["middleware"] = [_pass_on]
        elif api.cloud == "vertex":
            kind = anthropic.AsyncAnthropicVertex
            options |= {"base_url": base_url.removesuffix("/v1") + "/v1", "access_token": endpoint.key or None}
            options |= {"region": api.region, "project_id": api.project}
        else:
            kind = anthropic.AsyncAnthropic
            options |= {"base_url": base_url.removesuffix("/v1"), "api_key": endpoint.key or NO_KEY}
        self.client: anthropic.AsyncAnthropic = self._make_client(kind, is_anthropic(endpoint.url.geturl()), **options)

    def _key_header(self) -> dict[str, str]:
        return {} if self._cloud else super()._key_header()  # A cloud's client adds its own to each request.

    async def send(self, path: str, body: dict[str, Any] | None = None) -> RawResponse:
        if body is not None:
            # `stream` tells the SDK to leave the body unread. Bedrock's client also takes it to mean an event stream.
            stream = self._cloud != "bedrock" or bool(body.get("stream"))
            options: anthropic.RequestOptions = {"headers": self._endpoint.extra_headers(body)}
            return await self.raw(
                self.client.post(f"/v1{path}", body=body, cast_to=httpx2.Response, options=options, stream=stream)
            )
        if self._cloud:
            raise Failed(f"`cloud: {self._cloud}` has no route {path}")
        return await self.raw(self.client.get(f"/v1{path}", cast_to=httpx2.Response, stream=True))


async def _pass_on(request: anthropic.APIRequest, call_next: anthropic.AsyncCallNext) -> Any:
    """A Bedrock client that has any middleware turns AWS's binary event stream into server-sent events."""
    return await call_next(request)
