"""The tools of MCP servers, which are started anew for each episode."""

import os
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Self

from msgspec import Meta
from msgspec.structs import replace

from evalmake.config.settings import PositiveFloat, PositiveInt, Settings
from evalmake.config.task import Task
from evalmake.data.templates import render
from evalmake.environments.base import Environment, EnvironmentKind, OpenEnvironment, Row
from evalmake.environments.files import fixed_part, folder_digest, folder_for, resolve_folder
from evalmake.errors import UserError
from evalmake.files import digest
from evalmake.secrets import add_credential, expand, names_a_credential
from evalmake.usercode import file_version

_SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".jar")


class Server(Settings, frozen=True, kw_only=True):
    """An MCP server that speaks over standard input and output."""

    command: Annotated[list[str], Meta(min_length=1)]
    """The program and its arguments, which are templates. A script's path is relative to the config file."""
    env: dict[str, str] = {}
    """Its environment variables. It gets a key of yours only if you name it, as in `TOKEN: "${TOKEN}"`."""

    def resolve(self, folder: Path, where: str) -> Self:
        for name, value in self.env.items():
            if names_a_credential(name) and "${" not in value:
                raise UserError(f'{where}.env.{name}: a key here would be written to files. Write "${{{name}}}".')
        add_credential(*(expand(value) for name, value in self.env.items() if names_a_credential(name)))
        program, *arguments = self.command
        if program == "python":
            program = sys.executable
        elif "/" in program:
            program = str(folder / Path(program).expanduser())
        if not shutil.which(program):
            raise UserError(f"{where}.command: the program {program} was not found, or is not executable.")
        # The server does not run in the config's folder.
        arguments = [str(folder / word) if _is_script(folder / word) else word for word in arguments]
        return replace(self, command=[program, *arguments])

    def command_for(self, row: Row) -> list[str]:
        return [render(word, row) for word in self.command]

    def variables(self) -> dict[str, str]:
        return {name: expand(value) for name, value in self.env.items()}


def _is_script(path: Path) -> bool:
    return path.suffix in _SCRIPT_SUFFIXES and path.is_file()


class Mcp(EnvironmentKind, frozen=True, kw_only=True):
    """The tools of MCP servers, started for each episode. It needs the `mcp` extra. See docs/workspace.md."""

    servers: Annotated[list[Server], Meta(min_length=1)]
    """Each has a `command`, and may have `env`."""
    folder: str = ""
    """A folder, relative to the config file. Each episode's servers run in a new copy of it. It may be a template."""
    state_tool: str = ""
    """A tool with no arguments whose result is the episode's final state. The model cannot see or call it."""
    timeout: PositiveFloat = 60
    """Seconds that a server may take to start, or to answer a call."""
    concurrency: PositiveInt = 8
    """The most episodes that a job has open at once for this dataset."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        if not find_spec("mcp"):
            raise UserError(f"{where}: MCP servers need a package. Run `pip install 'evalmake[mcp]'`.")
        servers = [server.resolve(folder, f"{where}.servers[{number}]") for number, server in enumerate(self.servers)]
        for word in (word for server in servers for word in server.command):
            # A server might make an empty database of that name, and every answer would be wrong.
            if not self.folder and not os.path.isabs(word) and os.path.isfile(folder / word):
                raise UserError(
                    f"{where}: a server runs in an empty folder, where it would not find {word}. "
                    "Put the file in a folder of its own, and name that with `folder`. Each episode then gets a copy."
                )
        return replace(self, servers=servers, folder=resolve_folder(self.folder, task, folder, f"{where}.folder"))

    def version(self) -> str:
        words = [Path(word) for server in self.servers for word in server.command]
        versions = [file_version(path) for path in words if path.is_absolute() and _is_script(path)]
        return digest([versions, self.folder and folder_digest(fixed_part(self.folder))])

    def row_inputs(self, row: Row) -> Any:
        return [render(self.folder, row), *(server.command_for(row) for server in self.servers)]

    def check(self, row: Row, task: Task) -> None:
        self._folder_for(row)
        for server in self.servers:
            server.command_for(row)
            server.variables()

    def _folder_for(self, row: Row) -> Path | None:
        return folder_for(self.folder, row, "folder") if self.folder else None

    def max_open(self) -> int:
        return self.concurrency

    @asynccontextmanager
    async def serve(self, task: Task) -> AsyncIterator[OpenEnvironment]:
        yield self.open

    def open(self, row: Row) -> AbstractAsyncContextManager[Environment]:
        from evalmake.environments.mcp_client import open_servers

        servers = [(server.command_for(row), server.variables()) for server in self.servers]
        return open_servers(servers, self._folder_for(row), self.timeout, self.state_tool)


ENVIRONMENT = Mcp
