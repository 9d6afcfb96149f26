"""When the next request may go: by the config's limits, the provider's headers, and its rejections."""

import asyncio
import math
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from evalmake.models.base import Activity, Stop
from evalmake.models.limits.adaptive_concurrency import AdaptiveConcurrency
from evalmake.models.limits.adaptive_rate import AdaptiveRate

_STEP = 0.2
"""The longest sleep, so that a change of pace, or of who shares it, is seen soon."""
_CATCH_UP = 0.05
"""Timers fire late. This much lost time may be made up, so that the pace holds without bursts."""
_UNITS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}


class RateLimitPeers:
    """Counts the processes that draw on one limit just now. Each keeps changing a file of its own."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._file = folder / os.urandom(6).hex()
        self._seen: dict[Path, tuple[str, float]] = {}
        self._looked = -math.inf
        self._count = 1

    async def count(self) -> int:
        if (away := time.monotonic() - self._looked) >= _STEP:
            self._look()
            if away > 5 * _STEP and self._count > 1:
                await asyncio.sleep(1.5 * _STEP)  # The others must see us, and slow down, before we join in.
                self._look()
        return self._count

    def _look(self) -> None:
        self._looked = now = time.monotonic()
        self._file.write_text(repr(now))
        self._count = 0
        for path in self._file.parent.iterdir():
            with suppress(FileNotFoundError):
                if (text := path.read_text()) != self._seen.get(path, (None,))[0]:
                    self._seen[path] = text, now
                quiet = now - self._seen[path][1]
                self._count += quiet < 10 * _STEP
                if quiet > 60:
                    path.unlink()

    def leave(self) -> None:
        self._file.unlink(missing_ok=True)


class RateLimiter:
    def __init__(
        self, rpm: float | None, tpm: float | None, sharers: RateLimitPeers | None, activity: Activity
    ) -> None:
        self._rpm, self._tpm, self._sharers, self._activity = rpm, tpm, sharers, activity
        self._finder: AdaptiveRate | None = None
        self._ceiling, self._room = AdaptiveConcurrency(), asyncio.Event()
        self._turn = asyncio.Lock()
        self._last = -math.inf
        self._tokens = 0.0
        """Those of the last request, and any that earlier ones used beyond their estimate."""
        self._spread = (0.0, 0.0)
        """The gap between requests that the provider's headers ask for, and until when."""

    async def wait(self, tokens: int) -> tuple[int, float]:
        """Returns the request's number and the time at which it may go. `ended` must be told that number."""
        async with self._turn:
            finder = self._finder = self._finder or AdaptiveRate(time.monotonic())
            held_back = False
            while True:
                while self._ceiling.full:
                    self._room.clear()
                    await self._room.wait()
                if self._activity.stopped:
                    raise Stop(self._activity.stopped)
                sharers = await self._sharers.count() if self._sharers else 1
                gap = sharers * 60 * max(1 / (self._rpm or math.inf), self._tokens / (self._tpm or math.inf))
                spread = min(self._last + self._spread[0], self._spread[1])
                found = self._last + 1 / finder.rate if self._last >= finder.paused_until else finder.paused_until
                due = max(self._last + gap, spread, -math.inf if self._ceiling.found else found)
                now = time.monotonic()
                if due <= now:
                    break
                held_back = True
                await asyncio.sleep(min(due - now + 0.0005, _STEP))
            busy = now - due < _CATCH_UP
            self._last, self._tokens = due if busy else now, tokens
            number = finder.sent(now, (held_back or busy) and 1 / finder.rate >= gap and not self._ceiling.found)
            self._ceiling.sent(number)
            return number, now

    def ended(self, number: int) -> None:
        self._ceiling.ended(number)
        self._room.set()

    def charge(self, tokens: int) -> None:
        """Correct an estimate upwards."""
        self._tokens += max(0, tokens)

    def rejected(self, number: int, sent: float, wait: float | None) -> None:
        assert self._finder
        if self._ceiling.explains(number):
            self._activity.note = f"throttled to {self._ceiling.most} requests at once"
            return
        self._finder.rejected(time.monotonic(), number, sent, wait)
        if self._finder.rate < math.inf:
            self._activity.note = f"throttled to about {self._finder.rate * 60:.0f} requests a minute"

    def read_headers(self, headers: Mapping[str, str], sent: float, tokens: int) -> None:
        """Once half of an allowance is gone, spread the rest over the time until it is whole again."""
        spreads = []
        for kind, each in (("requests", 1), ("tokens", max(1, tokens))):
            with suppress(KeyError, ValueError):
                remaining = float(headers[f"x-ratelimit-remaining-{kind}"])
                reset = _seconds(headers[f"x-ratelimit-reset-{kind}"])
                limit = float(headers.get(f"x-ratelimit-limit-{kind}", "inf"))
                # A day's allowance is not worth spreading: the run may well fit into what is left.
                if 0 <= remaining <= limit / 2 and 0 < reset <= 120:
                    spreads.append((reset / (remaining / each + 1), sent + reset))
        if spreads and max(spreads)[1] > time.monotonic():
            self._spread = max(spreads)


def _seconds(text: str) -> float:
    """From forms such as `6m0s`, `20ms` or `1.5`."""
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(r"([\d.]+)(ms|s|m|h|)", text))
