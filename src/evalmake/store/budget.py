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

_MAX_REPLY_TOKENS = 32_768
"""The worst case that is assumed for a reply with no length limit."""
_MAX_TEMPLATE_TOKENS = 4096
"""What a server is assumed to add to a prompt, such as a chat template or a system prompt, until a reply shows it."""
_BATCH_TEMPLATE_TOKENS = 256
"""The same for a batch. A higher guess would split it into several, and each takes hours."""
_COST_MARGIN = 3
"""After a dataset's first replies, the next is assumed to cost at most this many times the highest."""
_SPARE_SHARE = 0.05
"""A job holds this share of the free money beyond its need, so that it seldom has to read and write files."""
_ROUNDING = 1e-9
_FIRST_WAIT_SECONDS = 0.02
_LONGEST_WAIT_SECONDS = 0.5


@dataclass(frozen=True)
class SpendingLimit:
    """A budget, and the models whose spending counts towards it."""

    amount: float
    ledgers: list[Ledger]
    top_level: bool = False


@dataclass
class _DatasetCosts:
    """What one dataset's replies have cost in this job."""

    count: int = 0
    total: float = 0
    highest: float = 0
    in_flight: int = 0
    token_ratio: float = 0
    """The highest ratio of a prompt's real tokens to our rough count."""
    fewest_input_tokens: int | None = None
    """The shortest prompt, as billed. What the server adds to each prompt cannot be more than this."""


