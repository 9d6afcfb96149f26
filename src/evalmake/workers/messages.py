"""What passes over a worker's socket: pickles, each preceded by its length."""

import pickle
from collections.abc import Callable, Iterator
from typing import Any

from evalmake.errors import UserError

Call = tuple[int, Callable[..., Any], tuple[Any, ...]]
"""A number, a function of ours and its arguments. Calls are sent in lists."""
Answer = tuple[int, Any, "Failure | None"]
"""A call's number, and its value or its failure. Each is sent on its own, so a missing one shows what crashed."""
Failure = tuple[str, str]
"""A message and a traceback."""

_HEADER_BYTES = 8


class CallError(UserError):
    """The user's code raised an exception, crashed or hung."""


class CallTimeout(CallError):
    """The user's code hung."""


def call_error(label: str, failure: Failure) -> CallError:
    message, traceback = failure
    error = CallError(f"{label}: {message}" if label else message)
    error.add_note(traceback)  # For the job's log.
    return error


def encode(message: list[Call] | Answer) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(data).to_bytes(_HEADER_BYTES) + data


class Decoder:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Any]:
        """The messages that these bytes complete."""
        buffer = self._buffer
        buffer += data
        while True:
            end = _HEADER_BYTES + int.from_bytes(buffer[:_HEADER_BYTES])
            if len(buffer) < end:
                return
            message = pickle.loads(buffer[_HEADER_BYTES:end])
            del buffer[:end]
            yield message
