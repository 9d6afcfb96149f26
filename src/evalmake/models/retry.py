"""The one retry loop, and the limit on workers. A request frees its worker while it waits to be retried.

A retryable error (`Passing`) uses one of the request's retries. An outage of the server uses none: the requests wait,
and take turns to find out whether it is back. With `retries: 0` the user wants no second try, so there is no such wait.
"""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from evalmake.models.protocol import (
    Activity,
    CostlyFailure,
    Failed,
    InternalError,
    Model,
    Passing,
    RateLimitError,
    Stop,
    Unreachable,
)
from evalmake.records import Reply, Request

T = TypeVar("T")

MAX_THROTTLED_SECONDS = 3600
"""How long one request may keep getting rate limit errors."""
MAX_OUTAGE_SECONDS = 35 * 60
_FAULTS_BEFORE_HEALTH_CHECK = 5
_MAX_OUTAGES = 5
"""For one request. One that is caught in more is likely to be what crashes the server."""


def backoff(attempt: int) -> float:
    return min(0.05 * 2.0 ** min(attempt, 20), 30) * random.uniform(0.7, 1)


@dataclass(eq=False)
class _Attempts:
    """The errors that one request has had so far."""

    faults: int = 0
    first_fault: float = 0
    replies_before_fault: int = 0
    costly_faults: int = 0
    throttles: int = 0
    first_throttle: float = 0
    outages: int = 0
    last_outage: "_Outage | None" = None


class _Outage:
    def __init__(self) -> None:
        self.began = time.monotonic()
        self.ended = asyncio.Event()
        self.turn = asyncio.Lock()


