"""Stop asking before spending passes a budget.

A budget is one sum, drawn on by jobs that may run on different machines. What has been spent is read from the
journals. What a job's requests in flight may still cost is its hold: a file that it writes before it reads the others'
holds, so that two jobs never count on the same money, and no lock is needed.
"""

import asyncio
import random
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean

from evalmake.files import read_json, write_json
from evalmake.models.base import Backend, Model, Seat, Stop
from evalmake.models.money import Price, length_limit, planned_usage, prompt_bytes, prompt_tokens
from evalmake.records import Reply, Request, Usage
from evalmake.store.lease import live_leases
from evalmake.store.spending import Ledger

_LONGEST_REPLY = 32_768
"""Tokens that a reply with no length limit is feared to have."""
_MAX_TEMPLATE_TOKENS = 4096
"""What a server is assumed to add to a prompt, such as a chat template or a system prompt, until a reply shows it."""
_BATCH_TEMPLATE_TOKENS = 256
"""The same for a batch. A higher guess would split it into several, and each takes hours."""
_MARGIN = 3
"""Once some replies of a dataset have been seen, the next is taken to cost at most so many times the dearest."""
_SPARE_SHARE = 0.05
"""A job holds this share of the free money beyond its need, so that it seldom has to read and write files."""
_ROUNDING = 1e-9
_FIRST_WAIT_SECONDS = 0.02
_LONGEST_WAIT_SECONDS = 0.5


@dataclass(frozen=True)
class Limit:
    """A budget, and the models whose spending counts towards it."""

    amount: float
    ledgers: list[Ledger]
    top_level: bool = False


@dataclass
class _Costs:
    """What one dataset's replies have cost in this job."""

    count: int = 0
    total: float = 0
    highest: float = 0
    in_flight: int = 0
    tokens_per_estimated: float = 0
    """The highest ratio of a prompt's real tokens to our rough count."""
    fewest_input_tokens: int | None = None
    """The shortest prompt, as billed. What the server adds to each prompt cannot be more than this."""


