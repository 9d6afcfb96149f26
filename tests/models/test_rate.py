"""The rate finder against kinds of limiter, on a simulated clock."""

import heapq
import random

import pytest

from evalmake.models.limits.adaptive_rate import AdaptiveRate
from evalmake.models.retry import backoff


def bucket(rate, seconds=1):
    level = last = None

    def admits(now):
        nonlocal level, last
        limit = rate(now) if callable(rate) else rate
        level = limit * seconds if level is None else min(limit * seconds, level + (now - last) * limit)
        last, admitted = now, level >= 1
        level -= admitted
        return admitted

    return admits


def fixed_window(rate, seconds):
    counts = {}

    def admits(now):
        counts[now // seconds] = counts.get(now // seconds, 0) + 1
        return counts[now // seconds] <= rate * seconds

    return admits


def simulate(admits, requests, workers=128, latency=0.1, wait=1.0):
    """The seconds taken and the requests rejected."""
    finder, free, rejections = AdaptiveRate(0), [0.0] * workers, []
    now = last = rejected = 0
    while requests:
        ready = max(free[0], now)
        due = max(ready, last + max(1 / finder.rate, 0.0005), finder.paused_until)
        if rejections and rejections[0][0] <= due:
            now, number = heapq.heappop(rejections)
            finder.rejected(now, number, now - 0.01, wait)
            continue
        now = last = due
        number = finder.sent(now, held_back=due > ready)
        if admits(now):
            requests -= 1
            heapq.heapreplace(free, now + latency)
        else:
            rejected += 1
            heapq.heappush(rejections, (now + 0.01, number))
            heapq.heapreplace(free, now + 0.01)
    return now, rejected


@pytest.mark.parametrize("wait", [1.0, None])
@pytest.mark.parametrize("rate", [3, 20, 100])
@pytest.mark.parametrize("seconds", [1, 10])
@pytest.mark.parametrize("limiter", [bucket, fixed_window])
def test_it_settles_near_the_limit(limiter, seconds, rate, wait):
    taken, rejected = simulate(limiter(rate, seconds), 300 * rate, wait=wait)
    assert taken < 300 * 1.15
    assert rejected < 0.03 * 300 * rate + 250


def test_it_recovers_when_the_limit_lifts():
    seconds, _ = simulate(bucket(lambda now: 10 if now < 60 else 500), 600 + 30_000)
    assert seconds < 60 + 60 + 30


@pytest.mark.parametrize("share", [0.01, 0.1, 0.3])
def test_rejections_that_come_at_any_pace_do_not_slow_it_to_a_crawl(share):
    rng = random.Random(0)
    seconds, _ = simulate(lambda now: rng.random() > share, 20_000, workers=32)
    assert seconds < 2 * 20_000 * 0.1 / 32


def test_retries_start_at_once_and_outlast_a_restart_whatever_the_jitter(monkeypatch):
    monkeypatch.setattr(random, "uniform", min)
    assert backoff(0) <= 0.05
    assert sum(map(backoff, range(10))) > 35
    assert sum(map(backoff, range(30))) > 7 * 60