class RetryLoop:
    def __init__(
        self, workers: int, retries: int, activity: Activity, is_up: Callable[[], Awaitable[bool]] | None = None
    ) -> None:
        """`is_up` tells a request that always fails from an outage. Without it, lasting faults count as an outage."""
        self._retries = retries
        self._activity = activity
        self._is_up = is_up
        self._workers = asyncio.Semaphore(workers)
        self._stopped = asyncio.Event()
        self._last_reply = -math.inf
        self._replies = 0
        self._failing: set[_Attempts] = set()
        self._known_up = -math.inf
        """When the latest request that got an answer was sent."""
        self._known_down = -math.inf
        self._checking = asyncio.Lock()
        self._outage: _Outage | None = None

    async def run(self, step: Callable[[], Awaitable[T]]) -> T:
        attempts = _Attempts()
        try:
            return await self._retry_until_done(step, attempts)
        finally:
            self._failing.discard(attempts)

    async def _retry_until_done(self, step: Callable[[], Awaitable[T]], attempts: _Attempts) -> T:
        while True:
            try:
                return await self._attempt(step)
            except RateLimitError as error:
                await _wait(self._stopped, self._throttle_delay(error, attempts))
            except Passing as error:
                if await self._is_outage(error, attempts):
                    await self._wait_for_server(error, attempts)
                else:
                    await _wait(self._stopped, self._retry_delay(error, attempts))

    async def _attempt(self, step: Callable[[], Awaitable[T]]) -> T:
        async with self._workers:
            if self._activity.stopped:
                raise self._stop_model(self._activity.stopped)
            sent = time.monotonic()
            try:
                result = await step()
            except Stop as stop:
                raise self._stop_model(str(stop)) from None
            self._last_reply = time.monotonic()
            self._replies += 1
            self._saw_server_up(sent)
            return result

    def _throttle_delay(self, error: RateLimitError, attempts: _Attempts) -> float:
        attempts.throttles += 1
        attempts.first_throttle = attempts.first_throttle or time.monotonic()
        delay = backoff(attempts.throttles + 2) if error.wait is None else error.wait
        if time.monotonic() + delay - attempts.first_throttle > MAX_THROTTLED_SECONDS:
            reason = f"the limit does not lift within an hour: {error}"
            only_this_request = self._last_reply > attempts.first_throttle and delay < MAX_THROTTLED_SECONDS
            if only_this_request:
                raise Failed(reason) from None
            raise self._stop_model(reason) from None
        return delay

    def _retry_delay(self, error: Passing, attempts: _Attempts) -> float:
        if self._is_last_try(error, attempts):
            reason = f"{error} (tried {attempts.faults + 1} times)"
            if isinstance(error, Unreachable):
                raise self._stop_model(reason) from None
            raise Failed(reason) from None
        self._activity.retries += 1
        self._activity.note = f"last retry: {error}"
        delay = max(backoff(attempts.faults), min(error.wait or 0, 60))
        attempts.faults += 1
        if isinstance(error, CostlyFailure):
            attempts.costly_faults += 1
        return delay

    def _is_last_try(self, error: Passing, attempts: _Attempts) -> bool:
        if isinstance(error, CostlyFailure) and attempts.costly_faults >= error.max_retries:
            return True
        return attempts.faults >= self._retries

    async def _is_outage(self, error: Passing, attempts: _Attempts) -> bool:
        """Whether the fault is the server's, and not this request's."""
        now = time.monotonic()
        if not attempts.first_fault:
            attempts.first_fault = now
            attempts.replies_before_fault = self._replies
            self._failing.add(attempts)
        if self._last_reply == -math.inf or self._retries == 0:
            return False
        if isinstance(error, Unreachable):
            return True
        if not self._outage:
            lasting = attempts.faults >= _FAULTS_BEFORE_HEALTH_CHECK or self._is_last_try(error, attempts)
            if not lasting or self._other_requests_succeed(error, attempts):
                return False
        if not self._is_up:
            return True
        async with self._checking:
            # A check that ended while this request waited for the lock serves it too.
            if max(self._known_up, self._known_down) < now and not self._activity.stopped:
                async with self._workers:
                    is_up = await self._is_up()
                if is_up:
                    self._saw_server_up(time.monotonic())
                else:
                    self._known_down = time.monotonic()
        return self._known_down > self._known_up

    def _other_requests_succeed(self, error: Passing, attempts: _Attempts) -> bool:
        if self._known_up > attempts.first_fault:
            return True
        # Replies that were already on their way are weaker proof, but they spare a health check in a small dataset.
        replies_since = self._replies - attempts.replies_before_fault
        return isinstance(error, InternalError) and replies_since > len(self._failing)

    async def _wait_for_server(self, error: Passing, attempts: _Attempts) -> None:
        """Returns when the server is back, or when it is this request's turn to try it."""
        outage = self._outage = self._outage or _Outage()
        if attempts.last_outage is not outage:
            attempts.last_outage = outage
            attempts.outages += 1
        if attempts.outages > _MAX_OUTAGES:
            raise Failed(f"the server went down {attempts.outages} times without answering this request: {error}")
        attempts.faults = attempts.costly_faults = 0
        attempts.first_fault = attempts.first_throttle = 0
        async with outage.turn:
            if outage.ended.is_set() or self._activity.stopped:
                return
            lasted = time.monotonic() - outage.began
            if lasted > MAX_OUTAGE_SECONDS:
                raise self._stop_model(f"the server has been down for {lasted / 60:.0f} minutes: {error}")
            self._activity.note = f"waiting for the server, down for {lasted:.0f} s: {error}"
            await _wait(outage.ended, min(0.2 + lasted / 10, 15))

    def _saw_server_up(self, when: float) -> None:
        self._known_up = max(self._known_up, when)
        # A reply that was already on its way does not show that the server is back.
        if self._outage and when > self._outage.began:
            self._outage.ended.set()
            self._outage = None
            self._activity.note = ""

    def _stop_model(self, reason: str) -> Stop:
        self._activity.stopped = self._activity.stopped or reason
        self._stopped.set()
        if self._outage:
            self._outage.ended.set()
        return Stop(self._activity.stopped)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


class Retrying:
    """A model with a limit on its workers, and with retries. Only `Unreachable` counts as an outage."""

    def __init__(self, model: Model, workers: int, retries: int, activity: Activity) -> None:
        self._model = model
        self._loop = RetryLoop(workers, retries, activity, _assume_up)

    async def __call__(self, request: Request) -> Reply:
        return await self._loop.run(lambda: self._model(request))


async def _assume_up() -> bool:
    return True
