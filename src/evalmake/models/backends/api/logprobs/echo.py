"""Log-likelihoods from a server that echoes the prompt's log-probabilities."""

import asyncio
from dataclasses import dataclass
from os.path import commonprefix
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
_EXTRA_TOKENS = 2
"""The server also holds a window's last token, which a local model is not shown, and one that it generates."""
_RESERVED_TOKENS = 6
"""SGLang keeps this many tokens of its context to itself."""
_NO_ECHO_MESSAGE = (
    "this server does not echo the prompt's log-probabilities, which `method: {}` needs. "
    "Use `method: generate`, or for choices `weigh: letter`, or skip this model with the dataset's `models:` key."
)


ScoredWindows = dict[int, list[Reply]]
"""By the length of the windows, the replies for a document's first windows."""


class NoEcho(Stop):
    """The server does not give the prompt's log-probabilities."""


@dataclass(frozen=True)
class _Echo:
    """One entry for each token of the prompt."""

    tokens: list[str]
    logprobs: list[float | None]
    top_logprobs: list[dict[str, float] | None]
    usage: Usage
    model: str

    def reply(self, start: int) -> Reply:
        """The likelihood of the tokens from `start` on."""
        logprobs = [logprob for logprob in self.logprobs[start:] if logprob is not None]
        if not logprobs or len(logprobs) < len(self.tokens) - start:
            raise Failed("the server gave no log-probability for a token that is to be scored")
        pairs = zip(logprobs, self.top_logprobs[start:], strict=True)
        greedy = all(top and logprob >= max(top.values()) for logprob, top in pairs)
        return Reply(loglikelihood=max(sum(logprobs), LOG_ZERO), greedy=greedy, usage=self.usage, model=self.model)


class EchoClient:
    def __init__(self, api: ApiSettings, client: Client, method: str) -> None:
        self._api = api
        self._client = client
        self._no_echo_message = _NO_ECHO_MESSAGE.format(method)
        self._encoder: PromptEncoder | None = None
        self._loading = asyncio.Lock()

    async def __call__(self, request: Request, scored: ScoredWindows | None = None) -> Reply:
        """One attempt. Pass the same `scored` to each attempt at a document, so that no window is paid for twice."""
        try:
            if request.rolling:
                return await self._document(request, {} if scored is None else scored)
            return await self._continuation(request)
        except PromptRejected as rejection:
            if request.rolling and rejection.outcome == "too_long":
                advice = "Set this model's `tokenizer` and `context_length`"
                if self._api.context_length:
                    advice = "Lower this model's `context_length`"
                raise Stop(f"a document is too long for the server. {advice}. {rejection}") from None
            return Reply(outcome=rejection.outcome)
        except (BadRequestError, NotFoundError) as error:
            if request is PROBE:
                raise NoEcho(f"{self._no_echo_message} {error}") from None
            raise

    async def _echo(self, request: Request, prompt: str | list[int]) -> _Echo:
        params = {"prompt": prompt, "echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
        body, usage = await self._client.exchange(request, "/completions", params)
        try:
            found = body["choices"][0]["logprobs"]
            tokens = found["tokens"]
            logprobs = found["token_logprobs"]
            top_logprobs = found.get("top_logprobs") or [None] * len(tokens)
        except (LookupError, TypeError):
            raise NoEcho(self._no_echo_message) from None
        # The last entry is the generated token, unless the model ended at once.
        ended_at_once = len(tokens) == usage.input_tokens and not usage.output_tokens
        length = len(tokens) if ended_at_once else len(tokens) - 1
        if length < 1 or logprobs[0] is not None or len(logprobs) != len(tokens):
            raise NoEcho(self._no_echo_message)
        return _Echo(tokens[:length], logprobs[:length], top_logprobs[:length], usage, str(body.get("model") or ""))

    async def _continuation(self, request: Request) -> Reply:
        whole = request.text + (request.continuation or "")
        context = request.text.rstrip()
        echo = await self._echo(request, whole)
        wanted = whole[len(context) :]
        # Find the last tokens that cover the continuation. A token that crosses the boundary is one of them.
        start = len(echo.tokens)
        tail = ""
        while start and len(tail) < len(wanted):
            start -= 1
            tail = echo.tokens[start] + tail
        if tail.endswith(wanted):
            # vLLM spells a character in the token that completes it, and gives its earlier bytes as empty tokens.
            while start > 1 and not echo.tokens[start - 1]:
                start -= 1
            return echo.reply(start)
        # Tokens that are parts of a character do not spell the text. So echo the context alone, and compare.
        before = await self._echo(request, context)
        start = len(commonprefix([before.tokens, echo.tokens]))  # noqa: RUF071 (these are not paths)
        if start < len(before.tokens) - 2 or start == len(echo.tokens):
            if request is PROBE:
                raise NoEcho(self._no_echo_message)
            raise Failed("the server's tokens do not line up with the prompt")
        return replace(echo.reply(start), usage=echo.usage + before.usage)

    async def _document(self, request: Request, scored: ScoredWindows) -> Reply:
        if not (self._api.tokenizer and self._api.context_length):
            return (await self._echo(request, request.continuation or "")).reply(1)
        async with self._loading:
            self._encoder = self._encoder or await asyncio.to_thread(
                _load_encoder, self._api.tokenizer, self._api.context_length
            )
        try:
            return await self._in_windows(request, self._encoder, scored)
        except PromptRejected as rejection:
            if rejection.outcome != "too_long":
                raise
        # Try again with the shorter windows that SGLang takes. It rejects the first, so nothing has been paid yet.
        self._encoder.max_length = max(2, self._api.context_length - _EXTRA_TOKENS - _RESERVED_TOKENS)
        return await self._in_windows(request, self._encoder, scored)

    async def _in_windows(self, request: Request, encoder: "PromptEncoder", scored: ScoredWindows) -> Reply:
        replies = scored.setdefault(encoder.max_length, [])
        [spans] = encoder.spans([request])
        for span in spans[len(replies) :]:
            echo = await self._echo(request, span.tokens.tolist())
            replies.append(echo.reply(len(echo.tokens) - len(span.tokens) + span.start))
        usage = sum((reply.usage for reply in replies), Usage())
        return replace(replies[0], loglikelihood=sum(reply.loglikelihood or 0 for reply in replies), usage=usage)


def _load_encoder(tokenizer: str, context_length: int) -> "PromptEncoder":
    from transformers import AutoTokenizer

    from evalmake.models.tokens import PromptEncoder

    try:
        return PromptEncoder(AutoTokenizer.from_pretrained(tokenizer), context_length - _EXTRA_TOKENS, False, {})
    except (OSError, ValueError) as error:
        raise Stop(f"the tokenizer cannot be loaded: {error}") from None
