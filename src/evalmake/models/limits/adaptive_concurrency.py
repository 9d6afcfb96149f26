"""Finding a provider's limit on requests in flight, which no pace can follow when replies differ in length."""

import math

_ALIKE = 0.1
"""Replies on their way back are in flight to us and not to the provider, so levels this close are one."""


class AdaptiveConcurrency:
    """Believed once two runs of rejections have begun at the most ever served, and dropped if one begins with fewer.

    Under a limit on the rate, the first burst has more in flight than any that follows.
    """

    def __init__(self) -> None:
        self.most = math.inf
        self._level = math.inf
        """The number in flight at which rejections begin. 0 once this kind of limit has been ruled out."""
        self._served = 0
        """The most that are known to have been served at once."""
        self._crowds: dict[int, int] = {}
        """For each request in flight, by number, how many were before it."""
        self._first_run_ends, self._first_run_over = math.inf, False
        """The first run of rejections is over when a request sent after it has been answered."""
        self._latest = self._calm = 0
        self._step = 1

    @property
    def found(self) -> bool:
        return self.most < math.inf

    @property
    def full(self) -> bool:
        return len(self._crowds) >= self.most

    def sent(self, number: int) -> None:
        self._crowds[number], self._latest = len(self._crowds), number

    def explains(self, number: int) -> bool:
        """Take in a rejection, and say whether it is this limit's."""
        crowd = self._crowds.pop(number)
        lowest = max(1, (1 - _ALIKE) * max(self._level, self._served))
        if not self._first_run_over:
            self._level, self._first_run_ends = min(self._level, crowd), self._latest
        elif crowd >= lowest and (self.found or crowd <= (1 + _ALIKE) * self._level):
            self.most, self._step, self._calm = min(self.most, crowd), 1, 0
        else:
            self.most, self._level = math.inf, 0
        return self.found

    def ended(self, number: int) -> None:
        if (crowd := self._crowds.pop(number, None)) is None:
            return
        self._served = max(self._served, min(crowd, len(self._crowds)))
        self._first_run_over |= number > self._first_run_ends
        self._calm += 1
        # Try for more now and then, and ever sooner and further while that works: the limit may have lifted.
        if self._calm >= (self.most if self._step > 1 else 4 * self.most + 20):
            self.most, self._step, self._calm = self.most + self._step, 2 * self._step, 0
