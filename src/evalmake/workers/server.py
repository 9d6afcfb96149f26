"""A worker's main loop: take calls from the socket, and answer each."""

import os
import socket
import sys
import threading
from collections.abc import Iterator

from evalmake.errors import describe
from evalmake.workers.audit import start_observing
from evalmake.workers.messages import Call, Decoder, encode


def main() -> None:
    descriptor, threads = map(int, sys.argv[1:])
    del sys.argv[1:]  # The user's file may parse a command line.
    connection = socket.socket(fileno=descriptor)
    # If the user's own child processes held the socket open, our parent would not see a crash.
    connection.set_inheritable(False)
    os.register_at_fork(after_in_child=connection.close)
    sending = threading.Lock()

    def serve(call: Call) -> None:
        data = _answer(call)
        with sending:
            connection.sendall(data)

    calls = _calls(connection)
    start_observing()
    serve(next(calls))  # The import, which many libraries need to be on the main thread.
    if threads == 1:
        for call in calls:
            serve(call)
    else:
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(threads)
        for call in calls:
            pool.submit(serve, call)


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
