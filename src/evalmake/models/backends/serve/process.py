"""A server's life inside a job: started, found healthy, watched, and always stopped."""

import asyncio
import os
import signal
import socket
import subprocess
import threading
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil

from evalmake import machine
from evalmake.models.base import Activity, Stop
from evalmake.secrets import redact

_GUARD = 'read line; kill -s TERM -- "-$0" && sleep 3 && kill -s KILL -- "-$0"'
"""Ends the server's process group when its input closes, which the kernel does even if this job is killed."""


def _healthy(port: int) -> bool:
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
    words: list[str], folder: Path, timeout: float, activity: Activity, gpus: int | None = None
) -> AsyncIterator[str]:
    """Yields the address of the server, once it is healthy."""
    with ExitStack() as held:
        async with _started(words, folder, machine.server_environment(gpus, held), timeout, activity) as address:
            yield address


@asynccontextmanager
async def _started(
    words: list[str], folder: Path, environment: dict[str, str], timeout: float, activity: Activity
) -> AsyncIterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [word.replace("{port}", str(port)) for word in words]
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    try:
        server = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=nothing,
            stdout=pipe,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise Stop(f"cannot start '{command[0]}': {error.strerror}.") from None
    guard = subprocess.Popen(["sh", "-c", _GUARD, str(server.pid)], stdin=pipe, stderr=nothing, start_new_session=True)
    tail = deque[str](maxlen=12)

    def copy_log() -> None:
        for line in server.stdout or ():
            tail.append(redact(line.decode(errors="replace").rstrip())[-300:])
            print(f"server: {tail[-1]}", flush=True)

    def last_words() -> str:
        return " The end of its log:\n" + "\n".join(f"    {line}" for line in list(tail))

    async def watch() -> None:
        while server.poll() is None:
            await asyncio.sleep(0.1)
        await asyncio.to_thread(copier.join, 1)
        activity.stopped = f"the server ended with status {server.returncode}.{last_words()}"

    copier = threading.Thread(target=copy_log, daemon=True)
    copier.start()
    watching, deadline = asyncio.create_task(watch()), time.monotonic() + timeout
    try:
        activity.note = "starting the server"
        while not await asyncio.to_thread(_healthy, port):
            if activity.stopped:
                raise Stop(activity.stopped)
            if time.monotonic() > deadline:
                raise Stop(f"the server was not healthy after {timeout:g} s (`start_timeout`).{last_words()}")
            await asyncio.sleep(0.2)
        activity.note = ""
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        watching.cancel()
        _stop(server)
        guard.kill()
        guard.wait()


def _stop(server: subprocess.Popen[bytes]) -> None:
    """Without awaiting, so that a cancellation cannot cut it short."""
    family = []
    with suppress(psutil.NoSuchProcess):
        family = psutil.Process(server.pid).children(recursive=True) if server.poll() is None else []
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(server.pid, signal.SIGTERM)
        server.wait(3)
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)
    for child in family:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    server.wait()
