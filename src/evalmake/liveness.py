"""Whether another process is still alive, on this machine or on another."""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil
from msgspec import Struct


class Process(Struct, frozen=True):
    host: str
    pid: int
    started: float

    @classmethod
    def this(cls) -> "Process":
        return cls(socket.gethostname(), os.getpid(), psutil.Process().create_time())

    @property
    def is_local(self) -> bool:
        return self.host == socket.gethostname()

    def known_dead(self) -> bool:
        """Only a process on this machine can be known to be dead."""
        if not self.is_local:
            return False
        try:
            process = psutil.Process(self.pid)
            return abs(process.create_time() - self.started) > 2 or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


class HeartbeatAge:
    """How long a heartbeat has stayed the same. It goes by our own clock, because the clocks of two machines differ."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._beat: object = object()
        self._changed_at = 0.0

    def update(self, beat: object) -> float:
        """Take the heartbeat as it is now, and return the seconds since it last changed."""
        now = self._clock()
        if beat != self._beat:
            self._beat = beat
            self._changed_at = now
        return now - self._changed_at


def beats_within(seconds: float, read_beat: Callable[[], object]) -> bool:
    """Watch a heartbeat for this long at most, and say whether it changed."""
    first = read_beat()
    age = HeartbeatAge()
    while (beat := read_beat()) == first:
        if age.update(beat) >= seconds:
            return False
        time.sleep(0.1)
    return True


@contextmanager
def beating(beat: Callable[[], object], interval: float) -> Iterator[None]:
    """Call `beat` at this interval from a thread, which keeps going through a long import or forward pass."""
    stopped = threading.Event()

    def keep_beating() -> None:
        while not stopped.wait(interval):
            beat()

    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
