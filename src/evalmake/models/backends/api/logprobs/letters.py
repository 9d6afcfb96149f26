"""The log-probabilities of choices' letters, from the likeliest first tokens of a reply.

This serves `weigh: letter` where a server does not echo the prompt's log-probabilities.
"""

import asyncio
import math
from dataclasses import dataclass, field
from functools import lru_cache

from msgspec.structs import replace

from evalmake.files import digest
from evalmake.models.backends.api.client import Client
from evalmake.models.backends.api.errors import BadRequestError, PromptRejected
from evalmake.models.backends.api.formats import FORMATS, Json, outcome_of
from evalmake.models.base import Failed, Passing, Seat, Stop
from evalmake.models.retry import RetryLoop
from evalmake.models.thinking import left_open
from evalmake.records import LOG_ZERO, Reply, Request, Usage

_TOP_LOGPROBS = 20
"""The most that OpenAI gives, and vLLM by default."""
_FEWER_TOP_LOGPROBS = 5
"""The most that Azure and some others give."""
_REMEMBERED_QUESTIONS = 4096
_NO_LOGPROBS_MESSAGE = (
    "this server gives neither the prompt's log-probabilities nor `top_logprobs`, and `weigh: letter` needs one of "
    "them. Use `method: generate`, or skip this model with the dataset's `models:` key."
)


@dataclass
class _FirstToken:
    reply: Reply
    logprobs: dict[str, float] = field(default_factory=dict)
    """The likeliest tokens, as the server spells them."""

    def reply_for(self, letter: str) -> Reply:
        reply = self.reply
        # Only the first letter that is read carries the cost of the request.
        self.reply = replace(reply, usage=Usage())
        if reply.outcome != "ok":
            return reply
        # "A" and " A" are two tokens. Some servers spell the space as their tokenizer does.
        matching = [logprob for token, logprob in self.logprobs.items() if token.strip(" Ġ▁") == letter]
        if not matching:
            return replace(reply, loglikelihood=LOG_ZERO, unlisted=True)
        best = max(matching)
        total = best + math.log(sum(math.exp(logprob - best) for logprob in matching))
        return replace(reply, loglikelihood=total, greedy=best >= max(self.logprobs.values()))


@dataclass
class _Question:
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    result: _FirstToken | Failed | None = None


class LetterReader:
    """Answers the requests for all of a question's letters from one API call. Their cache keys are as with an echo."""

    def __init__(self, api: str, seat: Seat, client: Client, retry_loop: RetryLoop) -> None:
        self._is_chat = api == "chat"
        self._format = FORMATS[api]
        self._seat = seat
        self._client = client
        self._retry_loop = retry_loop
        self._length_field = "max_tokens"
        self._count = _TOP_LOGPROBS
        self._answered = False
        self._question = lru_cache(_REMEMBERED_QUESTIONS)(lambda key: _Question())

    async def __call__(self, request: Request) -> Reply:
        question = self._question(digest(request.messages))
        async with question.asking:
            if question.result is None:
                try:
                    question.result = await self._retry_loop.run(lambda: self._ask(request))
                except Failed as error:
                    question.result = error
        if isinstance(question.result, Failed):
            raise question.result
        return question.result.reply_for((request.continuation or "").strip())

    async def _ask(self, request: Request) -> _FirstToken:
        length_field = self._length_field
        count = self._count
        while True:
            # Some servers report log-probabilities after the temperature, so it must be 1.
            params: Json = {length_field: 1, "temperature": 1}
            params |= {"logprobs": True, "top_logprobs": count} if self._is_chat else {"logprobs": count}
            try:
                body, usage = await self._client.exchange(
                    request, self._format.path, self._format.body(request) | params
                )
                break
            except PromptRejected as rejection:
                return _FirstToken(Reply(outcome=rejection.outcome))
            except BadRequestError as error:
                message = f"{error} {error.param}".lower()
                about_logprobs = "logprob" in message or "log prob" in message
                if self._answered:
                    raise
                if length_field == "max_tokens" and "max_tokens" in message:
                    length_field = "max_completion_tokens"
                elif about_logprobs and count > _FEWER_TOP_LOGPROBS:
                    count = _FEWER_TOP_LOGPROBS
                elif about_logprobs:
                    raise Stop(f"{_NO_LOGPROBS_MESSAGE} {error}") from None
                else:
                    raise
        self._length_field = length_field
        self._count = count
        try:
            return self._read(request, body, Reply(usage=usage, model=str(body.get("model") or ""), settings=params))
        except (Passing, Stop):
            self._seat.billed(request, usage)
            raise

    def _read(self, request: Request, body: Json, reply: Reply) -> _FirstToken:
        if self._client.was_cut(request, body, reply.usage):
            return _FirstToken(replace(reply, outcome="too_long"))
        try:
            choice = body["choices"][0]
            logprobs = _top_logprobs(choice.get("logprobs") or {})
        except (LookupError, TypeError, AttributeError, ValueError):
            raise Passing(f"the reply is malformed: {body}"[:300]) from None
        if outcome_of(choice.get("finish_reason")) == "refused":
            return _FirstToken(replace(reply, outcome="refused"))
        # A model that ends its reply at once has no first token, and some servers then list none.
        ended_at_once = choice.get("finish_reason") == "stop" and not self._format.reply(body).text
        if not logprobs and not ended_at_once:
            if self._answered:
                raise Passing("the reply has no `top_logprobs`")
            raise Stop(_NO_LOGPROBS_MESSAGE)
        likeliest = max(logprobs, key=logprobs.__getitem__, default="")
        if left_open(likeliest):
            raise Stop(
                f"the model starts its reply with {likeliest.strip()}, so its first token says nothing of its answer. "
                "Use `method: generate`, or turn thinking off on the server."
            )
        self._answered |= bool(logprobs)
        return _FirstToken(reply, logprobs)


def _top_logprobs(logprobs: Json) -> dict[str, float]:
    """Of the first token, in the chat API's form, which llama.cpp uses for completions too, or in the older one."""
    if logprobs.get("content"):
        pairs = [(top["token"], top["logprob"]) for top in logprobs["content"][0].get("top_logprobs") or ()]
    else:
        pairs = list((logprobs.get("top_logprobs") or [{}])[0].items())
    pairs = [(token, logprob) for token, logprob in pairs if logprob is not None]
    # Ascending, so that of two tokens with one spelling the likelier is kept.
    return {token: float(logprob) for token, logprob in sorted(pairs, key=lambda pair: pair[1])}
