"""A worker's main loop: take calls from the socket, and answer each."""

import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from contextvars import copy_context
from itertools import islice
from queue import SimpleQueue

from evalmake.errors import describe
from evalmake.workers.audit import observe_process
from evalmake.workers.messages import Call, Decoder, encode


def main() -> None:
    descriptor, threads = map(int, sys.argv[1:])
    del sys.argv[1:]  # The user's file may parse a command line.
    connection = socket.socket(fileno=descriptor)
    # If the user's own child processes held the socket open, our parent would not see a crash.
    connection.set_inheritable(False)
    os.register_at_fork(after_in_child=connection.close)
    observe_process()
    serve(connection, threads)


def serve(connection: socket.socket, threads: int) -> None:
    """Answer calls until the connection ends. Calls that have not begun by then are dropped."""
    sending = threading.Lock()
    waiting = SimpleQueue[Call | None]()

    def answer(call: Call) -> None:
        data = _answer(call)
        with sending:
            connection.sendall(data)

    def answer_waiting_calls() -> None:
        with suppress(OSError):
            while call := waiting.get():
                answer(call)

    calls = _calls(connection)
    # The first call is the import, which many libraries need to be on the main thread.
    on_main_thread = calls if threads == 1 else islice(calls, 1)
    for call in on_main_thread:
        answer(call)
    started = 0
    try:
        for call in calls:
            waiting.put(call)
            if started < threads:
                threading.Thread(target=copy_context().run, args=[answer_waiting_calls], daemon=True).start()
                started += 1
    finally:
        for _ in range(started):
            waiting.put(None)


def _calls(connection: socket.socket) -> Iterator[Call]:
    decoder = Decoder()
    while data := connection.recv(1 << 16):
        for batch in decoder.feed(data):
            yield from batch


def _answer(call: Call) -> bytes:
    number, function, arguments = call
    try:
        return encode((number, function(*arguments), None))
    except BaseException as error:
        import traceback

        # An unpaired surrogate could not be written to a results file.
        message = describe(error).encode(errors="replace").decode()
        return encode((number, None, (message, traceback.format_exc())))
