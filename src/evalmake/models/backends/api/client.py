"""One attempt at a request: wait for the rate limiter, send it, and fix any parameter that the server rejects."""

import asyncio
import math
import re
import time
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from evalmake.models.backends.api.context import CutPromptDetector, check_room_for_prompt, limit_that_fits
from evalmake.models.backends.api.errors import BadRequestError, PromptRejected, Response, check
from evalmake.models.backends.api.formats import Format, Json
from evalmake.models.backends.api.settings import ApiSettings
from evalmake.models.base import Seat
from evalmake.models.error_text import is_gateway_filler
from evalmake.models.limits.rate_limiter import RateLimiter
from evalmake.models.money import LENGTH_LIMITS, length_limit, prompt_tokens
from evalmake.models.protocol import Failed, GatewayTimeout, Passing, RateLimitError, Stop, Unreachable
from evalmake.models.thinking import split_thinking, stop_strings
from evalmake.records import Reply, Request, Usage

Post = Callable[[str, Json, int], Awaitable[Response]]
"""Takes a path, a body and the repeat number."""

_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_UNKNOWN_PARAMETER = re.compile(
    r"unsupported|not supported|unknown|unrecognized|not permitted|instead|unexpected", re.IGNORECASE
)
_HEALTH_CHECK_TOKENS = 16
"""The lowest length limit that every API takes."""
_HEALTH_CHECK_SECONDS = 60
_LONG_WAIT_SECONDS = 30
"""A request that fails after this long has most likely been worked on, and billed."""
_GATEWAY_WAIT_SECONDS = 1
"""The same, for a status that says that a gateway stopped waiting."""
_TOKENS_PER_SECOND = 50


def _blamed_parameter(error: BadRequestError, sent: Json) -> str | None:
    """The parameter in the error's `param` field, or else the first one that its message mentions."""
    if error.param in sent:
        return error.param
    positions = {}
    for name in sent:
        if match := re.search(rf"\b{re.escape(name)}\b", str(error)):
            positions[name] = match.start()
    return min(positions, key=positions.__getitem__, default=None)


def _says_limit_too_high(error: BadRequestError) -> bool:
    return bool(re.search(r"max_(new_)?tokens", str(error))) and not _UNKNOWN_PARAMETER.search(str(error))


