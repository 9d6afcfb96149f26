"""One episode's MCP servers. This module needs the `mcp` extra."""

import os
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from shutil import copytree
from typing import Any, TextIO

import msgspec
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types

from evalmake.environments.base import Environment, Observation, Opening, unknown_tool_error
from evalmake.errors import describe, suggest
from evalmake.models.base import Failed
from evalmake.records import ToolCall

_GUARD = """
folder=$1; shift
exec 3<>"$folder/lifeline" 4<"$folder/lifeline" 3>&-
(read line <&4; trap 'kill -s KILL 0' EXIT; trap '' TERM; kill -s TERM 0; rm -rf "$folder") >/dev/null 2>&1 &
exec "$@" 4<&-
"""
"""Runs a server beside a shell that kills its process group when this job ends, even if the job is killed.

The shell reads the named pipe `lifeline`, which the job holds open. It opens the pipe for writing first, because
opening it only for reading could block.
"""


@asynccontextmanager
async def open_servers(
    servers: Sequence[tuple[list[str], dict[str, str]]], starting_folder: Path | None, timeout: float, state_tool: str
) -> AsyncIterator[Environment]:
    """Start each command with its variables, in a working folder that only this episode has."""
    stack = AsyncExitStack()
    try:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="evalmake-", ignore_cleanup_errors=True)))
        os.mkfifo(folder / "lifeline")
        stack.callback(os.close, os.open(folder / "lifeline", os.O_RDWR))
        working_folder = folder / "files"
        working_folder.mkdir()
        if starting_folder:
            copytree(starting_folder, working_folder, dirs_exist_ok=True)
        log = stack.enter_context((folder / "stderr").open("a+", errors="replace"))
        environment = OpenServers(log, state_tool)
        for command, variables in servers:
            arguments = ["-c", _GUARD, "sh", str(folder), *command]
            parameters = StdioServerParameters(command="/bin/sh", args=arguments, env=variables, cwd=working_folder)
            client = Client(stdio_client(parameters, errlog=log), read_timeout_seconds=timeout)
            try:
                await environment.add_tools_of(await stack.enter_async_context(client))
            except Exception as error:
                raise environment.failure(f"the MCP server `{command[0]}` did not start", error) from None
        yield environment
    finally:
        # With `async with`, the client would wrap the episode's own errors in an ExceptionGroup.
        await stack.aclose()


class OpenServers(Environment):
    def __init__(self, log: TextIO, state_tool: str) -> None:
        self._log = log
        self._state_tool = state_tool
        self._clients: dict[str, Client] = {}
        self._schemas: dict[str, dict[str, Any]] = {}
        """The schemas of the tools that the model may call, by name."""
        self._instructions: list[str] = []

    async def add_tools_of(self, client: Client) -> None:
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        for tool in tools:
            if tool.name in self._clients:
                raise Failed(f"an earlier server also has a tool named {tool.name}")
            self._clients[tool.name] = client
            if tool.name != self._state_tool:
                function = {"name": tool.name, "description": tool.description or "", "parameters": tool.input_schema}
                self._schemas[tool.name] = {"type": "function", "function": function}
        if client.instructions:
            self._instructions.append(client.instructions)

    async def start(self) -> Opening:
        if self._state_tool and self._state_tool not in self._clients:
            hint = suggest(self._state_tool, self._clients)
            raise Failed(f"no MCP server has the `state_tool` {self._state_tool}. {hint}")
        if not self._schemas:
            raise Failed("the MCP servers have no tools for the model.")
        return Opening(tools=list(self._schemas.values()), system="\n\n".join(self._instructions))

    async def call(self, call: ToolCall) -> Observation:
        if call.name not in self._schemas:
            return unknown_tool_error(call.name, self._schemas)
        try:
            arguments = msgspec.json.decode(call.arguments or "{}", type=dict[str, Any])
        except msgspec.DecodeError as error:
            return Observation(f"Error: {error}", is_error=True)
        result = await self._call(call.name, arguments)
        return Observation(_text_of(result), is_error=result.is_error)

    async def state(self) -> Any:
        if not self._state_tool:
            return None
        result = await self._call(self._state_tool, {})
        if result.is_error:
            raise Failed(f"the `state_tool` {self._state_tool} failed: {_text_of(result)}")
        return _text_of(result) if result.structured_content is None else result.structured_content

    async def _call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            return await self._clients[name].call_tool(name, arguments)
        except Exception as error:
            # Some servers refuse bad arguments with a protocol error. Any other is not the model's fault.
            if isinstance(error, MCPError) and error.code == types.INVALID_PARAMS:
                return types.CallToolResult(content=[types.TextContent(text=error.message)], is_error=True)
            raise self.failure(f"the MCP tool {name} failed", error) from None

    def failure(self, what: str, error: Exception) -> Failed:
        self._log.seek(0)
        last_line = self._log.read().strip().rpartition("\n")[2]
        message = f"{what}: {describe(error)}"
        return Failed(f"{message}. The last line of its stderr: {last_line:.300}" if last_line else message)


def _text_of(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return msgspec.json.encode(result.structured_content).decode()
    return "\n".join(map(_text_of_block, result.content))


def _text_of_block(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return str(uri)
    return f"({block.type} left out)"
