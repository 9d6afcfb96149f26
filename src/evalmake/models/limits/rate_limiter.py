"""Decides when the next request may be sent, from `rpm` and `tpm`, the provider's headers, and its rejections."""

import asyncio
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from evalmake.models.limits.adaptive_concurrency import AdaptiveConcurrency
from evalmake.models.limits.adaptive_rate import AdaptiveRate
from evalmake.models.limits.peers import HEARTBEAT_SECONDS, RateLimitPeers
from evalmake.models.protocol import Activity, Stop

_CATCH_UP_SECONDS = 0.05
"""Timers fire late. This much lost time may be made up, so that the rate holds without bursts."""
_MAX_RESET_SECONDS = 120
"""A quota that resets later, such as a daily one, is not spread out: the run may well fit into what is left."""
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}


class _HeaderPace(NamedTuple):
    """The seconds between requests that the provider's headers call for, and the time until which that holds."""

    interval: float
    until: float


class RateLimiter:
    def __init__(self, rpm: float | None, tpm: float | None, peers: RateLimitPeers | None, activity: Activity) -> None:
        self._rpm = rpm or math.inf
        self._tpm = tpm or math.inf
        self._peers = peers
        self._activity = activity
        self._adaptive_rate: AdaptiveRate | None = None
        """Made at the first request, because it measures from that time."""
        self._concurrency = AdaptiveConcurrency()
        self._request_ended = asyncio.Event()
        self._lock = asyncio.Lock()
        self._last_sent_at = -math.inf
        self._tokens_owed = 0.0
        """The tokens of the last request, plus any that earlier requests used beyond their estimates."""
        self._header_pace = _HeaderPace(0, 0)

    async def wait(self, tokens: int) -> tuple[int, float]:
        """Wait until a request may be sent. Returns its number, which `ended` must be given, and the current time."""
        async with self._lock:
            adaptive = self._adaptive_rate = self._adaptive_rate or AdaptiveRate(time.monotonic())
            held_back = False
            while True:
                while self._concurrency.full:
                    self._request_ended.clear()
                    await self._request_ended.wait()
                if self._activity.stopped:
                    raise Stop(self._activity.stopped)
                peers = await self._peers.count() if self._peers else 1
                configured_interval = peers * 60 * max(1 / self._rpm, self._tokens_owed / self._tpm)
                due = max(self._last_sent_at + configured_interval, self._due_by_headers(), self._due_by_429s(adaptive))
                now = time.monotonic()
                if due <= now:
                    break
                held_back = True
                # Sleep in short steps, to keep our heartbeat going and to notice a change of rate.
                await asyncio.sleep(min(due - now + 0.0005, HEARTBEAT_SECONDS))
            on_schedule = now - due < _CATCH_UP_SECONDS
            self._last_sent_at = due if on_schedule else now
            self._tokens_owed = tokens
            adaptive_is_tightest = 1 / adaptive.rate >= configured_interval and not self._concurrency.found
            number = adaptive.sent(now, held_back=(held_back or on_schedule) and adaptive_is_tightest)
            self._concurrency.sent(number)
            return number, now

    def _due_by_headers(self) -> float:
        return min(self._last_sent_at + self._header_pace.interval, self._header_pace.until)

    def _due_by_429s(self, adaptive: AdaptiveRate) -> float:
        if self._concurrency.found:
            return -math.inf  # The rejections were about concurrency, so the rate that they suggested does not apply.
        if self._last_sent_at < adaptive.paused_until:
            return adaptive.paused_until
        return self._last_sent_at + 1 / adaptive.rate

    def ended(self, number: int) -> None:
        self._concurrency.ended(number)
        self._request_ended.set()

    def charge(self, tokens: int) -> None:
        """Add the tokens that a request used beyond its estimate."""
        self._tokens_owed += max(0, tokens)

    def rejected(self, number: int, sent_at: float, retry_after: float | None) -> None:
        assert self._adaptive_rate
        self._concurrency.rejected(number)
        if self._concurrency.found:
            self._activity.note = f"throttled to {self._concurrency.limit} requests at once"
            return
        self._adaptive_rate.rejected(time.monotonic(), number, sent_at, retry_after)
        if self._adaptive_rate.rate < math.inf:
            self._activity.note = f"throttled to about {self._adaptive_rate.rate * 60:.0f} requests a minute"

    def read_headers(self, headers: Mapping[str, str], sent_at: float, tokens: int) -> None:
        """Once half of a quota is used, spread the rest evenly over the time until it resets."""
        paces = []
        for kind, per_request in (("requests", 1), ("tokens", max(1, tokens))):
            if f"x-ratelimit-remaining-{kind}" not in headers:
                continue  # The usual case, for which an exception would be slow.
            with suppress(KeyError, ValueError):
                remaining = float(headers[f"x-ratelimit-remaining-{kind}"])
                reset = _parse_duration(headers[f"x-ratelimit-reset-{kind}"])
                limit = float(headers.get(f"x-ratelimit-limit-{kind}", "inf"))
                if 0 <= remaining <= limit / 2 and 0 < reset <= _MAX_RESET_SECONDS:
                    paces.append(_HeaderPace(interval=reset / (remaining / per_request + 1), until=sent_at + reset))
        slowest = max(paces, default=None)
        if slowest and slowest.until > time.monotonic():
            self._header_pace = slowest


def _parse_duration(text: str) -> float:
    """Seconds, from forms such as `6m0s`, `20ms` or `1.5`."""
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(r"([\d.]+)(ms|s|m|h|)", text))
