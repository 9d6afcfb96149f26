"""Finding a provider's limit from its rejections."""

import math
from dataclasses import dataclass

_MARGIN = 0.98
_SLOWEST = 0.1
_WALL = 4
"""Rejections in a row."""


@dataclass
class _Span:
    """The requests from number `first` on."""

    start: float
    first: int
    rejected: int = 0

    def admitted(self, last: int) -> int:
        return last - self.first + 1 - self.rejected


class AdaptiveRate:
    """Requests a second. Unlimited until a 429, then just under what was admitted, and rising while all goes well.

    A request counts as admitted until it is rejected: rejections come at once, while a reply may take minutes.
    Scattered rejections lower the rate. A wall of them means that the allowance is spent, and pauses everything.
    """

    def __init__(self, now: float) -> None:
        self.rate = math.inf
        self.paused_until = -math.inf
        self._count = self._last_rejected = self._in_a_row = self._calm = self._walls = 0
        self._wall = _WALL
        self._leap = 0.0
        """What each calm round multiplies the rate by, while the limit is still to be found."""
        self._proven = 0.0
        """The best rate that was admitted amid scattered rejections."""
        self._round = _Span(now, 1)
        """Since the rate was last changed, or since the first rejection after that."""
        self._stretch = _Span(now, 1)
        """Since the last pause."""
        self._fruitful = _Span(now, 1)
        """Since the last pause after which anything was admitted."""
        self._ended = _Span(now, 1)
        """The stretch that the last pause ended."""

    def sent(self, now: float, held_back: bool) -> int:
        """Count a request, and return its number. `held_back` says that our pace made it wait."""
        span = self._round
        if now - span.start >= 1 and span.admitted(self._count) + span.rejected >= (10 if span.rejected else 2):
            if span.rejected:
                self._slow_down(now, span.admitted(self._count), now - span.start)
            else:
                self._walls = 0
                if held_back:
                    # Creep at first, to stay near a limit that holds; then leap, for one that has lifted.
                    self._calm += 1
                    self.rate *= self._leap or 1 + min(0.5, 0.004 * 1.4 ** min(self._calm, 20))
                self._round = _Span(now, self._count + 1)
        self._count += 1
        return self._count

    def rejected(self, now: float, number: int, sent: float, wait: float | None) -> None:
        if number < self._stretch.first:
            # Sent before the pause began, so it is no news, except that it was not admitted.
            self._ended.rejected += 1
            self._fruitful.rejected += 1
            if now < self.paused_until:
                self._rate_after_pause(now)
            return
        self._stretch.rejected += 1
        self._in_a_row = self._in_a_row + 1 if abs(number - self._last_rejected) <= 1 else 1
        self._last_rejected = number
        if self._in_a_row >= self._wall or (self._wall == _WALL and not self._stretch.admitted(self._count)):
            self._pause(now, wait)
        elif number >= self._round.first:
            if not self._round.rejected:
                # The allowance was empty at that moment, so what is admitted from there on measures the limit itself.
                self._round = _Span(sent, number)
            span = self._round
            span.rejected += 1
            if span.rejected >= max(12, span.admitted(number) / 2) and sent > span.start:
                self._slow_down(now, max(1, span.admitted(number)), sent - span.start)

    def _slow_down(self, now: float, admitted: int, seconds: float) -> None:
        through, scattered = admitted / seconds, self._round.rejected <= 1.5 * admitted
        if scattered and self.rate < 0.85 * self._proven:
            # More than this has got through before, so these rejections are not about our pace.
            self.rate, self._proven, self._wall = 2 * self._proven, 0, 3 * _WALL
        else:
            self.rate = max(_SLOWEST, _MARGIN * min(self.rate, through))
            self._proven = max(self._proven, through) if scattered else 0
        self._calm, self._leap = 0, 1.25 * (not scattered and admitted < 10)
        self._round = _Span(now, self._count + 1)

    def _pause(self, now: float, wait: float | None) -> None:
        self._walls += 1
        self.paused_until = now + max(0.01, min(0.5 * 2 ** min(self._walls, 8), 10) if wait is None else wait)
        if self._ended.admitted(self._stretch.first - 1) > 0:
            self._fruitful = _Span(self._ended.start, self._ended.first, self._ended.rejected)
        self._fruitful.rejected += self._stretch.rejected
        self._ended = self._stretch
        self._stretch, self._round = (_Span(self.paused_until, self._count + 1) for _ in range(2))
        self._in_a_row = self._calm = 0
        self._rate_after_pause(now)

    def _rate_after_pause(self, now: float) -> None:
        span = self._ended if self._ended.admitted(self._count) > 0 else self._fruitful
        # A short pause after a long stretch leaves us close to the limit. After any other, it is still to be found.
        close = span is self._ended and self.paused_until - now <= 1.01 < now - span.start
        seconds = now - span.start if close else self.paused_until - span.start
        self.rate = max(_SLOWEST, _MARGIN * max(1, span.admitted(self._count)) / seconds)
        self._leap = 0 if close else 1.25
        if span.admitted(self._count) <= 0:
            # Nothing has ever got through, so nothing is known.
            self.rate, self._leap = max(2, 1 / (self.paused_until - now)), 4