class Client:
    def __init__(self, api: ApiSettings, seat: Seat, post: Post, rate_limiter: RateLimiter, format: Format) -> None:
        self._api = api
        self._seat = seat
        self._post = post
        self._rate_limiter = rate_limiter
        self._format = format
        self._param_fixes: dict[str, str | None] = {}
        """For each parameter that this server rejected: the name to send it under, or None to leave it out."""
        if format.length_field:
            self._param_fixes = {name: format.length_field for name in LENGTH_LIMITS if name != format.length_field}
        self._accepted_params: Json | None = None
        # A server would apply a stop string inside the thinking too. So only base models, which need one, get it.
        self._sends_stop = api.api == "completions"
        self._shortest_answered: tuple[Request, str, Json] | None = None
        self._shortest_tokens = math.inf
        self._average_output_tokens = 256
        self._counts_tokens = False
        self._cut_prompts = CutPromptDetector()

    async def __call__(self, request: Request) -> Reply:
        fixes = dict(self._param_fixes)
        defaults = dict(request.defaults)
        if self._format.default_max_tokens and length_limit(request) is None:
            defaults["max_tokens"] = self._format.default_max_tokens(request)
        lowered_limit = None
        while True:
            params = self._params(request, defaults, fixes)
            if lowered_limit:
                params |= {name: lowered_limit for name in LENGTH_LIMITS if name in params}
            # Stop strings are applied on reading, whether or not the server took them.
            dropped = [name for name in request.defaults if name in fixes and name != "stop"]
            try:
                body, usage = await self.exchange(request, self._format.path, self._format.body(request) | params)
            except BadRequestError as error:
                limit = lowered_limit or defaults.get("max_tokens", 0)
                if _says_limit_too_high(error) and "max_tokens" in defaults and limit > 64:
                    lowered_limit = limit // 2
                else:
                    fixes |= self._fix_for(error, request, params, fixes)
                continue
            except PromptRejected as rejection:
                if rejection.outcome == "too_long" and (lowered_limit := self._lower_limit(rejection, request, params)):
                    continue
                return Reply(outcome=rejection.outcome, settings=params, dropped=dropped)
            reply = self._parse(request, body, usage)
            self._check_model_answered(reply, body, usage)
            # llama.cpp calls a response complete even when the length limit ended it.
            if reply.outcome == "ok" and usage.output_tokens >= params.get("max_output_tokens", math.inf):
                reply = replace(reply, outcome="truncated")
            # Only a reply proves that the change was what the server wanted.
            self._param_fixes = fixes
            self._accepted_params = params
            if "stop" in params and reply.outcome == "ok" and self._stopped_early(reply.text, stop_strings(params)):
                self._sends_stop = False
                self._seat.billed(request, usage)
                continue
            model = str(body.get("model") or "")
            settings = dict(params)
            if body.get("system_fingerprint"):
                settings["system_fingerprint"] = body["system_fingerprint"]
            return replace(reply, usage=usage, model=model, settings=settings, dropped=dropped)

    async def exchange(self, request: Request, path: str, body: Json) -> tuple[Json, Usage]:
        """Send one body. Returns a good response's body and usage, and raises for any other response."""
        input_tokens = prompt_tokens(request)
        tokens = input_tokens + (length_limit(request) or self._average_output_tokens)
        # A batch has limits of its own, and pacing would cut it into many small ones.
        number, sent = (0, 0.0) if self._api.batch else await self._rate_limiter.wait(tokens)
        response = None
        try:
            response = await self._post(path, {"model": self._api.model, **body}, request.repeat)
            self._rate_limiter.read_headers(response.headers, sent, tokens)
            answer = check(response, answered_before=self._shortest_answered is not None)
        except RateLimitError as error:
            if not self._api.batch:
                self._rate_limiter.rejected(number, sent, error.wait)
            raise
        except Passing as error:
            if not self._api.batch and not isinstance(error, Unreachable):
                self._raise_if_likely_billed(request, error, response, time.monotonic() - sent)
            raise
        finally:
            self._rate_limiter.ended(number)
        try:
            usage = self._format.usage(answer)
        except (TypeError, ValueError, AttributeError):
            raise Passing("the reply's usage is malformed") from None
        if input_tokens < self._shortest_tokens:
            self._shortest_tokens = input_tokens
            self._shortest_answered = request, path, body
        self._average_output_tokens = (7 * self._average_output_tokens + usage.output_tokens) // 8
        self._rate_limiter.charge(usage.input_tokens + usage.output_tokens - tokens)
        if self._api.batch:
            return answer, replace(
                usage, batch_input_tokens=usage.input_tokens, batch_output_tokens=usage.output_tokens
            )
        return answer, replace(usage, seconds=round(response.seconds, 3))

    async def is_up(self) -> bool:
        """Whether the server can still begin a reply to a prompt that it has answered before.

        A health or `/models` route would not tell: a gateway serves those while the model behind it is down.
        """
        if self._api.batch or not self._shortest_answered:
            return True
        request, path, body = self._shortest_answered
        request = replace(request, params={"max_tokens": _HEALTH_CHECK_TOKENS})
        names = [name for name in LENGTH_LIMITS if name in body] or [self._format.length_field or "max_tokens"]
        if names == ["max_tokens"] and "max_tokens" not in body:
            names.append("max_completion_tokens")
        for name in names:
            limit = min(body.get(name, _HEALTH_CHECK_TOKENS), _HEALTH_CHECK_TOKENS)
            try:
                async with asyncio.timeout(_HEALTH_CHECK_SECONDS):
                    _, usage = await self.exchange(request, path, body | {name: limit})
            except BadRequestError:
                continue
            except (Passing, TimeoutError):
                return False
            except (Failed, Stop, PromptRejected):
                return True
            self._seat.billed(request, usage)
            return True
        return True

    def was_cut(self, request: Request, body: Json, usage: Usage) -> bool:
        """Whether the server answered after reading only a part of the prompt."""
        return self._cut_prompts.was_cut(request, usage, body.get("system_fingerprint"))

    def _raise_if_likely_billed(
        self, request: Request, error: Passing, response: Response | None, seconds: float
    ) -> None:
        """The model behind a gateway keeps generating, and is billed, after the gateway has given up on it."""
        gateway_gave_up = response and response.status in (504, 524)
        if seconds >= (_GATEWAY_WAIT_SECONDS if gateway_gave_up else _LONG_WAIT_SECONDS):
            output_tokens = length_limit(request) or max(
                self._average_output_tokens, round(seconds * _TOKENS_PER_SECOND)
            )
            self._seat.billed(request, Usage(input_tokens=prompt_tokens(request), output_tokens=output_tokens))
            raise GatewayTimeout(f"after {seconds:.0f} s, {error}", error.wait) from None

    def _parse(self, request: Request, body: Json, usage: Usage) -> Reply:
        if self.was_cut(request, body, usage):
            return Reply(outcome="too_long")
        try:
            return self._format.reply(body)
        except PromptRejected as rejection:
            return Reply(outcome=rejection.outcome)
        except (Passing, LookupError, TypeError, AttributeError) as error:
            self._seat.billed(request, usage)
            message = str(error) if isinstance(error, Passing) else f"the reply is malformed: {body}"
            raise Passing(message[:300]) from None

    def _check_model_answered(self, reply: Reply, body: Json, usage: Usage) -> None:
        if usage.input_tokens or usage.output_tokens:
            self._counts_tokens = True
        elif is_gateway_filler(reply, bool(body.get("usage")), self._counts_tokens):
            raise Passing(f"the server used no tokens, and sent this in place of a reply: {reply.text[:200]!r}")

    def _params(self, request: Request, defaults: Json, fixes: dict[str, str | None]) -> Json:
        params: dict[str, Any] = {}
        for name, value in (defaults | request.params).items():
            is_dropped = name in fixes and fixes[name] is None
            if name in request.params or not is_dropped:
                params[fixes.get(name) or name] = value
        if not self._sends_stop:
            params.pop("stop", None)
        if isinstance(params.get("seed"), int):
            params["seed"] += request.repeat
        return params

    def _fix_for(self, error: BadRequestError, request: Request, sent: Json, fixes: dict[str, str | None]) -> Json:
        """The parameter to rename or drop. Raises if the error is about the prompt, or about a value the user set."""
        name = _blamed_parameter(error, sent)
        # If the server accepted the same parameters with another prompt, the message only happens to mention one.
        if name is None or (sent == self._accepted_params and error.param not in sent):
            raise error
        if name in _OTHER_NAME and _UNKNOWN_PARAMETER.search(str(error)) and name not in fixes.values():
            return {name: _OTHER_NAME[name]}
        name = next((old for old, new in fixes.items() if new == name and old in request.params), name)
        if name not in request.params:
            if name in fixes:
                raise error
            return {name: None}
        raise Stop(
            f"the server rejects the parameter '{name}'. Change it, or remove it with "
            f"`params: {{{name}: null}}` under the model '{self._seat.name}'. {error}"
        )

    def _lower_limit(self, overflow: PromptRejected, request: Request, sent: Json) -> int | None:
        """Servers count the length limit against the context, so a prompt may fit with a lower one."""
        limit = next((sent[name] for name in LENGTH_LIMITS if name in sent), None)
        if not isinstance(limit, int):
            return None
        users_name = next((name for name in LENGTH_LIMITS if name in request.params), None)
        if users_name:
            check_room_for_prompt(str(overflow), users_name, limit)
        lowered = limit_that_fits(str(overflow), request, limit)
        if lowered and users_name:
            self._seat.activity.note = f"{users_name} lowered to {lowered} to fit the context"
        return lowered

    def _stopped_early(self, text: str, stop: list[str]) -> bool:
        """Whether a stop string fired inside the thinking, or on a blank line before the answer."""
        if split_thinking(text, self._api.reasoning_markers).answer is None:
            return True
        return not text.strip() and any(map(str.isspace, stop))
