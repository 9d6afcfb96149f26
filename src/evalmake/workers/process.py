"""Starting a worker process, forwarding its output, and making sure that it ends."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

_COMMAND = [sys.executable, "-P", "-u", "-X", "faulthandler", "-c", "from evalmake.workers.server import main; main()"]
_GUARD = "read line; kill -s KILL 0"
"""A shell that kills the worker's process group when its input closes, which happens even if this job is killed."""


class WorkerProcess:
    def __init__(self, threads: int) -> None:
        self.socket, worker_socket = socket.socketpair()
        with worker_socket:
            self._worker = subprocess.Popen(
                [*_COMMAND, str(worker_socket.fileno()), str(threads)],
                pass_fds=[worker_socket.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=0,
            )
        self._guard = subprocess.Popen(["/bin/sh", "-c", _GUARD], stdin=subprocess.PIPE, process_group=self._worker.pid)
        self._copier = threading.Thread(target=self._copy_output, daemon=True)
        self._copier.start()

    def _copy_output(self) -> None:
        """Copy the worker's output to our own stderr, where credentials are redacted."""
        assert self._worker.stdout
        with self._worker.stdout as output:
            while line := output.readline(1 << 20):
                with suppress(OSError, ValueError):
                    print(line.decode(errors="replace"), end="", file=sys.stderr, flush=True)

    def cause_of_death(self) -> str:
        """Call this when the worker has closed its socket."""
        with suppress(subprocess.TimeoutExpired):
            self._worker.wait(1)
        self.kill()
        code = self._worker.returncode
        if code >= 0:
            return f"it ended its process with exit code {code}. Return a value or raise an exception instead."
        if code == -signal.SIGKILL:
            return "its process was killed, perhaps for lack of memory."
        return f"its process crashed ({signal.strsignal(-code)})."

    def kill(self) -> None:
        """End the worker, and whatever it has started."""
        if self._guard.returncode is not None:
            return
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._worker.pid, signal.SIGKILL)
        self._worker.kill()  # It may have left its group.
        self._worker.wait()
        self._guard.communicate()
        self._copier.join(1)


def timed_out(seconds: float, option: str) -> str:
    return f"it did not finish within {seconds:g} s, and was stopped. If it needs longer, raise {option}."
