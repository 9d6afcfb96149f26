"""What a server's error means.

Providers agree on few status codes and on no wording, so errors are sorted by kind: first by the code in the body,
then by the words of the message. A permanent error of no known kind is `BadRequestError`.
"""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any

from evalmake.models.protocol import Failed, InternalError, Passing, RateLimitError, Rejected, Stop
from evalmake.records import Outcome

_MAX_MESSAGE_CHARS = 600
"""Only the start of a message is read. Some servers go on to quote the prompt, which may say anything."""


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_NO_CREDIT_CODE = _any_of(
    "insufficient_quota|exceeded_current_quota|credit_balance_exhausted|_spend_limit_exceeded|budget_exceeded",
    "billing_(not_active|hard_limit|error)|arrearage|FreeTierOnly",
)
# The word "quota" is left out, because Gemini uses it for its per-minute rate limit too.
_NO_CREDIT_WORDS = _any_of(
    r"(credit|account) balance is (too low|insufficient)|insufficient (account )?(balance|credits?|funds)|余额不足",
    r"out of credits|used all available credits|spending limit|specified (workspace )?API usage limits",
    r"budget has been exceeded|key limit exceeded",
)
_TEMPORARY_LIMIT = _any_of(r"token-limit|rate limit\b|per min|\b[RT]PM\b|in-flight")
_THROTTLED_CODE = _any_of("rate_?limit|throttling|too_?many_?requests|capacity_exceeded|resource_exhausted")
_OVER_ACCOUNT_LIMIT = _any_of("Request too large for .* per (min|day)")
_BAD_KEY = _any_of("invalid_api_key|authentication_error|API key not valid|API key expired|incorrect API key")
_NO_ACCESS = _any_of("key|token|permission|auth|credential|access|region|country|location|model")
_NO_MODEL = _any_of(r"model_not_found|DeploymentNotFound|(invalid|unknown|not a valid) model\b(?! output)")

_TOO_LONG = _any_of(
    r"context_?(length|window)_?exceeded|exceed_context_size_error",
    r"(maximum|model's) (context|prompt|input|model) (length|limit|window)",
    r"(exceed|(longer|greater|larger) than)[^.]{0,60}(context (length|size|window|limit)|max_(model|seq)_len)",
    # Not "context size": llama.cpp says that when parallel requests fill its KV cache, which is temporary.
    r"context (window|length)[^.]{0,20}exceed",
    r"(prompt|input)( is| was)? too long|too many input tokens|reduce the length of the messages",
    r"(prompt|input) (tokens?|length)[^.]{0,60}exceed|exceeded model token limit|prompt exceeds max length",
    r"range of input length|`inputs` (tokens \+|must have less than)|current length is \d+ while limit",
    # vLLM sets a missing `max_tokens` to what is left of the context, and then checks it.
    r"max_tokens must be at least 1, got (-\d|0)",
)
_REFUSED_CODE = _any_of(
    "content_?filter|_policy|policy_?violation|invalid_prompt|data_?inspection|moderation|guardrail|safety|sensitive",
)
_REFUSED_WORDS = _any_of(
    r"content[ _]?(filter|policy|moderation|management policy)|ContentPolicyViolation|usage (polic|guideline)",
    r"\bflagged\b|safety (system|filter|reason|polic|check)|PROHIBITED_CONTENT|guardrail",
    r"(inappropriate|sensitive|unsafe) content|content exists risk|considered high risk|敏感内容",
)
_TRUNCATED = _any_of("(max_tokens|output limit)[^.]{0,30} was reached|max completion tokens reached")
# The server could not parse what the model wrote as a tool call, or as JSON.
_BAD_OUTPUT = _any_of(
    "tool_use_failed|json_validate_failed|output_parse_failed",
    "error parsing tool call|failed to parse input at pos",
)


@dataclass(frozen=True)
class Response:
    status: int
    body: Any
    """Parsed JSON, or else the text."""
    headers: Mapping[str, str] = field(default_factory=dict)
    seconds: float = 0


class PromptRejected(Exception):
    """The server will never answer this prompt. That is stored as the reply's outcome, and is not retried."""

    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.outcome: Outcome = outcome


class NotFoundError(Stop):
    """The server has no such model or route."""


class BadRequestError(Rejected):
    """The server will not take the request as it is."""

    def __init__(self, message: str, param: str) -> None:
        super().__init__(message)
        self.param = param


@dataclass(frozen=True)
class _ErrorBody:
    """An error body, in whichever shape it came."""

    status: int
    """The HTTP status, or for an error inside a 200, the status that it stands for."""
    codes: str
    text: str
    param: str
    has_fields: bool
    """False for a bare text or page, such as a proxy sends."""

    def says(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(self.codes) or pattern.search(self.text))


