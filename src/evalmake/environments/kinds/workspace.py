"""Shell, Python and file tools in a sandbox."""

import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta
from msgspec.structs import asdict, replace

from evalmake.config.settings import PositiveInt
from evalmake.config.task import Task
from evalmake.data.templates import render, render_value
from evalmake.environments.base import (
    Environment,
    EnvironmentKind,
    Observation,
    OpenEnvironment,
    Opening,
    Row,
    unknown_tool_error,
)
from evalmake.environments.files import (
    Changes,
    fixed_part,
    folder_digest,
    folder_for,
    printable,
    read_folder,
    resolve_folder,
    with_texts,
)
from evalmake.environments.workspace_tools import SCHEMAS, TOOLS
from evalmake.errors import UserError
from evalmake.models.base import Failed
from evalmake.records import ToolCall
from evalmake.sandbox import bubblewrap
from evalmake.sandbox.interface import Files
from evalmake.sandbox.workspace import Sandbox, open_sandbox


class Workspace(EnvironmentKind, frozen=True, kw_only=True):
    """Shell, Python and file tools in a sandbox with no network. See docs/workspace.md."""

    folder: str = ""
    """A folder whose files each episode starts with, relative to the config file. It may be a template."""
    files: str | dict[str, str] = {}
    """Further starting files: a template for each path, or one template that gives a mapping of paths to texts."""
    root: str = ""
    """A folder to use as the read-only root file system, such as an unpacked image. It may be a template."""
    env: dict[str, str] = {}
    """Environment variables for the tools and tests. None of yours are passed on."""
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 30
    """Seconds that one tool call may compute or sleep. Waiting for a busy machine is not counted."""
    memory_mb: Annotated[int, Meta(ge=64, le=1 << 30)] = 2048
    """Megabytes that the processes of one tool call may use."""
    disk_mb: Annotated[int, Meta(ge=1, le=1 << 20)] = 256
    """Megabytes that the workspace's files may take. They are held in memory."""
    output_bytes: Annotated[int, Meta(ge=100, le=90_000)] = 16_000
    """The most output of one tool call that the model sees. Of longer output, it sees the start and the end."""
    concurrency: PositiveInt = 64
    """The most workspaces that a job has open at once for this dataset."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        return replace(
            self,
            folder=resolve_folder(self.folder, task, folder, f"{where}.folder"),
            root=resolve_folder(self.root, task, folder, f"{where}.root"),
        )

    def version(self) -> str:
        folder = self.folder and folder_digest(fixed_part(self.folder))
        root = self.root and folder_digest(fixed_part(self.root), by_content=False)
        return folder + root

    def check_setup(self, task: Task) -> None:
        bubblewrap.require()

    def check(self, row: Row, task: Task) -> None:
        self._root_for(row)
        if sum(len(content) for _, content in self.starting_files(row).values()) > self.disk_mb << 20:
            raise UserError("the starting files do not fit in the workspace. Raise the environment's `disk_mb`.")

    def max_open(self) -> int:
        return self.concurrency

    def starting_files(self, row: Row) -> Files:
        files = read_folder(folder_for(self.folder, row, "folder"), self.disk_mb << 20) if self.folder else {}
        return with_texts(files, self._texts_for(row))

    def _texts_for(self, row: Row) -> object:
        if isinstance(self.files, str):
            return render_value(self.files, row)
        # Jinja drops one line break at the end of a template.
        return {render(path, row): render(f"{text}\n", row) for path, text in self.files.items()}

    def row_inputs(self, row: Row) -> Any:
        return [render(self.folder, row), render(self.root, row), self._texts_for(row)]

    def _root_for(self, row: Row) -> str:
        if not self.root:
            return ""
        root = folder_for(self.root, row, "root")
        if not os.path.lexists(root / "bin"):
            raise UserError(f"the environment's `root` gives {root}, which has no /bin. Name an image's file system.")
        return str(root)

    def sandbox(self, row: Row) -> AbstractAsyncContextManager[Sandbox]:
        """An empty sandbox with this workspace's limits."""
        return open_sandbox(self.memory_mb, self.disk_mb, self._root_for(row), self.env)

    @asynccontextmanager
    async def serve(self, task: Task) -> AsyncIterator[OpenEnvironment]:
        yield self.open

    @asynccontextmanager
    async def open(self, row: Row) -> AsyncIterator[Environment]:
        async with self.sandbox(row) as sandbox:
            yield OpenWorkspace(self, row, sandbox)


class OpenWorkspace(Environment):
    def __init__(self, options: Workspace, row: Row, sandbox: Sandbox) -> None:
        self._options = options
        self._row = row
        self._sandbox = sandbox

    async def start(self) -> Opening:
        if problem := await self._ask("create", self._options.starting_files(self._row)):
            raise Failed(f"the workspace's starting files cannot be written: {problem}")
        # If the shell cannot run, as in an image for another processor, every episode would get a score of 0.
        if self._options.root:
            output, ending = await self._ask("run_tool", "shell", {"command": "exit"}, 60, 200)
            if ending:
                raise Failed(f"the shell of the environment's `root` does not run: {output or ending}")
        return Opening(tools=SCHEMAS)

    async def call(self, call: ToolCall) -> Observation:
        if call.name not in TOOLS:
            return unknown_tool_error(call.name, TOOLS)
        try:
            arguments = msgspec.json.decode(call.arguments, type=TOOLS[call.name], strict=False)
        except msgspec.DecodeError as error:
            return Observation(f"Error: {error}", is_error=True)
        limits = (self._options.timeout, self._options.output_bytes)
        # `ending` is an exit status, or a message if the call broke a limit.
        output, ending = await self._ask("run_tool", call.name, asdict(arguments), *limits)
        if isinstance(ending, str):
            return Observation(f"{output}\nError: {ending}".lstrip("\n"), is_error=True)
        if not ending:
            return Observation(output or "(no output)")
        if call.name not in ("shell", "python"):
            return Observation(f"Error: {output}", is_error=True)
        # A program that fails, such as a failing test, is a good call with a bad result.
        status = ending if ending > 0 else 128 - ending  # As a shell reports a signal.
        return Observation(f"{output}\n(exit status {status})".lstrip("\n"))

    async def state(self) -> Any:
        result = await self._ask("changes")
        if isinstance(result, str):
            return msgspec.to_builtins(Changes(problem=result))
        changed, deleted = result
        changes = Changes(deleted=[printable(path) for path in deleted])
        for path, (mode, content) in changed.items():
            changes.add(path, mode, content)
        return msgspec.to_builtins(changes)

    async def _ask(self, method: str, *arguments: object) -> Any:
        try:
            return await self._sandbox.ask(method, *arguments)
        except bubblewrap.SandboxError as error:
            raise Failed(f"the workspace broke: {error}") from None


ENVIRONMENT = Workspace
