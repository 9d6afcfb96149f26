"""Calling into a worker from an event loop. Calls made in one turn of the loop are sent as one message."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, TypeVar

from evalmake.workers.loading import import_file
from evalmake.workers.messages import Call, CallError, CallTimeout, Decoder, call_error, encode
from evalmake.workers.process import timed_out
from evalmake.workers.thread import start_worker

T = TypeVar("T")


@dataclass(slots=True)
class _PendingCall:
    label: str
    future: asyncio.Future[Any]
    seconds: float = 0
    """How long the worker has been running the call."""


class AsyncWorker(asyncio.Protocol):
    """A process that imports one of the user's files, and runs up to `threads` calls at once, in the order given.

    After a crash or a time-out it takes no more calls. A crash fails all that are under way; a time-out lets those on
    other threads finish. `option` is the config key that sets `timeout`. The process ends with `close`, or with the
    event loop.
    """

    def __init__(self, file: str, timeout: float, option: str, threads: int = 1, import_timeout: float = 0) -> None:
        self.error = ""
        """Why the worker takes no more calls. Empty while it does."""
        self.closed = False
        self._timeout = timeout
        self._import_timeout = import_timeout or timeout
        self._option = option
        self._threads = threads
        self._loop = asyncio.get_running_loop()
        self._decoder = Decoder()
        self._numbers = count()
        self._pending: dict[int, _PendingCall] = {}
        self._unsent: list[Call] = []
        self._transport: asyncio.WriteTransport | None = None
        self._imported = False
        self._process = start_worker(file, threads)
        # Nobody awaits the import. If it fails, the calls that follow it get its error.
        self.call(f"{file} cannot be imported", import_file, file).cancel()
        self._supervisor = asyncio.create_task(self._supervise())
        self._supervisor.add_done_callback(lambda _: self.close())

    def call(self, label: str, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """Run a function of ours in the worker. `label` begins the message of a CallError."""
        if self.error:
            raise CallError(self.error)
        number = next(self._numbers)
        future = self._loop.create_future()
        self._pending[number] = _PendingCall(label, future)
        if not self._unsent:
            self._loop.call_soon(self._send)
        self._unsent.append((number, function, arguments))
        return future

    def _send(self) -> None:
        if self._transport and self._unsent and not self.closed:
            self._transport.write(encode(self._unsent))
            self._unsent = []

    async def _supervise(self) -> None:
        self._transport, _ = await self._loop.create_connection(lambda: self, sock=self._process.socket)
        self._send()
        # Time is counted in ticks, so that a suspended machine or a busy event loop is not held against the function.
        tick = min(1, self._timeout / 10)
        while self._pending or not self.error:
            await asyncio.sleep(tick)
            for number, call in self._running():
                call.seconds += tick
                limit = self._timeout if self._imported else self._import_timeout
                if call.seconds > limit:
                    self._time_out(number, limit)

    def _running(self) -> list[tuple[int, _PendingCall]]:
        """The oldest calls, one for each thread. The import runs alone."""
        return list(islice(self._pending.items(), self._threads if self._imported else 1))

    def _time_out(self, number: int, limit: float) -> None:
        self.error = f"{self._pending[number].label}: {timed_out(limit, self._option)}"
        if self._threads == 1 or not self._imported:
            self._fail(self.error, CallTimeout)
            return
        future = self._pending.pop(number).future
        if not future.cancelled():
            future.set_exception(CallTimeout(self.error))

    def data_received(self, data: bytes) -> None:
        for number, value, failure in self._decoder.feed(data):
            call = self._pending.pop(number, None)
            if call is None:
                continue  # It has timed out.
            if failure and not self._imported:
                self._fail(str(call_error(call.label, failure)))
            self._imported = True
            if call.future.done():
                continue
            if failure:
                call.future.set_exception(call_error(call.label, failure))
            else:
                call.future.set_result(value)

    def connection_lost(self, error: Exception | None) -> None:
        if not self.closed:
            suspects = dict.fromkeys(call.label for _, call in self._running())
            self._fail(f"{' or '.join(suspects) or 'between two calls'}: {self._process.cause_of_death()}")

    def close(self) -> None:
        self._fail("the worker has been closed.")

    def _fail(self, error: str, kind: type[CallError] = CallError) -> None:
        if self.closed:
            return
        self.closed = True
        self.error = error
        self._process.kill()
        self._supervisor.cancel()
        if self._transport:
            self._transport.abort()
        for call in self._pending.values():
            if not call.future.done():
                call.future.set_exception(kind(error))
        self._pending.clear()
