"""Finding the stored reply for a request, even one that was asked with another length limit.

Think of each request as having one reply of some length, which a limit only cuts. What is stored then either is that
reply, or says that it is longer than some number of tokens. Under sampling, a new draw must be that long too
(rejection sampling): keeping the short replies and drawing the others freely would favour short replies.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from evalmake.models.base import Backend
from evalmake.models.money import length_limit, limit_params
from evalmake.records import Reply, Request
from evalmake.store.journals import JournalEntry, Journals, key_of


@dataclass(slots=True)
class Lookup:
    key: str
    """What a new reply to the request is filed under."""
    entry: JournalEntry | None = None
    """The stored reply that serves it."""
    longer_than: int = 0
    """If there is no such reply: the stored ones show that the reply is longer than this many tokens."""


def look_up(journals: Journals, backend: Backend, key: str, request: Request) -> Lookup:
    """`key` is `key_of(request)`, which the caller has already computed."""
    key, entry = journals.find(key, request)
    if entry or journals.was_empty or request.call or request.continuation is not None:
        return Lookup(key, entry)
    limit = length_limit(request)
    if limit is None and (backend.may_be_base_model() or not backend.remote):
        return Lookup(key)  # Such a back end applies a limit of its own.
    longer_than = 0
    others = sorted(_under_other_limits(journals, request), key=lambda pair: journals.position(pair[0]))
    for other, its_limit in others:
        reply = other.reply
        if reply.outcome == "too_long":
            continue  # The limit counts towards the context, so another limit may fit.
        if is_sampled(request, reply) and (backend.in_batches() or not reply.usage.output_tokens):
            return Lookup(key)  # Draws cannot be rejected: each would take a batch, or its length is unknown.
        tokens = min(filter(None, [reply.usage.output_tokens, its_limit]), default=None)
        if reply.outcome == "truncated":
            longer_than = max(longer_than, tokens or 0)
        elif tokens and tokens <= longer_than and is_sampled(request, reply):
            continue  # A draw that would have been rejected.
        elif limit is None or (tokens and tokens <= limit):
            return Lookup(key, other)
        else:
            return Lookup(key, longer_than=limit)
    return Lookup(key, longer_than=min(longer_than, limit or longer_than))


def _under_other_limits(journals: Journals, request: Request) -> Iterator[tuple[JournalEntry, int | None]]:
    """The stored replies to the same request with another length limit or none, each with that limit."""
    own_limit = limit_params(request)
    other_params = {name: value for name, value in request.params.items() if name not in own_limit}
    # A reply's settings name the limit as it was sent, which may not be as it was written in the config.
    pairs = {(name, value) for sent, value in journals.limits for name in (sent, "max_tokens", *own_limit)}
    for limit in [{}, *({name: value} for name, value in pairs)]:
        if limit != own_limit:
            other = replace(request, params=other_params | limit)
            _, entry = journals.find(key_of(other), other)
            if entry:
                yield entry, length_limit(other)


def is_sampled(request: Request, reply: Reply) -> bool:
    """Where no temperature reached the server, it used its own, which is seldom 0."""
    return not asks_for_greedy(request.defaults | request.params) or "temperature" in reply.dropped


def asks_for_greedy(params: dict[str, Any]) -> bool:
    return params.get("temperature") == 0 or params.get("top_k") == 1


def is_too_short(reply: Reply, longer_than: int) -> bool:
    return reply.outcome not in ("truncated", "too_long") and 0 < reply.usage.output_tokens <= longer_than
