"""A workspace from outside: a sandbox that stays open, with files that last from one tool call to the next."""

import asyncio
import marshal
import os
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from evalmake.sandbox import bubblewrap
from evalmake.sandbox.bubblewrap import SandboxError, last_line
from evalmake.sandbox.interface import HOST_PYTHON, IMAGE, WORKSPACE

_PYTHON_LINKS = "/opt/bin"
_NOT_FROM_IMAGE = {"proc", "dev", "sys", "tmp", WORKSPACE[1:], HOST_PYTHON[1:]}
_VARIABLES = {
    "LANG": "C.UTF-8",
    # Python would take a stale cache for a file that is edited twice in one second.
    "PYTHONDONTWRITEBYTECODE": "1",
    # `ls -l` shows no times, so that it gives the same output when an episode is resumed.
    "TIME_STYLE": "+",
}


class Sandbox:
    """The connection to a workspace's server."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, ended: "asyncio.Task[Any]") -> None:
        self._reader = reader
        self._writer = writer
        self._ended = ended

    async def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of `workspace_server.Server`."""
        request = marshal.dumps((method, *arguments))
        try:
            self._writer.write(len(request).to_bytes(8) + request)
            size = int.from_bytes(await self._reader.readexactly(8))
            return marshal.loads(await self._reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            _, errors = await self._ended
            raise SandboxError(last_line(errors) or "the sandbox was killed, perhaps for lack of memory") from None


@asynccontextmanager
async def open_sandbox(memory_mb: int, disk_mb: int, root: str, variables: Mapping[str, str]) -> AsyncIterator[Sandbox]:
    """An empty workspace. `root` is the folder of an unpacked image, or nothing for this machine's programs."""
    if root:
        mounts = _image_mounts(root, disk_mb)
        defaults = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "PYTHONPATH": ""}
    else:
        mounts = [*bubblewrap.scratch_mount(WORKSPACE, disk_mb << 20), "--dir", _PYTHON_LINKS]
        for name in ("python", "python3"):
            mounts += ["--symlink", bubblewrap.python_executable(), f"{_PYTHON_LINKS}/{name}"]
        defaults = {"PATH": f"{_PYTHON_LINKS}:/usr/bin:/bin"}
    job = (memory_mb << 20, {**_VARIABLES, **defaults, **variables})
    payload = marshal.dumps((bubblewrap.compiled_modules("workspace_server"), job))
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *bubblewrap.command(mounts),
                str(theirs.fileno()),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.PIPE,
                env={},
                pass_fds=[theirs.fileno()],
            )
        ended = asyncio.create_task(process.communicate(payload))
        reader, writer = await asyncio.open_unix_connection(sock=ours)
        try:
            yield Sandbox(reader, writer, ended)
        finally:
            writer.transport.abort()
            await ended


def _image_mounts(root: str, disk_mb: int) -> list[str]:
    """The image is put beside this machine's Python, which runs the server. Tools and tests are confined to it."""
    mounts = []
    for entry in os.scandir(root):
        if entry.name in _NOT_FROM_IMAGE:
            continue
        if entry.is_symlink():
            mounts += ["--symlink", os.readlink(entry.path), f"{IMAGE}/{entry.name}"]
        else:
            mounts += ["--ro-bind", entry.path, f"{IMAGE}/{entry.name}"]
    for path in bubblewrap.import_path():
        mounted = IMAGE + HOST_PYTHON + path
        mounts += ["--dir", os.path.dirname(mounted), "--ro-bind-try", path, mounted]
    mounts += ["--proc", f"{IMAGE}/proc", "--dev", f"{IMAGE}/dev"]
    mounts += bubblewrap.scratch_mount(IMAGE + WORKSPACE, disk_mb << 20)
    for scratch in ("/tmp", "/dev/shm"):
        mounts += bubblewrap.scratch_mount(IMAGE + scratch)
    return ["--dir", IMAGE, *mounts, "--remount-ro", f"{IMAGE}/proc", "--remount-ro", f"{IMAGE}/dev"]