class Budget:
    def __init__(self, limits: list[Limit], ledger: Ledger, backend: Backend, seat: Seat, lease_id: str) -> None:
        assert backend.price
        self._limits = limits
        self._ledger = ledger
        self._price: Price = backend.price
        self._batch = backend.in_batches()
        self._activity = seat.activity
        self._shards = [replace(seat, shard=shard).writer for shard in range(seat.shards)]
        self._hold_file = ledger.folder / "holds" / lease_id
        self._held = 0.0
        """What is left of our hold."""
        self._reserved = 0.0
        """The part of it that requests in flight may need."""
        self._free = 0.0
        """What was neither spent nor held by others when we last looked."""
        self._in_flight = 0
        self._costs: dict[str, _Costs] = defaultdict(_Costs)
        self._landed = asyncio.Event()
        self._turn = asyncio.Lock()
        self._unmetered = False

    async def ask(self, model: Model, request: Request) -> Reply:
        costs = self._costs[request.origin.dataset]
        reserved = await self._reserve(request, costs)
        try:
            reply = await model(request)
            self._charge(request, reply, costs)
            return reply
        finally:
            self._in_flight -= 1
            costs.in_flight -= 1
            self._reserved -= reserved
            self._landed.set()
            # Not at once: the reply must be in the journal before other jobs see its money as free.
            asyncio.get_running_loop().call_soon(self._release_if_idle)

    def _charge(self, request: Request, reply: Reply, costs: _Costs) -> None:
        usage = reply.usage
        if reply.text and not (usage.input_tokens or usage.output_tokens):
            self._unmetered = True
        if cost := self._price.of(usage):
            self._held -= cost
            costs.count += 1
            costs.total += cost
            costs.highest = max(costs.highest, cost)
            costs.tokens_per_estimated = max(costs.tokens_per_estimated, usage.input_tokens / prompt_tokens(request))
            costs.fewest_input_tokens = min(usage.input_tokens, costs.fewest_input_tokens or usage.input_tokens)

    def charge_unused(self, usage: Usage) -> None:
        """For a try that was billed and is in the journal. Retries reserve nothing, so they end when money is short."""
        cost = self._price.of(usage)
        self._held -= cost
        if self._reserved <= self._held:
            return
        self._hold(self._reserved)
        dearest = max(cost, *(costs.highest for costs in self._costs.values()))
        for limit in self._limits:
            if self._in_flight * dearest > limit.amount - _spent(limit) + _ROUNDING:
                self._activity.stopped = _used_up(limit)

    def _most_input_tokens(self, request: Request, costs: _Costs) -> int:
        """A text has at most one token for each byte, as spaced digits do. The server's template comes on top."""
        size = prompt_bytes(request)
        if costs.fewest_input_tokens is None:
            return size + (_BATCH_TEMPLATE_TOKENS if self._batch else _MAX_TEMPLATE_TOKENS)
        extrapolated = round(prompt_tokens(request) * costs.tokens_per_estimated)
        return extrapolated if self._batch else max(extrapolated, size + costs.fewest_input_tokens)

    def _highest_cost(self, request: Request, costs: _Costs) -> float:
        """The most that a request is taken to cost."""
        limit = length_limit(request)
        input_tokens = self._most_input_tokens(request, costs)
        worst = self._price.of(planned_usage(input_tokens, limit or _LONGEST_REPLY, self._batch))
        seen = self._ledger.highest_costs
        dearest = costs.highest or max(seen[writer, request.origin.dataset] for writer in self._shards)
        # Short replies land first, so what has been seen vouches for only about twice as many requests.
        if limit is None and dearest and costs.in_flight <= 2 * costs.count:
            worst = min(worst, _MARGIN * dearest)
        return max(worst, dearest)

    async def _reserve(self, request: Request, costs: _Costs) -> float:
        async with self._turn:
            wait = _FIRST_WAIT_SECONDS
            while True:
                if self._unmetered:
                    raise Stop("the server does not report tokens, so `budget` cannot be kept. Remove it to go on.")
                if self._activity.stopped:
                    raise Stop(self._activity.stopped)
                amount = self._highest_cost(request, costs)
                if self._reserved + amount <= self._held or self._extend_hold(amount, costs):
                    self._in_flight += 1
                    costs.in_flight += 1
                    self._reserved += amount
                    return amount
                self._landed.clear()
                with suppress(TimeoutError):
                    # At a random time, so that two jobs do not keep seeing each other's attempts.
                    await asyncio.wait_for(self._landed.wait(), wait * random.uniform(0.5, 1))
                wait = min(2 * wait, _LONGEST_WAIT_SECONDS)

    def _extend_hold(self, amount: float, costs: _Costs) -> bool:
        """Try to hold this much more. False if that must wait for replies in flight, here or in another job."""
        needed = self._reserved + amount
        self._hold(needed + _SPARE_SHARE * max(0, self._free - needed))
        # Holds are read first. Money moves from them to the journals, so it may be counted twice but is never missed.
        others = [self._held_by_others(limit) for limit in self._limits]
        left = [limit.amount - _spent(limit) + _ROUNDING for limit in self._limits]
        self._free = min(unspent - held for unspent, held in zip(left, others, strict=True))
        # While it is the only one at work, a shard leaves room for the others to start.
        room = amount if len(self._shards) > 1 and self._in_flight and not any(others) else 0
        if needed + room <= self._free:
            if self._held > self._free:
                self._hold(needed)
            return True
        if not self._in_flight:
            # The last requests go one at a time, so only one can pass the budget. A batch for each would take days.
            usual = costs.total / costs.count if costs.count else fmean(self._ledger.recent_costs or [0])
            least = amount if self._batch else max(min(usual, amount), 2 * _ROUNDING)
            if min(left) < least:
                self._hold(0)
                self._activity.stopped = _used_up(self._limits[left.index(min(left))])
                raise Stop(self._activity.stopped)
            if not any(held for unspent, held in zip(left, others, strict=True) if unspent - held < needed):
                return True
        self._hold(self._reserved if self._in_flight else 0)
        return False

    def _held_by_others(self, limit: Limit) -> float:
        total = 0.0
        for ledger in limit.ledgers:
            if holds := [path for path in ledger.folder.glob("holds/[!.]*") if path != self._hold_file]:
                live = live_leases(ledger.folder / "leases")
                total += sum(read_json(path, float) or 0 for path in holds if path.name in live)
        return total

    def _hold(self, amount: float) -> None:
        self._held = amount
        if amount:
            write_json(self._hold_file, amount)
        else:
            self._hold_file.unlink(missing_ok=True)

    def _release_if_idle(self) -> None:
        if not self._in_flight:
            self.close()

    def close(self) -> None:
        self._reserved = 0
        with suppress(OSError):
            self._hold(0)


def _spent(limit: Limit) -> float:
    return sum(ledger.spent() for ledger in limit.ledgers)


def _used_up(limit: Limit) -> str:
    kind, who = ("top-level budget", "all models and judges") if limit.top_level else ("budget", "this model")
    spent = f"{_spent(limit):.4g} spent on {who}, under any name, over all runs"
    return f"the {kind} of {limit.amount:g} is used up ({spent}). Raise `budget` to go on."
