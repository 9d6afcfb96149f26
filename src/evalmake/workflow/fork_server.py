"""The fork server: a process that imports what jobs need while Snakemake starts, and then forks each local job.

A job that starts its own Python spends a third of a second on imports. A forked one runs the same script, with the same
arguments, environment and log, at once. multiprocessing's fork server would import Snakemake again in every job.
"""

import atexit
import gc
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import NamedTuple

from evalmake.files import BUNDLED

SCRIPTS = BUNDLED / "scripts"
_INTERRUPTS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


class Command(NamedTuple):
    script: str
    """Its file name in `scripts/`."""
    job: str
    log: str
    folder: str
    environment: dict[str, str]


# The main process's side.


class ForkedJob:
    """The parts of `subprocess.Popen` that Snakemake uses."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.pid: int = connection.recv()

    def wait(self) -> int:
        with self._connection:
            try:
                return int(self._connection.recv())
            except EOFError:
                # The server was killed, so nobody can say when the job ends. It must not run beside its next attempt.
                self.kill()
                return -signal.SIGKILL

    def kill(self) -> None:
        self._send(signal.SIGKILL)

    def terminate(self) -> None:
        self._send(signal.SIGTERM)

    def _send(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)


class ForkServer:
    def __init__(self) -> None:
        self._startup_variables = _startup_variables(dict(os.environ))
        self._lock = threading.Lock()
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, SCRIPTS / "fork_server.py", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                # If the server fails, jobs start in the usual way, and their logs show what is wrong.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # NumPy must start no threads, which a fork would lose. SPT_NOENV has setproctitle spare `environ`.
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "SPT_NOENV": "1"},
            )
        atexit.register(self._close)

    def start(self, command: Command) -> ForkedJob | None:
        """None if the job has to start a Python of its own."""
        if _startup_variables(command.environment) != self._startup_variables:
            return None
        ours, theirs = Pipe()
        try:
            with theirs, self._lock:
                socket.send_fds(self._socket, [b"."], [theirs.fileno()])
            ours.send(command)
            return ForkedJob(ours)
        except (OSError, EOFError):
            ours.close()
            return None

    def _close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()


def _startup_variables(environment: dict[str, str]) -> dict[str, str]:
    """Those that are read only when a process starts, and so cannot be changed after a fork."""
    return {name: value for name, value in environment.items() if name.startswith(("PYTHON", "LD_"))}


@cache
def fork_server() -> ForkServer | None:
    """This process's server, which the first call starts. None on macOS, whose libraries do not survive a fork."""
    return ForkServer() if sys.platform == "linux" else None


# The server's side.


def serve(descriptor: int) -> None:
    """Fork jobs until the main process is gone. Each job's script runs inside this call, in the job's process."""
    # Ctrl-C reaches the whole process group. The jobs stop by themselves, and the server must report their ends.
    signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
    gc.freeze()  # Otherwise a job's first garbage collection copies all the memory that it shares with the server.
    if command := _fork_jobs(socket.socket(fileno=descriptor)):
        _run_script(command)


def _fork_jobs(requests: socket.socket) -> Command | None:
    """Returns as `os.fork` does, in several processes: with its command in each job, and with None in the server."""
    jobs: dict[int, Connection] = {}
    job_ended, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno())
    signal.signal(signal.SIGCHLD, lambda number, frame: None)
    with requests, job_ended, wakeup:
        while True:
            if job_ended in wait([requests, job_ended]):
                job_ended.recv(4096)
                _report_ends(jobs)
                continue
            descriptors = socket.recv_fds(requests, 1, 1)[1]
            if not descriptors:
                return None
            connection = Connection(descriptors[0])
            command: Command = connection.recv()
            if pid := os.fork():
                jobs[pid] = connection
                connection.send(pid)
                continue
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (connection, *jobs.values()):
                inherited.close()
            return command


def _report_ends(jobs: dict[int, Connection]) -> None:
    for pid in list(jobs):
        has_ended, status = os.waitpid(pid, os.WNOHANG)
        if has_ended:
            with jobs.pop(pid) as connection:
                connection.send(os.waitstatus_to_exitcode(status))


def _run_script(command: Command) -> None:
    from setproctitle import setproctitle

    setproctitle(command.job)
    os.chdir(command.folder)
    os.environ.clear()
    os.environ.update(command.environment)
    with Path(command.log).open("wb") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _INTERRUPTS)
    script = str(SCRIPTS / command.script)
    sys.argv = [script, command.job]
    runpy.run_path(script, run_name="__main__")
