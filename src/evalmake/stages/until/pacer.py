"""An inference job's side of `until`: it asks in the seeded order, a little ahead of what the watcher needs."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from msgspec.structs import replace

from evalmake.files import read_json
from evalmake.models.base import Model, Seat, Stop
from evalmake.plan.order import read_order
from evalmake.plan.plan import Plan
from evalmake.progress.demand import POLL_SECONDS, Demand, GiveUp, Mailbox
from evalmake.progress.heartbeat import RunState
from evalmake.records import Prediction, Reply, Request, Sample
from evalmake.store.cached import NotStored

_MIN_POOLS = 2
_MAX_POOLS = 6
"""The lookahead equals what is needed so far, kept between these multiples of the request pool. A longer one wastes
more at the stop. A shorter one leaves the pool idle behind each slow reply."""
_MIN_SHARE = 0.1
"""The lookahead is also at least this share of what is needed, so that stored replies take few exchanges."""
_LOCAL_POOL = 32
"""A local model's `max_workers` is only a ceiling. It computes fewer at once, and the rest would wait in its queue."""


class Pacer:
    """Says when one shard may begin each sample. Replies beyond the stopping point are stored, and not scored."""

    def __init__(self, plan: Plan, seat: Seat, dataset: str, on_wait: Callable[[], None]) -> None:
        """`on_wait` is called when the shard has nothing to send, so that the job's next dataset can use the pool."""
        backend = plan.config.models[seat.name]
        self.order = read_order(plan, dataset).indexes
        self.is_replaying = True
        """True until a reply that the store lacks is needed. So a repeated run pays for nothing ahead of its stop."""
        self._plan = plan
        self._seat = seat
        self._dataset = dataset
        self._on_wait = on_wait
        self._mailbox = Mailbox(plan, seat.name, dataset)
        self._repeats = plan.config.datasets[dataset].repeats
        pool = backend.workers(seat) if backend.remote else min(backend.workers(seat), _LOCAL_POOL)
        self._pool = pool * seat.shards / self._repeats
        """The samples that all the model's shards work on at once."""
        self._demand = Demand()
        self._error = ""
        self._changed = asyncio.Event()
        self._unposted: list[tuple[int, Prediction]] = []
        self._unanswered: dict[tuple[int, int], None] = {}
        """The position and repeat of each row that has begun and has no prediction, in the order of asking."""
        self._positions: dict[str | int, int] = {}
        """By id, while replaying."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._exchange()
        polling = asyncio.create_task(self._keep_exchanging())
        try:
            yield
        finally:
            polling.cancel()

    async def _keep_exchanging(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                self._exchange()
            except OSError as error:
                self._error = str(error)
            self._changed.set()
            self._changed.clear()

    def _exchange(self) -> None:
        """Post the new predictions, and read what the watcher wants."""
        if self._unposted:
            self._mailbox.post(self._unposted)
            self._unposted = []
        # The state is read first: a watcher that it shows as ended has written its last demand.
        state = read_json(self._plan.folder.state, RunState)
        self._demand = read_json(self._plan.folder.demand(self._seat.name, self._dataset), Demand) or self._demand
        if state and not state.watcher_unfinished:
            self._error = "the watcher, which decides when to stop, has ended"
        if self._seat.activity.stopped and self._run_is_over(state):
            self._error = self._seat.activity.stopped

    def _run_is_over(self, state: RunState | None) -> bool:
        """A model also stops for causes of its own, such as its budget. The watcher may not need more of it."""
        folder = self._plan.folder
        return folder.stop.exists() or not folder.plan.exists() or bool(state and state.driver.known_dead())

    def is_unwanted(self, position: int) -> bool:
        """A job that is started again after the stop still writes the rows before it, which the store has."""
        if self._demand.stop:
            return position >= self._demand.needed
        return bool(self._error)

    async def _wait_for_turn(self, position: int, lookahead: Callable[[], float]) -> bool:
        """Wait until the position is within the lookahead of what is needed. False if it never will be."""
        while not self.is_unwanted(position):
            if self._demand.do_not_wait or position < self._demand.needed + lookahead():
                return True
            self._on_wait()
            await self._changed.wait()
        return False

    async def may_begin(self, position: int, sample: Sample, repeat: int) -> bool:
        """Wait for this row's turn. False if it is not to be asked, and neither is any later one."""
        self._unanswered[position, repeat] = None
        if self.is_replaying:
            self._positions.setdefault(sample.id, position)
        return await self._wait_for_turn(position, self._lookahead)

    def _lookahead(self) -> float:
        needed = self._demand.needed
        return max(min(needed, _MAX_POOLS * self._pool), _MIN_POOLS * self._pool, _MIN_SHARE * needed)

    def around(self, model: Model) -> Model:
        """The model, with its first new request held back until that is certain to be used."""

        async def stored_first(request: Request) -> Reply:
            if not self.is_replaying:
                return await model(request)
            try:
                return await model(replace(request, origin=replace(request.origin, stored_only=True)))
            except NotStored:
                position = self._positions.get(request.origin.id, 0)
            if not await self._wait_for_turn(position, lambda: 0 if self.is_replaying else math.inf):
                raise Stop(self._error or "no more replies are needed")
            self.is_replaying = False
            return await model(request)

        return stored_first

    def post(self, position: int, repeat: int, prediction: Prediction) -> None:
        del self._unanswered[position, repeat]
        self._unposted.append((position, prediction))

    async def why_unfinished(self, fault: str) -> str:
        """Why a needed row is missing, or empty. Call it after the last reply, with any error that ended the asking."""
        self._exchange()
        if not self._unanswered:
            return ""
        position, _ = next(iter(self._unanswered))
        await self._wait_for_turn(position, lambda: 0)
        if self._error and not self._demand.stop:
            return self._error
        reason = fault or "not all the needed samples were asked"
        self._mailbox.give_up(self._seat.shard, GiveUp(position, reason))
        return reason if position < self._demand.needed else ""
