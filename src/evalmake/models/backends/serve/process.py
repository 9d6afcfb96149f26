"""Starts a server inside a job, waits until it is healthy, watches it, and always stops it."""

import asyncio
import os
import signal
import socket
import subprocess
import threading
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil

from evalmake.models.protocol import Activity, Stop
from evalmake.secrets import redact

_GUARD = 'read line; kill -s TERM -- "-$0" && sleep 3 && kill -s KILL -- "-$0"'
"""Ends the server's process group when its input closes, which the kernel does even if this job is killed."""


def _is_healthy(port: int) -> bool:
    for path in ("/health", "/v1/models"):
        connection = HTTPConnection("127.0.0.1", port, timeout=5)
        try:
            connection.request("GET", path)
            if (status := connection.getresponse().status) != 404:
                return status in (200, 401)
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()
    return True


@asynccontextmanager
async def running(
    argv: list[str], folder: Path, environment: dict[str, str], timeout: float, activity: Activity
) -> AsyncIterator[str]:
    """Yields the address of the server, once it is healthy."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [word.replace("{port}", str(port)) for word in argv]
    try:
        server = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise Stop(f"cannot start '{command[0]}': {error.strerror}.") from None
    guard = subprocess.Popen(
        ["sh", "-c", _GUARD, str(server.pid)], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    )
    tail = deque[str](maxlen=12)

    def copy_log() -> None:
        for line in server.stdout or ():
            tail.append(redact(line.decode(errors="replace").rstrip())[-300:])
            print(f"server: {tail[-1]}", flush=True)

    def log_tail() -> str:
        return " The end of its log:\n" + "\n".join(f"    {line}" for line in list(tail))

    async def watch() -> None:
        while server.poll() is None:
            await asyncio.sleep(0.1)
        await asyncio.to_thread(copier.join, 1)
        activity.stopped = f"the server ended with status {server.returncode}.{log_tail()}"

    copier = threading.Thread(target=copy_log, daemon=True)
    copier.start()
    watching = asyncio.create_task(watch())
    deadline = time.monotonic() + timeout
    try:
        activity.note = "starting the server"
        while not await asyncio.to_thread(_is_healthy, port):
            if activity.stopped:
                raise Stop(activity.stopped)
            if time.monotonic() > deadline:
                raise Stop(f"the server was not healthy after {timeout:g} s (`start_timeout`).{log_tail()}")
            await asyncio.sleep(0.2)
        activity.note = ""
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        watching.cancel()
        _stop(server)
        guard.kill()
        guard.wait()


def _stop(server: subprocess.Popen[bytes]) -> None:
    """This does not await anything, so a cancellation cannot interrupt it."""
    descendants = []
    with suppress(psutil.NoSuchProcess):
        descendants = psutil.Process(server.pid).children(recursive=True) if server.poll() is None else []
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(server.pid, signal.SIGTERM)
        server.wait(3)
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)
    for child in descendants:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    server.wait()
