"""Finds a provider's rate limit from its rejections (HTTP 429)."""

import math
from dataclasses import dataclass, replace

_SAFETY_MARGIN = 0.98
_MIN_RATE = 0.1
_BURST_THRESHOLD = 4
"""This many rejections in a row are a burst."""
_SEARCH_GROWTH_FACTOR = 1.25
_EARLY_SLOWDOWN_REJECTIONS = 12
"""With this many rejections, a round is cut short."""
_FIRST_GROWTH_STEP = 0.004
_GROWTH_ACCELERATION = 1.4
_SCATTERED_RATIO = 1.5
"""Up to this many rejections for each admitted request count as scattered."""
_WELL_BELOW_BEST = 0.85
_SHORT_PAUSE_SECONDS = 1.01


@dataclass
class _Window:
    """The requests that were sent from the time `start` on. `first` is the number of the first one."""

    start: float
    first: int
    rejected: int = 0

    def admitted(self, last: int) -> int:
        return last - self.first + 1 - self.rejected


class AdaptiveRate:
    """`rate` is in requests a second. It is unlimited until a 429, then just under what the provider admitted.

    It rises again while requests succeed. Scattered rejections lower it. A burst of rejections means that the quota is
    used up, and pauses all requests. A request counts as admitted until it is rejected, because rejections come at
    once, while a reply may take minutes.
    """

    def __init__(self, now: float) -> None:
        self.rate = math.inf
        self.paused_until = -math.inf
        self._last_sent = 0
        self._last_rejected = 0
        self._rejection_streak = 0
        self._success_streak = 0
        """The rounds in a row that had no rejection although our rate was what held requests back."""
        self._pause_streak = 0
        self._burst_threshold = _BURST_THRESHOLD
        self._growth_factor: float | None = None
        """What a round without rejections multiplies the rate by. None once the rate is close to the limit."""
        self._best_rate = 0.0
        """The highest rate that was admitted while rejections were scattered."""
        self._round = _Window(now, 1)
        """Starts when the rate was last adjusted, or at the first rejection after that."""
        self._since_pause = _Window(now, 1)
        self._before_pause = _Window(now, 1)
        """What `_since_pause` was when the last pause began."""
        self._since_useful_pause = _Window(now, 1)
        """Starts at the last pause after which any request was admitted."""

    def sent(self, now: float, held_back: bool) -> int:
        """Count a request, and return its number. `held_back` says that our rate made it wait."""
        seconds = now - self._round.start
        admitted = self._round.admitted(self._last_sent)
        if self._round.rejected:
            if seconds >= 1 and admitted + self._round.rejected >= 10:
                self._slow_down(now, admitted, seconds)
        elif seconds >= 1 and admitted >= 2:
            self._pause_streak = 0
            if held_back:
                self._speed_up()
            self._round = _Window(now, self._last_sent + 1)
        self._last_sent += 1
        return self._last_sent

    def rejected(self, now: float, number: int, sent_at: float, retry_after: float | None) -> None:
        if number < self._since_pause.first:
            # It was sent before the last pause, so it only corrects the count of what was admitted back then.
            self._before_pause.rejected += 1
            self._since_useful_pause.rejected += 1
            if now < self.paused_until:
                self._set_rate_after_pause(now)
            return
        self._since_pause.rejected += 1
        follows_a_rejection = abs(number - self._last_rejected) <= 1
        self._rejection_streak = self._rejection_streak + 1 if follows_a_rejection else 1
        self._last_rejected = number
        if self._is_burst():
            self._pause(now, retry_after)
        elif number >= self._round.first:
            self._count_in_round(now, number, sent_at)

    def _is_burst(self) -> bool:
        if self._rejection_streak >= self._burst_threshold:
            return True
        return self._burst_threshold == _BURST_THRESHOLD and not self._since_pause.admitted(self._last_sent)

    def _count_in_round(self, now: float, number: int, sent_at: float) -> None:
        if not self._round.rejected:
            # The quota was empty at that moment, so what is admitted from then on measures the limit itself.
            self._round = _Window(sent_at, number)
        self._round.rejected += 1
        admitted = self._round.admitted(number)
        if self._round.rejected >= max(_EARLY_SLOWDOWN_REJECTIONS, admitted / 2) and sent_at > self._round.start:
            self._slow_down(now, max(1, admitted), sent_at - self._round.start)

    def _speed_up(self) -> None:
        self._success_streak += 1
        # Near the limit, grow slowly at first. Grow faster the longer that works, as the limit may have been raised.
        gentle_factor = 1 + min(0.5, _FIRST_GROWTH_STEP * _GROWTH_ACCELERATION ** min(self._success_streak, 20))
        self.rate *= self._growth_factor or gentle_factor

    def _slow_down(self, now: float, admitted: int, seconds: float) -> None:
        admitted_rate = admitted / seconds
        scattered = self._round.rejected <= _SCATTERED_RATIO * admitted
        if scattered and self.rate < _WELL_BELOW_BEST * self._best_rate:
            # A higher rate was admitted before, so our rate is not the cause of these rejections.
            self.rate = 2 * self._best_rate
            self._best_rate = 0
            self._burst_threshold = 3 * _BURST_THRESHOLD
        else:
            self.rate = max(_MIN_RATE, _SAFETY_MARGIN * min(self.rate, admitted_rate))
            self._best_rate = max(self._best_rate, admitted_rate) if scattered else 0
        self._success_streak = 0
        well_measured = scattered or admitted >= 10
        self._growth_factor = None if well_measured else _SEARCH_GROWTH_FACTOR
        self._round = _Window(now, self._last_sent + 1)

    def _pause(self, now: float, retry_after: float | None) -> None:
        self._pause_streak += 1
        if retry_after is None:
            retry_after = min(0.5 * 2 ** min(self._pause_streak, 8), 10)
        self.paused_until = now + max(0.01, retry_after)
        if self._before_pause.admitted(self._since_pause.first - 1) > 0:
            self._since_useful_pause = replace(self._before_pause)
        self._since_useful_pause.rejected += self._since_pause.rejected
        self._before_pause = self._since_pause
        self._since_pause = _Window(self.paused_until, self._last_sent + 1)
        self._round = _Window(self.paused_until, self._last_sent + 1)
        self._rejection_streak = 0
        self._success_streak = 0
        self._set_rate_after_pause(now)

    def _set_rate_after_pause(self, now: float) -> None:
        window = self._before_pause
        if window.admitted(self._last_sent) <= 0:
            window = self._since_useful_pause
        admitted = window.admitted(self._last_sent)
        pause_left = self.paused_until - now
        if admitted <= 0:
            # No request has ever been admitted, so nothing is known about the limit.
            self.rate = max(2, 1 / pause_left)
            self._growth_factor = 4
        elif window is self._before_pause and pause_left <= _SHORT_PAUSE_SECONDS < now - window.start:
            # A short pause after a long time without one means that we were close to the limit.
            self.rate = max(_MIN_RATE, _SAFETY_MARGIN * admitted / (now - window.start))
            self._growth_factor = None
        else:
            self.rate = max(_MIN_RATE, _SAFETY_MARGIN * admitted / (self.paused_until - window.start))
            self._growth_factor = _SEARCH_GROWTH_FACTOR
