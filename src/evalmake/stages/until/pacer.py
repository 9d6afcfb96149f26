"""An inference job's side of `until`: it asks in the seeded order, a little ahead of what the watcher needs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from msgspec.structs import replace

from evalmake.files import read_json
from evalmake.models.base import Model, Seat, Stop
from evalmake.plan.order import read_order
from evalmake.plan.plan import Plan
from evalmake.progress.demand import POLL_SECONDS, Demand, Mailbox
from evalmake.progress.heartbeat import RunState
from evalmake.records import Prediction, Reply, Request, Sample
from evalmake.store.cached import NotStored

_MIN_LEAD = 2
_MAX_LEAD = 6
"""A job asks as far ahead as it has come, within these multiples of its request pool. A longer lead wastes more at the
stop. A shorter one leaves the pool idle behind each slow reply."""
_LEAD_SHARE = 0.1
"""The lead is also at least this share of what is needed, so that stored replies need few exchanges."""
_LOCAL_POOL = 32
"""A local model's `max_workers` is only a ceiling. It computes fewer at once, and the rest would wait in its queue."""


class Pacer:
    """Says when one shard may begin each sample. What it asks beyond the stopping point is stored, and not scored."""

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
        """The rank and repeat of each row that has begun and has no prediction, in the order of asking."""
        self._ranks: dict[str | int, int] = {}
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
        self._error = self._seat.activity.stopped or self._error

    @property
    def has_stopped(self) -> bool:
        return self._demand.stop or bool(self._error)

    async def _wait_until(self, condition: Callable[[], bool]) -> bool:
        """False if the asking ends first."""
        while not self.has_stopped:
            if self._demand.do_not_wait or condition():
                return True
            self._on_wait()
            await self._changed.wait()
        return False

    async def may_begin(self, rank: int, sample: Sample, repeat: int) -> bool:
        """Wait for this row's turn. False if it is not to be asked, and neither is any later one."""
        self._unanswered[rank, repeat] = None
        if self.is_replaying:
            self._ranks.setdefault(sample.id, rank)
        return await self._wait_until(lambda: rank < self._demand.needed + self._lead())

    def _lead(self) -> float:
        needed = self._demand.needed
        return max(min(needed, _MAX_LEAD * self._pool), _MIN_LEAD * self._pool, _LEAD_SHARE * needed)

    def _owes_needed_row(self) -> bool:
        first_rank, _ = next(iter(self._unanswered))
        return first_rank < self._demand.needed

    def around(self, model: Model) -> Model:
        """The model, with its first new request held back until that is certain to be used."""

        async def stored_first(request: Request) -> Reply:
            if not self.is_replaying:
                return await model(request)
            try:
                return await model(replace(request, origin=replace(request.origin, stored_only=True)))
            except NotStored:
                rank = self._ranks.get(request.origin.id, 0)
            if not await self._wait_until(lambda: not self.is_replaying or rank < self._demand.needed):
                raise Stop(self._error or "no more replies are needed")
            self.is_replaying = False
            return await model(request)

        return stored_first

    def post(self, rank: int, repeat: int, prediction: Prediction) -> None:
        del self._unanswered[rank, repeat]
        self._unposted.append((rank, prediction))

    async def why_unfinished(self) -> str:
        """After the last reply: empty if the watcher has all that it will use. A fault beyond that does not matter."""
        self._exchange()
        if self._unanswered:
            await self._wait_until(self._owes_needed_row)
        if self._demand.stop or not self._unanswered:
            return ""
        if not self._seat.activity.stopped:  # An interrupted job may be started again.
            self._mailbox.give_up()
        return self._error or "not all the needed samples were asked"
