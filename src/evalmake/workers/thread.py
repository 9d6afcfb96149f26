"""A worker that is a thread, for a function that lives in this process. It takes the same calls as a process does."""

import socket
import threading
from contextlib import suppress

from evalmake.workers import live
from evalmake.workers.audit import observe_thread
from evalmake.workers.process import WorkerProcess
from evalmake.workers.server import serve


class WorkerThread:
    def __init__(self, threads: int) -> None:
        self.socket, self._worker_socket = socket.socketpair()
        threading.Thread(target=self._serve, args=[threads], daemon=True).start()

    def _serve(self, threads: int) -> None:
        observe_thread()
        with self._worker_socket, suppress(OSError):
            serve(self._worker_socket, threads)

    def cause_of_death(self) -> str:
        return "its thread ended."

    def kill(self) -> None:
        """Start no more calls. A thread cannot be stopped, so a call that hangs is left behind."""
        with suppress(OSError):
            self._worker_socket.shutdown(socket.SHUT_RDWR)


def start_worker(file: str, threads: int) -> WorkerProcess | WorkerThread:
    return WorkerThread(threads) if file in live.FUNCTIONS else WorkerProcess(threads)
