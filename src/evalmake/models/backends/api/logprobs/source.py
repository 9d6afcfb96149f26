"""Chooses where a server's log-likelihoods come from: an echo of the prompt, or the reply's first token."""

import asyncio

from evalmake.models.backends.api.client import Client
from evalmake.models.backends.api.logprobs.echo import PROBE, EchoClient, NoEcho, ScoredWindows
from evalmake.models.backends.api.logprobs.letters import LetterReader
from evalmake.models.backends.api.settings import ApiSettings, is_openai
from evalmake.models.base import LOGPROB_METHODS, Seat
from evalmake.models.protocol import Failed, InternalError, Stop
from evalmake.models.retry import RetryLoop
from evalmake.records import Reply, Request, Usage

_PROBE_RETRIES = 4


class LogprobSource:
    def __init__(self, api: ApiSettings, seat: Seat, client: Client, retry_loop: RetryLoop) -> None:
        self._api = api
        self._seat = seat
        self._client = client
        self._retry_loop = retry_loop
        self._internal_errors = 0
        self._method = next((method for method in LOGPROB_METHODS if method in seat.methods), "")
        self._echo_client = EchoClient(api, client, self._method)
        self._probing = asyncio.Lock()
        self._echoes: bool | None = False if is_openai(api.addresses()[0]) else None
        self._letters: LetterReader | None = None

    async def check(self) -> None:
        """Stops the model before it is asked anything, if a dataset needs an echo and the server gives none."""
        if self._method:
            await self._retry_loop.run(lambda: self._echo_client(PROBE))
            self._echoes = True

    async def __call__(self, request: Request) -> Reply:
        if request.origin.letter and not await self._has_echo():
            self._letters = self._letters or LetterReader(self._api.api, self._seat, self._client, self._retry_loop)
            return await self._letters(request)
        scored: ScoredWindows = {}
        try:
            return await self._retry_loop.run(lambda: self._echo_client(request, scored))
        except (Failed, Stop):
            self._seat.billed(request, sum((reply.usage for replies in scored.values() for reply in replies), Usage()))
            raise

    async def _has_echo(self) -> bool:
        """An echo is preferred, since it scores every letter, and as a local model does."""
        async with self._probing:
            if self._echoes is None:
                try:
                    self._echoes = await self._retry_loop.run(self._probe)
                except Failed as error:
                    # Guessing could put scores of two kinds into one result.
                    self._seat.activity.stopped = f"cannot find out whether the server echoes the prompt: {error}"
                    raise Stop(self._seat.activity.stopped) from None
        return self._echoes

    async def _probe(self) -> bool:
        try:
            return (await self._echo_client(PROBE)).loglikelihood is not None
        except NoEcho:
            return False
        except InternalError:
            # Some gateways answer 500 to a route or a parameter that they do not know.
            self._internal_errors += 1
            if self._internal_errors > min(self._api.retries, _PROBE_RETRIES):
                return False
            raise
