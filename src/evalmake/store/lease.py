"""Leases stop two jobs from sending the same requests, as when a job of an earlier run is still alive.

Each job takes a numbered ticket file in the model's folder, and waits for the jobs with lower numbers whose requests
overlap with its own (Lamport's bakery algorithm). A ticket whose heartbeat has stopped is removed.
"""

import asyncio
import os
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from evalmake.files import read_json
from evalmake.liveness import HeartbeatAge, Process, beating
from evalmake.models.base import Seat

_CLOCK_ERROR_SECONDS = 600
"""How far the clocks of two machines are allowed to differ."""


class Claim(Struct, frozen=True):
    """The content of a ticket file: who holds it, and which requests they send."""

    process: Process
    shard: int
    shards: int
    asks: frozenset[str]
    timeout: float
    """Seconds without a new beat after which the holder counts as gone."""
    beat: int = 0
    id: str = ""
    """Tells a ticket from a later one with the same number."""

    def overlaps(self, other: "Claim") -> bool:
        return bool(self.asks & other.asks) and (self.shards != other.shards or self.shard == other.shard)


class Lease:
    """A numbered ticket that a thread keeps alive. If this process is paused for long, another job removes it."""

    def __init__(self, folder: Path, seat: Seat, timeout: float) -> None:
        self._folder = folder
        self._seat = seat
        self._claim = Claim(Process.this(), seat.shard, seat.shards, seat.asks, timeout, id=os.urandom(8).hex())
        self._ticket: Path | None = None
        self._lock = threading.RLock()

    @property
    def id(self) -> str:
        return self._claim.id

    async def acquire(self) -> None:
        """Take a ticket, and wait for every live holder of a lower one whose requests may be ours too."""
        with self._lock:
            self._ticket = ticket = _take_ticket(self._folder, self._claim)
        for other in _ticket_numbers(self._folder):
            if other < int(ticket.name):
                await _wait_for(self._folder / str(other), self._claim, self._seat)

    def held(self) -> bool:
        with self._lock:
            if not self._ticket or not self._ticket.exists():
                return False
            claim = read_json(self._ticket, Claim)
            return not claim or claim.id == self.id

    def beat(self) -> None:
        with self._lock, suppress(OSError):
            self._claim = msgspec.structs.replace(self._claim, beat=self._claim.beat + 1)
            if self._ticket and self.held():
                with self._ticket.open("r+b") as file:
                    file.write(msgspec.json.encode(self._claim))

    def release(self) -> None:
        if self._ticket and self.held():
            self._ticket.unlink(missing_ok=True)


@asynccontextmanager
async def lease(folder: Path, seat: Seat, timeout: float) -> AsyncIterator[Lease]:
    ours = Lease(folder, seat, timeout)
    try:
        with beating(ours.beat, min(timeout / 5, 5)):
            await ours.acquire()
            yield ours
    finally:
        ours.release()


def live_leases(folder: Path) -> set[str]:
    """The ids of the leases on a model that some job may still hold."""
    live = set()
    for ticket in folder.glob("*"):
        with suppress(FileNotFoundError):
            claim = read_json(ticket, Claim)
            age = time.time() - ticket.stat().st_mtime
            if claim and not claim.process.known_dead() and age < claim.timeout + _CLOCK_ERROR_SECONDS:
                live.add(claim.id)
    return live


def _ticket_numbers(folder: Path) -> list[int]:
    return sorted(int(path.name) for path in folder.iterdir() if path.name.isdigit())


def _take_ticket(folder: Path, claim: Claim) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    while True:
        number = max(_ticket_numbers(folder), default=0) + 1
        ticket = folder / str(number)
        with suppress(FileExistsError):
            with ticket.open("xb") as file:
                file.write(msgspec.json.encode(claim))
            if _ticket_numbers(folder)[-1] == number:
                return ticket
            ticket.unlink()  # The holder of a higher one may have looked before ours existed.


async def _wait_for(ticket: Path, ours: Claim, seat: Seat) -> None:
    age = HeartbeatAge()
    while ticket.exists():
        theirs = read_json(ticket, Claim)
        is_dead = theirs is not None and theirs.process.known_dead()
        if theirs and not is_dead and not theirs.overlaps(ours):
            break
        if is_dead or age.update(theirs) > (theirs or ours).timeout:
            ticket.unlink(missing_ok=True)
            break
        if theirs:
            seat.activity.waiting_for_lease = True
            seat.activity.note = (
                f"waiting for process {theirs.process.pid} on {theirs.process.host}, which asks the same model"
            )
        await asyncio.sleep(0.05)
    seat.activity.waiting_for_lease = False
    seat.activity.note = ""