class Budget:
    def __init__(
        self, limits: list[SpendingLimit], ledger: Ledger, backend: Backend, seat: Seat, lease_id: str
    ) -> None:
        assert backend.price
        self._limits = limits
        self._ledger = ledger
        self._price: Price = backend.price
        self._batch = backend.in_batches()
        self._activity = seat.activity
        self._shards = [replace(seat, shard=shard).writer for shard in range(seat.shards)]
        self._hold_file = ledger.folder / "holds" / lease_id
        self._held = 0.0
        """The money that this job has set aside and not yet spent."""
        self._reserved = 0.0
        """The part of it that requests in flight may need."""
        self._free = 0.0
        """What was neither spent nor held by others when we last looked."""
        self._in_flight = 0
        self._costs: dict[str, _DatasetCosts] = defaultdict(_DatasetCosts)
        self._request_ended = asyncio.Event()
        self._reserving = asyncio.Lock()
        self._reports_no_tokens = False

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
            self._request_ended.set()
            # Release later, because the reply must be in the journal before other jobs see its money as free.
            asyncio.get_running_loop().call_soon(self._release_if_idle)

    def _charge(self, request: Request, reply: Reply, costs: _DatasetCosts) -> None:
        usage = reply.usage
        if reply.text and not (usage.input_tokens or usage.output_tokens):
            self._reports_no_tokens = True
        if cost := self._price.of(usage):
            self._held -= cost
            costs.count += 1
            costs.total += cost
            costs.highest = max(costs.highest, cost)
            costs.token_ratio = max(costs.token_ratio, usage.input_tokens / prompt_tokens(request))
            costs.fewest_input_tokens = min(usage.input_tokens, costs.fewest_input_tokens or usage.input_tokens)

    def charge_unused(self, usage: Usage) -> None:
        """Count a failed try that was billed. Retries reserve nothing, so this stops them when money is short."""
        cost = self._price.of(usage)
        self._held -= cost
        if self._reserved <= self._held:
            return
        self._hold(self._reserved)
        highest_seen = max(cost, *(costs.highest for costs in self._costs.values()))
        for limit in self._limits:
            if self._in_flight * highest_seen > limit.amount - _spent(limit) + _ROUNDING:
                self._activity.stopped = _used_up_message(limit)

    def _most_input_tokens(self, request: Request, costs: _DatasetCosts) -> int:
        """A text has at most one token for each byte, as spaced digits do. The server's template comes on top."""
        size = prompt_bytes(request)
        if costs.fewest_input_tokens is None:
            return size + (_BATCH_TEMPLATE_TOKENS if self._batch else _MAX_TEMPLATE_TOKENS)
        extrapolated = round(prompt_tokens(request) * costs.token_ratio)
        return extrapolated if self._batch else max(extrapolated, size + costs.fewest_input_tokens)

    def _worst_case_cost(self, request: Request, costs: _DatasetCosts) -> float:
        limit = length_limit(request)
        input_tokens = self._most_input_tokens(request, costs)
        worst = self._price.of(planned_usage(input_tokens, limit or _MAX_REPLY_TOKENS, self._batch))
        seen = self._ledger.highest_costs
        highest_seen = costs.highest or max(seen[writer, request.origin.dataset] for writer in self._shards)
        # Short replies arrive first, so trust the costs seen so far for only twice as many requests.
        if limit is None and highest_seen and costs.in_flight <= 2 * costs.count:
            worst = min(worst, _COST_MARGIN * highest_seen)
        return max(worst, highest_seen)

    async def _reserve(self, request: Request, costs: _DatasetCosts) -> float:
        async with self._reserving:
            wait = _FIRST_WAIT_SECONDS
            while True:
                if self._reports_no_tokens:
                    raise Stop("the server does not report tokens, so `budget` cannot be kept. Remove it to go on.")
                if self._activity.stopped:
                    raise Stop(self._activity.stopped)
                amount = self._worst_case_cost(request, costs)
                if self._reserved + amount <= self._held or self._extend_hold(amount, costs):
                    self._in_flight += 1
                    costs.in_flight += 1
                    self._reserved += amount
                    return amount
                self._request_ended.clear()
                with suppress(TimeoutError):
                    # The jitter keeps two jobs from blocking each other again and again.
                    await asyncio.wait_for(self._request_ended.wait(), wait * random.uniform(0.5, 1))
                wait = min(2 * wait, _LONGEST_WAIT_SECONDS)

    def _extend_hold(self, amount: float, costs: _DatasetCosts) -> bool:
        """Try to hold this much more. False if that must wait for replies in flight, here or in another job."""
        needed = self._reserved + amount
        self._hold(needed + _SPARE_SHARE * max(0, self._free - needed))
        # Holds are read first. Money moves from them to the journals, so it may be counted twice but is never missed.
        others = [self._held_by_others(limit) for limit in self._limits]
        left = [limit.amount - _spent(limit) + _ROUNDING for limit in self._limits]
        self._free = min(unspent - held for unspent, held in zip(left, others, strict=True))
        # While it is the only one at work, a shard leaves room for the others to start.
        kept_for_other_shards = amount if len(self._shards) > 1 and self._in_flight and not any(others) else 0
        if needed + kept_for_other_shards <= self._free:
            if self._held > self._free:
                self._hold(needed)
            return True
        if not self._in_flight:
            self._stop_if_used_up(left, amount, costs)
            # The last requests go one at a time, so only one can pass the budget.
            if not any(held for unspent, held in zip(left, others, strict=True) if unspent - held < needed):
                return True
        self._hold(self._reserved if self._in_flight else 0)
        return False

    def _stop_if_used_up(self, left: list[float], worst_case: float, costs: _DatasetCosts) -> None:
        """`left` is the unspent money of each limit."""
        if self._batch:
            least_needed = worst_case  # Sending the last requests one at a time would take a day for each.
        else:
            average = costs.total / costs.count if costs.count else fmean(self._ledger.recent_costs or [0])
            least_needed = max(min(average, worst_case), 2 * _ROUNDING)
        if min(left) < least_needed:
            self._hold(0)
            self._activity.stopped = _used_up_message(self._limits[left.index(min(left))])
            raise Stop(self._activity.stopped)

    def _held_by_others(self, limit: SpendingLimit) -> float:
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


def _spent(limit: SpendingLimit) -> float:
    return sum(ledger.spent() for ledger in limit.ledgers)


def _used_up_message(limit: SpendingLimit) -> str:
    kind = "top-level budget" if limit.top_level else "budget"
    who = "all models and judges" if limit.top_level else "this model"
    spent = f"{_spent(limit):.4g} spent on {who}, under any name, over all runs"
    return f"the {kind} of {limit.amount:g} is used up ({spent}). Raise `budget` to go on."
