"""Whether a request asks for a streamed reply: as the config says, or else as the server turns out to need."""

import re
from typing import Any

from evalmake.models.backends.api.errors import Response
from evalmake.models.backends.api.replicas import ReplicaPool
from evalmake.models.backends.api.settings import ApiSettings
from evalmake.models.backends.api.transports.plain import ConnectionBroken

LONG_WAIT = 10
"""Seconds. A connection that is cut, or a 408 or 502 that comes, after this long is taken for a gateway's time-out."""
_LONGEST_PLAIN_ANTHROPIC_REPLY = 21_000
"""Tokens. Anthropic asks for streaming where a reply may take ten minutes."""


class StreamPolicy:
    """A plain reply costs less CPU time and always has its usage, so streaming starts only when there is a reason."""

    def __init__(self, api: ApiSettings, replicas: ReplicaPool) -> None:
        self._api = api
        self._replicas = replicas
        self._streaming_needed = False
        self._streaming_refused = False
        self._asks_for_usage = api.api in ("chat", "completions")

    async def post(self, path: str, body: dict[str, Any], repeat: int) -> Response:
        if self._api.stream is False or body.get("echo"):  # A prompt's log-probabilities come at once.
            return await self._replicas.post(path, body)
        if self._api.stream:
            return await self._streamed(path, body)
        is_long = self._api.api == "anthropic" and body.get("max_tokens", 0) > _LONGEST_PLAIN_ANTHROPIC_REPLY
        if (self._streaming_needed or is_long) and not self._streaming_refused:
            response = await self._streamed(path, body)
            if not _complains_of(response, "stream"):
                return response
            response = await self._replicas.post(path, body)
            if response.status == 200:
                self._streaming_refused = True
            return response
        return await self._plain_first(path, body)

    async def _plain_first(self, path: str, body: dict[str, Any]) -> Response:
        """A request that a gateway cut is not sent again here: it may have been billed, so it counts as a retry."""
        try:
            response = await self._replicas.post(path, body)
        except ConnectionBroken as error:
            if error.seconds >= LONG_WAIT:
                self._streaming_needed = True
            raise
        if response.status in (504, 524) or (response.status in (408, 502) and response.seconds >= LONG_WAIT):
            self._streaming_needed = True
        if self._streaming_refused or not _complains_of(response, "stream"):
            return response
        streamed = await self._streamed(path, body)
        if streamed.status == 200:
            self._streaming_needed = True
        return response if _complains_of(streamed, "stream") else streamed

    async def _streamed(self, path: str, body: dict[str, Any]) -> Response:
        body = body | {"stream": True}
        if not self._asks_for_usage:
            return await self._replicas.post(path, body)
        response = await self._replicas.post(path, {"stream_options": {"include_usage": True}} | body)
        if not _complains_of(response, "stream_options|include_usage"):
            return response
        response = await self._replicas.post(path, body)
        if response.status == 200:
            self._asks_for_usage = False
        return response


def _complains_of(response: Response, words: str) -> bool:
    """Providers word it in many ways. A wrong guess costs one more rejected request, and changes nothing."""
    return response.status in (400, 403, 422) and bool(re.search(rf"\b(?:{words})", str(response.body), re.IGNORECASE))
