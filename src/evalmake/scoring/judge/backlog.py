"""Backpressure for judging: a row is begun only when its judges have room, so memory follows their `max_workers`."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from evalmake.records import Request

_MAX_CALLS_FOR_EACH_REQUEST = 32
"""Equal calls are sent as one request, as when many models give the same reply. But each of them takes memory."""
_CHARACTERS_FOR_EACH_REQUEST = 50_000


class Backlog:
    """The calls that wait for one judge, from all models and datasets."""

    def __init__(self, max_requests: int) -> None:
        self.max_characters_waiting = _CHARACTERS_FOR_EACH_REQUEST * max_requests
        """How much of the judge's words a dataset may hold in finished rows, while an earlier row is slow."""
        self._max_requests = max_requests
        self._calls = 0
        self._calls_by_request = Counter[int]()
        self._has_room = asyncio.Event()
        self._has_room.set()

    async def wait_for_room(self) -> None:
        await self._has_room.wait()

    @contextmanager
    def counting(self, request: Request) -> Iterator[None]:
        """A call never waits here. A row that was begun makes all its calls, so rows cannot block each other."""
        key = hash(msgspec.json.encode(request.messages))
        self._add(key, 1)
        try:
            yield
        finally:
            self._add(key, -1)

    def _add(self, key: int, calls: int) -> None:
        self._calls += calls
        self._calls_by_request[key] += calls
        if not self._calls_by_request[key]:
            del self._calls_by_request[key]
        requests = len(self._calls_by_request)
        if requests < self._max_requests and self._calls < _MAX_CALLS_FOR_EACH_REQUEST * self._max_requests:
            self._has_room.set()
        else:
            self._has_room.clear()
