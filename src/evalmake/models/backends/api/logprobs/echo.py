"""Log-likelihoods from a server that echoes the prompt's log-probabilities."""

import asyncio
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evalmake.models.backends.api.client import Client
from evalmake.models.backends.api.errors import BadRequestError, NotFoundError, PromptRejected
from evalmake.models.backends.api.settings import ApiSettings
from evalmake.models.base import Failed, Stop
from evalmake.records import LOG_ZERO, Reply, Request, Usage

if TYPE_CHECKING:
    from evalmake.models.tokens import PromptEncoder

PROBE = Request(messages=[{"role": "user", "content": "One two three four five six"}], continuation=" seven")
_OUR_TOKENS = 2
"""The server also holds a window's last token, which a local model is not shown, and one that it generates."""
_RESERVED_TOKENS = 6
"""SGLang keeps this many tokens of its context to itself."""
_CANNOT = (
    "this server does not echo the prompt's log-probabilities, which `method: {}` needs. "
    "Use `method: generate`, or for choices `weigh: letter`, or skip this model with the dataset's `models:` key."
)


class NoEcho(Stop):
    """The server does not give the prompt's log-probabilities."""


@dataclass(frozen=True)
class _Echo:
    """One entry for each token of the prompt."""

    tokens: list[str]
    logprobs: list[float | None]
    tops: list[dict[str, float] | None]
    usage: Usage
    model: str

    def reply(self, start: int) -> Reply:
        """The likelihood of the tokens from `start` on."""
        logprobs = [logprob for logprob in self.logprobs[start:] if logprob is not None]
        if not logprobs or len(logprobs) < len(self.tokens) - start:
            raise Failed("the server gave no log-probability for a token that is to be scored")
        tops = zip(logprobs, self.tops[start:], strict=True)
        greedy = all(top and logprob >= max(top.values()) for logprob, top in tops)
        return Reply(loglikelihood=max(sum(logprobs), LOG_ZERO), greedy=greedy, usage=self.usage, model=self.model)


class LogprobClient:
    def __init__(self, api: ApiSettings, client: Client, method: str) -> None:
        self._api, self._client, self._cannot = api, client, _CANNOT.format(method)
        self._text: PromptEncoder | None = None
        self._loading = asyncio.Lock()

    async def __call__(self, request: Request) -> Reply:
        try:
            return await (self._document(request) if request.rolling else self._continuation(request))
        except PromptRejected as verdict:
            if request.rolling and verdict.outcome == "too_long":
                advice = "Set this model's `tokenizer` and `context_length`"
                if self._api.context_length:
                    advice = "Lower this model's `context_length`"
                raise Stop(f"a document is too long for the server. {advice}. {verdict}") from None
            return Reply(outcome=verdict.outcome)
        except (BadRequestError, NotFoundError) as error:
            if request is PROBE:
                raise NoEcho(f"{self._cannot} {error}") from None
            raise

    async def _echo(self, request: Request, prompt: str | list[int]) -> _Echo:
        asked = {"prompt": prompt, "echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
        body, usage = await self._client.exchange(request, "/completions", asked)
        try:
            found = body["choices"][0]["logprobs"]
            tokens, logprobs = found["tokens"], found["token_logprobs"]
            tops = found.get("top_logprobs") or [None] * len(tokens)
        except (LookupError, TypeError):
            raise NoEcho(self._cannot) from None
        # The last entry is the generated token, unless the model ended at once.
        length = len(tokens) - (0 if len(tokens) == usage.input_tokens and not usage.output_tokens else 1)
        if length < 1 or logprobs[0] is not None or len(logprobs) != len(tokens):
            raise NoEcho(self._cannot)
        return _Echo(tokens[:length], logprobs[:length], tops[:length], usage, str(body.get("model") or ""))

    async def _continuation(self, request: Request) -> Reply:
        whole, context = request.text + (request.continuation or ""), request.text.rstrip()
        echo, wanted = await self._echo(request, whole), whole[len(context) :]
        # The fewest last tokens that cover the continuation, one that spans the join included.
        start, tail = len(echo.tokens), ""
        while start and len(tail) < len(wanted):
            start -= 1
            tail = echo.tokens[start] + tail
        if tail.endswith(wanted):
            # vLLM spells a character in the token that completes it, and gives its earlier bytes as empty tokens.
            while start > 1 and not echo.tokens[start - 1]:
                start -= 1
            return echo.reply(start)
        # Tokens that are parts of a character do not spell the text. Ask where the context's own tokens end.
        before = await self._echo(request, context)
        start = len(list(takewhile(bool, map(str.__eq__, before.tokens, echo.tokens))))
        if start < len(before.tokens) - 2 or start == len(echo.tokens):
            raise (
                NoEcho(self._cannot)
                if request is PROBE
                else Failed("the server's tokens do not line up with the prompt")
            )
        return replace(echo.reply(start), usage=echo.usage + before.usage)

    async def _document(self, request: Request) -> Reply:
        if not (self._api.tokenizer and self._api.context_length):
            return (await self._echo(request, request.continuation or "")).reply(1)
        async with self._loading:
            self._text = self._text or await asyncio.to_thread(_load, self._api.tokenizer, self._api.context_length)
        try:
            return await self._in_windows(request, self._text)
        except PromptRejected as verdict:
            if verdict.outcome != "too_long":
                raise
        # The first window is a full one, so nothing has been paid for yet.
        self._text.max_length = max(2, self._api.context_length - _OUR_TOKENS - _RESERVED_TOKENS)
        return await self._in_windows(request, self._text)

    async def _in_windows(self, request: Request, text: "PromptEncoder") -> Reply:
        replies = []
        for span in text.spans([request])[0]:
            echo = await self._echo(request, span.tokens.tolist())
            replies.append(echo.reply(len(echo.tokens) - len(span.tokens) + span.start))
        usage = sum((reply.usage for reply in replies), Usage())
        return replace(replies[0], loglikelihood=sum(reply.loglikelihood or 0 for reply in replies), usage=usage)


def _load(tokenizer: str, context_length: int) -> "PromptEncoder":
    from transformers import AutoTokenizer

    from evalmake.models.tokens import PromptEncoder

    try:
        return PromptEncoder(AutoTokenizer.from_pretrained(tokenizer), context_length - _OUR_TOKENS, False, {})
    except (OSError, ValueError) as error:
        raise Stop(f"the tokenizer cannot be loaded: {error}") from None
