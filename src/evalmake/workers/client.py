"""Calling into a worker from code that is not async."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

from evalmake.workers.loading import import_file
from evalmake.workers.messages import Answer, CallError, Decoder, call_error, encode
from evalmake.workers.process import timed_out
from evalmake.workers.thread import start_worker

T = TypeVar("T")


class Worker:
    """A process that has imported one of the user's files. `option` is the config key that sets `timeout`."""

    def __init__(self, file: str, timeout: float, option: str) -> None:
        self._timed_out = timed_out(timeout, option)
        self._process = start_worker(file, threads=1)
        self._process.socket.settimeout(timeout)
        self._decoder = Decoder()
        self._answers: deque[Answer] = deque()
        try:
            self.call(f"{file} cannot be imported", import_file, file)
        except BaseException:
            self.close()
            raise

    def call(self, label: str, function: Callable[..., T], *arguments: Any) -> T:
        """Run a function of ours in the worker. `label` begins the message of a CallError."""
        return self.map([label], function, [arguments])[0]

    def map(self, labels: Sequence[str], function: Callable[..., T], arguments: Sequence[tuple[Any, ...]]) -> list[T]:
        """Several calls in one message. The first failure is raised when all have been answered."""
        answers: list[Answer] = []
        try:
            self._process.socket.sendall(encode([(number, function, each) for number, each in enumerate(arguments)]))
            while len(answers) < len(arguments):
                answers.append(self._receive())
        except TimeoutError:
            self._process.kill()
            raise CallError(f"{labels[len(answers)]}: {self._timed_out}") from None
        except ConnectionError:
            raise CallError(f"{labels[len(answers)]}: {self._process.cause_of_death()}") from None
        failures = [call_error(labels[number], failure) for number, _, failure in answers if failure]
        if failures:
            raise failures[0]
        return [value for _, value, _ in answers]

    def _receive(self) -> Answer:
        while not self._answers:
            data = self._process.socket.recv(1 << 16)
            if not data:
                raise ConnectionError
            self._answers.extend(self._decoder.feed(data))
        return self._answers.popleft()

    def close(self) -> None:
        self._process.kill()
        self._process.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
