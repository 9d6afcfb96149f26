"""Opens a configured model, wrapped so that it starts only when needed and no reply is paid for twice.

A request passes through these wrappers in this order, and its reply comes back through them in reverse:

1. `parsing` (models/base.py) splits the reasoning from the answer, and cuts the answer at a stop string.
2. `CachedModel` (store/cached.py) returns the stored reply if there is one, and stores a new one.
3. `keeping_steps` (models/tools.py) answers a request that only stores a step of an episode.
4. `Budget.ask` (store/budget.py) reserves the money for it. Only with a `budget`.
5. `ModelGuard` (store/guard.py) stops the model if its server now holds other weights. Only for remote models.
6. `LazyModel` (this file) opens the back end at the first request.
7. The back end. For an API, models/backends/api/connect.py builds it from `RetryLoop` (models/retry.py), then
   `Client` (models/backends/api/client.py), which waits for `RateLimiter` (models/limits/rate_limiter.py).

A back end whose replies are not stored, such as a replay, has only 1, 3, 6 and 7.
"""

import asyncio
import errno
import math
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from evalmake.errors import describe
from evalmake.files import digest
from evalmake.models.base import Backend, Failed, Model, Seat, Stop, parsing
from evalmake.models.tools import keeping_steps
from evalmake.records import Reply, Request, Usage
from evalmake.store.budget import Budget, SpendingLimit
from evalmake.store.cached import CachedModel
from evalmake.store.folders import confirm_folder, find_folder, model_folder
from evalmake.store.guard import ModelGuard
from evalmake.store.journals import Journals, key_of
from evalmake.store.lease import lease
from evalmake.store.spending import Ledger, ledgers

_READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)


@dataclass(frozen=True)
class StoreSettings:
    root: Path
    lease_timeout: float
    budget: float | None
    """The most that all `backends` may cost together."""
    backends: list[Backend]


class LazyModel:
    """Opens the back end at the first request, so that a rerun from the store loads no weights and needs no server."""

    def __init__(self, backend: Backend, seat: Seat, stack: AsyncExitStack) -> None:
        self._backend = backend
        self._seat = seat
        self._stack = stack
        self._opening = asyncio.Lock()
        self._model: Model | None = None
        self._error = ""

    def open_in_background(self) -> None:
        """An error is kept for the first request. If none comes, nothing waits for the opening."""
        self._stack.callback(asyncio.create_task(self._try_to_open()).cancel)

    async def __call__(self, request: Request) -> Reply:
        model = self._model or await self._open()
        try:
            return await model(request)
        except OSError as error:
            # For example, a missing image. The outer wrappers would take an OSError for a failure of the store.
            raise Failed(describe(error)) from None

    async def _open(self) -> Model:
        await self._try_to_open()
        if not self._model:
            raise Stop(self._error)
        return self._model

    async def _try_to_open(self) -> None:
        async with self._opening:
            if not self._model and not self._error:
                try:
                    self._model = await self._stack.enter_async_context(self._backend.open(self._seat))
                except Exception as error:
                    self._error = describe(error)


@asynccontextmanager
async def open_model(
    backend: Backend, seat: Seat, settings: StoreSettings, may_ask: bool = True
) -> AsyncIterator[Model]:
    async with AsyncExitStack() as stack:
        yield parsing(await _open(stack, backend, seat, settings, may_ask), backend.reasoning_markers)


@asynccontextmanager
async def open_judges(
    backends: dict[str, Backend], run: str, settings: StoreSettings
) -> AsyncIterator[dict[str, Model]]:
    """The judges by name. Judges that are the same model share one instance, with the lowest of their budgets."""
    ids = {name: digest(judge.identity() if judge.stored else name) for name, judge in backends.items()}
    async with AsyncExitStack() as stack:
        opened: dict[str, Model] = {}
        # Every process takes its leases in the same order, so that two of them cannot deadlock.
        for name in sorted(backends, key=lambda name: (ids[name], backends[name].budget or math.inf, name)):
            if ids[name] not in opened:
                seat = Seat(name, settings.root, run=run, judging=True, asks=frozenset(["verdicts"]))
                opened[ids[name]] = await _open(stack, backends[name], seat, settings, may_ask=True)
        yield {name: parsing(opened[ids[name]], judge.reasoning_markers) for name, judge in backends.items()}


