"""The whole rate limiter against limits on requests in flight, on an event loop whose clock skips every wait."""

import asyncio
import random
import selectors
from types import SimpleNamespace

import pytest
from models.test_rate import bucket, fixed_window

from evalmake.models.base import Activity
from evalmake.models.limits import rate_limiter


class Clock(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout):
        self.now += timeout
        return []


def simulate(monkeypatch, admits, requests, workers=64, latency=1, spread=0.8):
    """`admits` takes the time and the requests being served. Gives their mean, the seconds and the rejections."""
    clock, rng, todo = Clock(), random.Random(0), iter(range(requests))
    loop, limiter = asyncio.SelectorEventLoop(clock), rate_limiter.RateLimiter(None, None, None, Activity())
    loop.time = lambda: clock.now
    monkeypatch.setattr(rate_limiter, "time", SimpleNamespace(monotonic=loop.time))
    seen = SimpleNamespace(serving=0, busy=0, rejected=0)

    async def answered():
        number, sent = await limiter.wait(1)
        admitted = admits(clock.now, seen.serving)
        seconds = latency * rng.lognormvariate(0, spread) if admitted else 0.01
        seen.serving += admitted
        await asyncio.sleep(seconds)
        seen.serving, seen.busy = seen.serving - admitted, seen.busy + seconds * admitted
        if not admitted:
            seen.rejected += 1
            limiter.rejected(number, sent, 1)
        limiter.ended(number)
        return admitted

    async def work():
        for _ in todo:
            while not await answered():
                await asyncio.sleep(1)

    loop.run_until_complete(asyncio.wait([loop.create_task(work()) for _ in range(workers)]))
    loop.close()
    return seen.busy / clock.now, clock.now, seen.rejected


@pytest.mark.parametrize("latency", [0.2, 20])
@pytest.mark.parametrize("capacity", [1, 4, 30])
def test_a_limit_on_requests_in_flight_is_kept_full(monkeypatch, capacity, latency):
    requests = 200 + 100 * capacity
    serving, _, rejected = simulate(monkeypatch, lambda now, serving: serving < capacity, requests, latency=latency)
    assert serving > 0.85 * capacity
    assert rejected < 2 * 64 + 0.05 * requests  # The first burst is of all 64 workers.


def test_it_recovers_when_that_limit_lifts(monkeypatch):
    serving, *_ = simulate(monkeypatch, lambda now, serving: serving < 4 or now > 20, 5000)
    assert serving > 32


@pytest.mark.parametrize("latency", [0.1, 2])
@pytest.mark.parametrize("limiter", [bucket, fixed_window])
def test_a_limit_on_the_rate_is_not_taken_for_one(monkeypatch, limiter, latency):
    admits = limiter(10, 1)
    _, seconds, rejected = simulate(monkeypatch, lambda now, serving: admits(now), 2000, latency=latency)
    assert seconds < 1.25 * 200
    assert rejected < 200
