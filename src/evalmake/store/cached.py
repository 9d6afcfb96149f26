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
"""After this many draws, rejection sampling keeps the last. This affects under 0.4% of replies for any model."""
_DRAW_STRIDE = 1_000_003
"""Each extra draw adds this to the repeat number, so that it gets its own seed."""
_LEASE_CHECK_SECONDS = 1


class NotStored(Exception):
    """A request that is `stored_only` has no stored reply."""


class CachedModel:
    """Serves replies from the store, and stores new ones. Equal requests in flight are sent only once."""

    def __init__(self, model: Model, backend: Backend, journals: Journals, seat: Seat, may_ask: bool) -> None:
        self._model = model
        self._backend = backend
        self._journals = journals
        self._seat = seat
        self._may_ask = may_ask
        self._in_flight: dict[str, asyncio.Event] = {}
        self._server_fixed: dict[tuple[str, str, bool], bool] = {}
        """For each group of stored replies: whether they came from a faulty server that has been fixed since."""
        self._probing = asyncio.Lock()
        self._lease_held = asyncio.Event()
        self._lease_held.set()
        self._asking: set[asyncio.Task[Any]] = set()
        self._cancelled_for_lease: set[asyncio.Task[Any]] = set()

    async def __call__(self, request: Request) -> Reply:
        key = key_of(request)
        while done := self._in_flight.get(key):
            await done.wait()
        self._in_flight[key] = asyncio.Event()
        try:
            entry = None
            while not entry:
                await self._lease_held.wait()
                entry = await self._answer(look_up(self._journals, self._backend, key, request), request)
            return replace(entry.reply, time=entry.time)
        finally:
            self._in_flight.pop(key).set()

    async def _answer(self, found: Lookup, request: Request) -> JournalEntry | None:
        """None means that the store has changed, and must be looked at again."""
        if not found.entry:
            if request.origin.stored_only and not request.call:
                raise NotStored
            return await self._ask_and_store(found, request)
        run = self._journals.run_of(found.entry)
        if run == self._seat.run or request.call:
            return found.entry
        # A prompt that was too long may fit now, so those form a group of their own.
        group = (run, found.entry.dataset, _is_free_rejection(found.entry.reply))
        if group not in self._server_fixed:
            async with self._probing:
                if group not in self._server_fixed:
                    fresh = await self._probe(found.entry, request)
                    self._server_fixed[group] = fresh is not None
                    if fresh:
                        return self._store(found.key, request, fresh)
        if self._server_fixed.get(group):
            return await self._ask_and_store(found, request)
        self._seat.activity.reused += 1
        self._seat.activity.reused_days.add(found.entry.time // 86400)
        return found.entry

    async def _probe(self, entry: JournalEntry, request: Request) -> Reply | None:
        """If the stored reply may be the server's fault, ask again. Returns the new reply if it is a good one."""
        if not (self._may_ask and self._backend.remote and self._is_in_doubt(entry)):
            return None
        try:
            reply = redacted(await self._model(request))
        except (Failed, Stop):
            return None  # The stored reply stands, so that a rerun works without the server.
        if symptom(reply) == symptom(entry.reply) or symptom(reply) in ("empty", "too_long"):
            self._seat.billed(request, reply.usage)
            return None
        return reply

    def _is_in_doubt(self, entry: JournalEntry) -> bool:
        if _is_free_rejection(entry.reply) and not self._backend.in_batches():
            return True
        if self._seat.judging and not is_plain_fault(entry.reply):
            return False  # A judge may well give the same verdict in the same words every time.
        others = self._journals.stored_with(entry)
        return all_show_a_fault((other.key, other.reply) for other in others if not other.reply.step)

    async def _ask_and_store(self, found: Lookup, request: Request) -> JournalEntry | None:
        """Returns None if the request was cancelled because this process lost its lease."""
        task = asyncio.current_task()
        assert task
        self._asking.add(task)
        try:
            return self._store(found.key, request, await self._draw_long_enough(request, found.longer_than))
        except asyncio.CancelledError:
            if task in self._cancelled_for_lease and task.uncancel() == 0:
                return None
            raise
        finally:
            self._asking.discard(task)
            self._cancelled_for_lease.discard(task)

    async def _draw_long_enough(self, request: Request, longer_than: int) -> Reply:
        """Ask. Under sampling, ask again until the reply has more than `longer_than` tokens (see `lookup.py`)."""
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

    def _store(self, key: str, request: Request, reply: Reply) -> JournalEntry:
        try:
            return self._journals.add(key, request, reply)
        except OSError as error:
            # Stop now, or the next request would be paid for and could not be stored either.
            self._seat.activity.stopped = describe(error)
            raise

    async def watch_lease(self, lease: Lease) -> None:
        """Runs until cancelled. While this process was paused, another may have taken over and stored our replies."""
        while True:
            await asyncio.sleep(_LEASE_CHECK_SECONDS)
            if lease.held():
                continue
            self._lease_held.clear()
            if not self._backend.in_batches():  # A batch is paid for already.
                self._cancelled_for_lease |= self._asking
                for task in self._asking:
                    task.cancel()
            try:
                await lease.acquire()
                self._journals.refresh()
            except OSError as error:
                self._seat.activity.stopped = describe(error)
                return
            finally:
                self._lease_held.set()


def _is_free_rejection(reply: Reply) -> bool:
    """True if the server refused the prompt as too long. That bills nothing, so it is cheap to try again."""
    return reply.outcome == "too_long" and not reply.usage.input_tokens
