"""A model that is asked only for the replies that the store lacks."""

import asyncio
from typing import Any

from msgspec.structs import replace

from evalmake.errors import describe
from evalmake.models.base import Backend, Failed, Model, Seat, Stop
from evalmake.records import Reply, Request
from evalmake.secrets import redacted
from evalmake.store.journals import JournalEntry, Journals, key_of
from evalmake.store.lease import Lease
from evalmake.store.lookup import Lookup, is_sampled, is_too_short, look_up
from evalmake.store.suspect import all_show_a_fault, is_plain_fault, symptom

MAX_DRAWS = 100
"""Rejection sampling keeps its last draw after so many. That happens to under 0.4% of replies, whatever the model."""
_DRAW_STRIDE = 1_000_003
"""A further draw is sent as a far-off repeat, so that it gets a seed of its own."""
_LEASE_CHECK_SECONDS = 1


class CachedModel:
    """Equal requests in flight are asked once."""

    def __init__(self, model: Model, backend: Backend, journals: Journals, seat: Seat, may_ask: bool) -> None:
        self._model = model
        self._backend = backend
        self._journals = journals
        self._seat = seat
        self._may_ask = may_ask
        self._in_flight: dict[str, asyncio.Event] = {}
        self._mended: dict[tuple[str, str], bool] = {}
        """By run and dataset: whether its replies came from a broken server that now works."""
        self._probing = asyncio.Lock()
        self._leased = asyncio.Event()
        self._leased.set()
        self._asking: set[asyncio.Task[Any]] = set()
        self._recalled: set[asyncio.Task[Any]] = set()

    async def __call__(self, request: Request) -> Reply:
        key = key_of(request)
        while landed := self._in_flight.get(key):
            await landed.wait()
        self._in_flight[key] = asyncio.Event()
        try:
            entry = None
            while not entry:
                await self._leased.wait()
                entry = await self._answer(look_up(self._journals, self._backend, key, request), request)
            return replace(entry.reply, time=entry.time)
        finally:
            self._in_flight.pop(key).set()

    async def _answer(self, found: Lookup, request: Request) -> JournalEntry | None:
        """None means that the store has changed, and must be looked at again."""
        if not found.entry:
            return await self._ask_unless_recalled(found, request)
        run = self._journals.run_of(found.entry)
        if run == self._seat.run:
            return found.entry
        group = (run, found.entry.dataset)
        if group not in self._mended and not request.call:
            async with self._probing:
                if group not in self._mended:
                    fresh = await self._probe(found.entry, request)
                    self._mended[group] = fresh is not None
                    if fresh:
                        return self._keep(found.key, request, fresh)
        if self._mended.get(group):
            return await self._ask_unless_recalled(found, request)
        self._seat.activity.reused += 1
        self._seat.activity.reused_days.add(found.entry.time // 86400)
        return found.entry

    async def _probe(self, entry: JournalEntry, request: Request) -> Reply | None:
        """If a run stored only a broken server's replies for this dataset, ask again. Gives a sound reply."""
        if not (self._may_ask and self._backend.remote):
            return None
        if self._seat.judging and not is_plain_fault(entry.reply):
            return None  # A judge may well give one verdict, in the same words, every time.
        if not all_show_a_fault((other.key, other.reply) for other in self._journals.stored_with(entry)):
            return None
        try:
            reply = redacted(await self._model(request))
        except (Failed, Stop):
            return None  # A rerun needs no server.
        if symptom(reply) == symptom(entry.reply) or symptom(reply) in ("empty", "too_long"):
            self._seat.billed(request, reply.usage)
            return None
        return reply

    async def _ask_unless_recalled(self, found: Lookup, request: Request) -> JournalEntry | None:
        task = asyncio.current_task()
        assert task
        self._asking.add(task)
        try:
            return self._keep(found.key, request, await self._draw(request, found.longer_than))
        except asyncio.CancelledError:
            if task in self._recalled and task.uncancel() == 0:
                return None
            raise
        finally:
            self._asking.discard(task)
            self._recalled.discard(task)

    async def _draw(self, request: Request, longer_than: int) -> Reply:
        """Ask. Under sampling, ask again until the reply has more than so many tokens (see `lookup.py`)."""
        reply = await self._ask(request)
        for draw in range(1, MAX_DRAWS):
            if not (is_too_short(reply, longer_than) and is_sampled(request, reply)):
                break
            self._seat.billed(request, reply.usage)
            reply = await self._ask(replace(request, repeat=request.repeat + draw * _DRAW_STRIDE))
        return reply

    async def _ask(self, request: Request) -> Reply:
        if self._seat.activity.stopped:
            raise Stop(self._seat.activity.stopped)
        return redacted(await self._model(request))

    def _keep(self, key: str, request: Request, reply: Reply) -> JournalEntry:
        try:
            return self._journals.add(key, request, reply)
        except OSError as error:
            # At once: this reply's worker is free already, and would pay for another that could not be kept.
            self._seat.activity.stopped = describe(error)
            raise

    async def watch_lease(self, lease: Lease) -> None:
        """Runs until cancelled. While this process was paused, another may have taken over and stored our replies."""
        while True:
            await asyncio.sleep(_LEASE_CHECK_SECONDS)
            if lease.held():
                continue
            self._leased.clear()
            if not self._backend.in_batches():  # A batch is paid for already.
                self._recalled |= self._asking
                for task in self._asking:
                    task.cancel()
            try:
                await lease.acquire()
                self._journals.refresh()
            except OSError as error:
                self._seat.activity.stopped = describe(error)
                return
            finally:
                self._leased.set()
