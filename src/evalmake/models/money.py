"""Prices, and estimates of a request's tokens."""

from typing import Annotated

from msgspec import Meta, json
from msgspec.structs import replace

from evalmake.config.settings import Settings
from evalmake.records import Request, Usage

Amount = Annotated[float, Meta(ge=0)]
LENGTH_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_IMAGE_TOKENS = 1000
_BATCH_DISCOUNT = 0.5


class Price(Settings, frozen=True, kw_only=True):
    """Under a model's `price:`, for a million tokens, in any one currency. Batches count at half."""

    input: Amount
    """Prompt tokens."""
    output: Amount
    """Reply tokens, reasoning included."""
    cached: Amount | None = None
    """Prompt tokens that the provider had cached. By default, as `input`."""
    cache_write: Amount | None = None
    """Prompt tokens written to the provider's cache. By default 1.25 times `input`, as Anthropic charges."""

    def of(self, usage: Usage) -> float:
        cached = min(usage.cached_tokens, usage.input_tokens)
        written = min(usage.cache_write_tokens, usage.input_tokens - cached)
        inputs = (usage.input_tokens - cached - written) * self.input
        inputs += cached * (self.input if self.cached is None else self.cached)
        inputs += written * (1.25 * self.input if self.cache_write is None else self.cache_write)
        outputs = usage.output_tokens * self.output
        inputs *= _share_to_pay(usage.batch_input_tokens, usage.input_tokens)
        outputs *= _share_to_pay(usage.batch_output_tokens, usage.output_tokens)
        return (inputs + outputs) / 1e6


def _share_to_pay(batch_tokens: int, tokens: int) -> float:
    return 1 - _BATCH_DISCOUNT * batch_tokens / tokens if tokens else 1


def planned_usage(input_tokens: int, output_tokens: int, batch: bool) -> Usage:
    """The usage of requests that are still to be sent."""
    usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    return replace(usage, batch_input_tokens=input_tokens, batch_output_tokens=output_tokens) if batch else usage


def prompt_tokens(request: Request) -> int:
    """A rough count: about four bytes make a token in most scripts."""
    return prompt_bytes(request) // 4 + 1


def prompt_bytes(request: Request) -> int:
    """The size of the prompt. Each message's role and each image count as a fixed number of bytes."""
    size = len((request.continuation or "").encode()) + len(str(request.tools or ""))
    for message in request.messages:
        if message.get("tool_calls"):
            size += len(json.encode(message))  # With the calls' arguments, and the reasoning that is sent back.
            continue
        content = message.get("content") or ""
        for part in [{"text": content}] if isinstance(content, str) else content:
            size += len(part["text"].encode()) + 16 if "text" in part else 4 * _IMAGE_TOKENS
    return size


def limit_params(request: Request) -> dict[str, int]:
    """The parameters that limit the length of its reply."""
    return {name: request.params[name] for name in LENGTH_LIMITS if name in request.params}


def length_limit(request: Request) -> int | None:
    if request.continuation is not None:
        return 1
    return next(iter(limit_params(request).values()), None)
