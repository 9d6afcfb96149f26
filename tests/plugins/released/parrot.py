from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from evalmake.models.base import Backend, Model, Seat
from evalmake.models.retry import Retrying
from evalmake.records import Reply, Request


class Parrot(Backend, frozen=True, kw_only=True):
    """Always says the same."""

    parrot: str
    """What it says."""

    def identity(self) -> dict[str, Any]:
        return {"parrot": self.parrot}

    @asynccontextmanager
    async def open(self, seat: Seat) -> AsyncIterator[Model]:
        async def ask(request: Request) -> Reply:
            return Reply(text=self.parrot)

        yield Retrying(ask, self.workers(seat), retries=10, activity=seat.activity)


BACKEND = Parrot