def check(response: Response, answered_before: bool) -> dict[str, Any]:
    """The body of a good response. For any other, raises the exception that says what to do."""
    body = response.body
    if response.status // 100 == 2 and isinstance(body, dict):
        is_error = body.get("error") or body.get("object") == "error"
        if not is_error:
            return body
    error = _read_error(response)
    message = f"HTTP {response.status}: {error.text[:300]}"
    raise (
        _account_error(error, message, response.headers)
        or _prompt_rejection(error, message)
        or _other_error(error, message, response.headers, answered_before)
    )


def _read_error(response: Response) -> _ErrorBody:
    error = response.body
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") or error
    fields = error if isinstance(error, dict) else {}
    text = str(fields.get("message") or fields.get("detail") or error or "an empty body")
    if isinstance(error, str) and "<" in text[:20]:
        text = re.sub(r"<[^<>]*>", " ", text[:5000])
    codes = [fields.get("type"), fields.get("code"), fields.get("status")]

    # OpenRouter and Azure wrap the error of the service behind them.
    inner = fields.get("metadata") or fields.get("innererror") or fields.get("inner_error")
    if isinstance(inner, dict):
        codes += [inner.get("code"), inner.get("reason"), inner.get("error_type")]
        text += f" {inner.get('raw') or ''}"
    joined_codes = " ".join(str(code) for code in codes if code)[:_MAX_MESSAGE_CHARS]

    status = response.status
    if status // 100 == 2:
        code = str(fields.get("code") or fields.get("type"))
        status = 200
        if re.fullmatch(r"[45]\d\d", code):
            status = int(code)
        elif code.startswith("invalid_"):
            status = 400
    text = " ".join(text[: 10 * _MAX_MESSAGE_CHARS].split())[:_MAX_MESSAGE_CHARS]
    return _ErrorBody(status, joined_codes, text, str(fields.get("param") or ""), bool(fields))


def _account_error(error: _ErrorBody, message: str, headers: Mapping[str, str]) -> Exception | None:
    """Errors about the account's credit, key or limits."""
    status = error.status
    wait = retry_after(headers)
    if status == 402 or _NO_CREDIT_CODE.search(error.codes) or (status < 500 and _NO_CREDIT_WORDS.search(error.text)):
        # DashScope calls its limit for a minute a quota, and OpenRouter holds credit back for requests in flight.
        lifts_soon = _TEMPORARY_LIMIT.search(error.text) and (status == 402 or "insufficient_quota" in error.codes)
        if lifts_soon or (status == 402 and wait is not None):
            return RateLimitError(message, wait)
        return Stop(f"the account is out of credit or quota. {message}")
    if status == 401 or (status < 500 and error.says(_BAD_KEY)):
        return Stop(f"the key was rejected: check `api_key_env`. {message}")
    if status in (413, 429) and _OVER_ACCOUNT_LIMIT.search(error.text):
        # Waiting cannot help. It is not `too_long` either, since the limit is the account's and not the model's.
        return Failed(f"one request is over the account's limit: lower `max_tokens`, or raise the limit. {message}")
    if status in (429, 498) or (status < 500 and _THROTTLED_CODE.search(error.codes)):
        return Failed(message) if headers.get("x-should-retry") == "false" else RateLimitError(message, wait)
    return None


def _prompt_rejection(error: _ErrorBody, message: str) -> PromptRejected | None:
    """Errors that say what the model, or its filter, made of this prompt."""
    if error.says(_TOO_LONG):
        return PromptRejected("too_long", message)
    if error.says(_TRUNCATED):
        return PromptRejected("truncated", message)
    if error.says(_BAD_OUTPUT):
        return PromptRejected("no_answer", message)
    # A 5xx that mentions the filter means that the filter is broken. An HTML page that does comes from a firewall.
    may_be_refusal = error.status < 500 and error.has_fields
    if may_be_refusal and (_REFUSED_CODE.search(error.codes) or _REFUSED_WORDS.search(error.text)):
        return PromptRejected("refused", message)
    return None


def _other_error(error: _ErrorBody, message: str, headers: Mapping[str, str], answered_before: bool) -> Exception:
    status = error.status
    # While a server restarts, the proxy in front of it may have no route to it.
    lost_route = status == 404 and answered_before and not error.has_fields
    retryable = status in (200, 408, 409, 424, 425, 499) or status >= 500 or lost_route
    if headers.get("x-should-retry") in ("true", "false"):
        retryable = headers["x-should-retry"] == "true"
    if retryable:
        kind = InternalError if status in (500, 501) else Passing
        return kind(message, retry_after(headers))
    if status == 413:
        return Failed(f"the request has more bytes than the server or its proxy takes: raise that limit. {message}")
    if status in (404, 405) or status // 100 == 3 or error.says(_NO_MODEL):
        return NotFoundError(f"the model or the address is unknown: check `model` and `base_url`. {message}")
    if not answered_before and (status == 407 or (status == 403 and error.has_fields and error.says(_NO_ACCESS))):
        return Stop(f"access was refused: check the key and its rights. {message}")
    return BadRequestError(message, error.param)


def retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
