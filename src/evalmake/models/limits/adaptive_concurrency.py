"""Finds a provider's limit on requests in flight. No request rate can match it when replies vary in length."""

import math

_TOLERANCE = 0.1
"""Counts this close are treated as equal. A reply on its way back is in flight for us, but not for the provider."""


class AdaptiveConcurrency:
    """Tells a concurrency limit from a rate limit by how many requests were in flight when one was rejected.

    Under a concurrency limit, every burst of rejections starts at the same number, the most that were ever served at
    once. Under a rate limit, the first burst has more in flight than the later ones. So a limit is adopted when a
    second burst agrees with the first, and is dropped for good when a request is rejected with fewer in flight.
    """

    def __init__(self) -> None:
        self.limit = math.inf
        self._rejection_level = math.inf
        """The number in flight at which the first burst started. 0 once a concurrency limit has been ruled out."""
        self._max_served = 0
        """The most requests that are known to have been served at once."""
        self._in_flight_at_send: dict[int, int] = {}
        """For each request in flight, by its number: how many others were in flight when it was sent."""
        self._last_sent = 0
        self._first_burst_last_sent = math.inf
        self._first_burst_over = False
        """True once a request that was sent after the first burst has been answered."""
        self._success_streak = 0
        self._increment = 1

    @property
    def found(self) -> bool:
        return self.limit < math.inf

    @property
    def full(self) -> bool:
        return len(self._in_flight_at_send) >= self.limit

    def sent(self, number: int) -> None:
        self._in_flight_at_send[number] = len(self._in_flight_at_send)
        self._last_sent = number

    def rejected(self, number: int) -> None:
        """Record a rejection. Afterwards, `found` says whether a concurrency limit explains it."""
        in_flight = self._in_flight_at_send.pop(number)
        if not self._first_burst_over:
            self._rejection_level = min(self._rejection_level, in_flight)
            self._first_burst_last_sent = self._last_sent
        elif self._agrees_with_first_burst(in_flight):
            self.limit = min(self.limit, in_flight)
            self._increment = 1
            self._success_streak = 0
        else:
            self.limit = math.inf
            self._rejection_level = 0

    def ended(self, number: int) -> None:
        in_flight = self._in_flight_at_send.pop(number, None)
        if in_flight is None:
            return  # It was rejected.
        self._max_served = max(self._max_served, min(in_flight, len(self._in_flight_at_send)))
        if number > self._first_burst_last_sent:
            self._first_burst_over = True
        self._success_streak += 1
        # The provider may raise its limit, so try a higher one now and then. While that works, try sooner and higher.
        streak_needed = self.limit if self._increment > 1 else 4 * self.limit + 20
        if self._success_streak >= streak_needed:
            self.limit += self._increment
            self._increment *= 2
            self._success_streak = 0

    def _agrees_with_first_burst(self, in_flight: int) -> bool:
        lowest = max(1, (1 - _TOLERANCE) * max(self._rejection_level, self._max_served))
        highest = math.inf if self.found else (1 + _TOLERANCE) * self._rejection_level
        return lowest <= in_flight <= highest