async def _open(stack: AsyncExitStack, backend: Backend, seat: Seat, settings: StoreSettings, may_ask: bool) -> Model:
    if not backend.stored:
        return keeping_steps(LazyModel(backend, seat, stack))
    if not may_ask:
        return _read_only_model(stack, backend, seat, "the target `score` asks for none")
    opened_early = None
    if backend.has_slow_identity():
        # New weights have to be hashed, and probably have no stored replies. So load them in the meantime.
        opened_early = LazyModel(backend, seat, stack)
        opened_early.open_in_background()
        identity = await asyncio.to_thread(backend.identity)
    else:
        identity = backend.identity()
    folder = model_folder(seat.store, identity)
    try:
        confirm_folder(folder, identity)
    except OSError as error:
        if error.errno not in _READ_ONLY:
            raise
        return _read_only_model(stack, backend, seat, f"none can be stored, because {seat.store} is read-only")
    seat = replace(seat, folder=folder)
    our_lease = await stack.enter_async_context(lease(folder / "leases", seat, settings.lease_timeout))
    journals = stack.enter_context(closing(Journals(folder, seat.writer)))
    unused = stack.enter_context(closing(Journals(folder, seat.writer, "broken")))
    budget = _budget(backend, seat, settings, our_lease.id)
    seat = replace(seat, billed=partial(_bill_unused, seat, unused, budget))

    model: Model = opened_early or LazyModel(backend, seat, stack)
    if backend.remote:
        model = stack.enter_context(closing(ModelGuard(model, backend, seat, journals)))
    if budget:
        stack.callback(budget.close)
        model = partial(budget.ask, model)
    cached = CachedModel(keeping_steps(model), backend, journals, seat, may_ask=True)
    stack.callback(asyncio.create_task(cached.watch_lease(our_lease)).cancel)
    return cached


def _read_only_model(stack: AsyncExitStack, backend: Backend, seat: Seat, reason: str) -> Model:
    """A model that only reads the store. A request without a stored reply fails."""

    async def refuse(request: Request) -> Reply:
        raise Failed(f"no reply is stored, and {reason}")

    journals = stack.enter_context(closing(Journals(find_folder(seat.store, backend.identity()))))
    return CachedModel(refuse, backend, journals, seat, may_ask=False)


def _budget(backend: Backend, seat: Seat, settings: StoreSettings, lease_id: str) -> Budget | None:
    if not backend.price or not (backend.price.input or backend.price.output):
        return None
    if not (backend.budget or settings.budget):
        return None
    all_ledgers = ledgers(seat.store, settings.backends)
    ledger = all_ledgers.setdefault(seat.folder, Ledger(seat.folder, backend.price))
    limits = []
    if backend.budget:
        limits.append(SpendingLimit(backend.budget, [ledger]))
    if settings.budget:
        limits.append(SpendingLimit(settings.budget, list(all_ledgers.values()), top_level=True))
    return Budget(limits, ledger, backend, seat, lease_id)


def _bill_unused(seat: Seat, unused: Journals, budget: Budget | None, request: Request, usage: Usage) -> None:
    """Record a reply that was paid for and is not used."""
    tokens = usage.input_tokens + usage.output_tokens
    if not tokens:
        return
    seat.activity.unused_tokens += tokens
    try:
        unused.add(key_of(request), request, Reply(outcome="failed", usage=usage))
        if budget:
            budget.charge_unused(usage)
    except OSError as error:
        seat.activity.stopped = describe(error)
