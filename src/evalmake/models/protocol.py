"""A model is one async call from a request to a reply. These are the ways in which that call can fail."""

from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from evalmake.errors import UserError
from evalmake.records import Reply, Request


class Model(Protocol):
    async def __call__(self, request: Request, /) -> Reply: ...


class Failed(Exception):
    """This request got no reply, through no fault of the model. The failure is neither stored nor scored."""


class Passing(Failed):
    """A retryable failure: another try may succeed."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait
        """Seconds to wait before a retry, if the server said so."""


class RateLimitError(Passing):
    """The provider's rate limit was exceeded."""


class Unreachable(Passing):
    """No connection could be made."""


class InternalError(Passing):
    """A 500 or 501: the server is there, and could not handle the request."""


class CostlyFailure(Passing):
    """Each try may be paid for, and another is not likely to succeed. So it gets few retries."""

    max_retries: ClassVar[int] = 2


class TimedOut(Passing):
    """No reply came within the model's `timeout`."""


class GatewayTimeout(CostlyFailure):
    """The request failed after a long wait, so it has most likely been billed."""


class Rejected(Failed):
    """The server permanently rejects this request, for a reason that we cannot classify."""


class Stop(UserError):
    """No request to this model can succeed until the user acts."""


@dataclass
class Activity:
    """What the terminal shows about a running model."""

    retries: int = 0
    unused_tokens: int = 0
    stopped: str = ""
    """Why nothing more may be sent."""
    note: str = ""
    """The latest news, such as the cause of a retry."""
    waiting_for_lease: bool = False
    reused: int = 0
    reused_days: set[int] = field(default_factory=set)
    """When the reused replies were made, in days since 1970."""
