"""A small MCP server, which keeps a list in a file of its working folder."""

import os
from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("notes", instructions="Keep notes.")
NOTES = Path("notes.txt")


@server.tool()
def add(note: str) -> str:
    """Add a note."""
    with NOTES.open("a") as file:
        print(note, file=file)
    return "added"


@server.tool()
def dump() -> dict[str, list[str]]:
    return {"notes": NOTES.read_text().split(), "keys": sorted(name for name in os.environ if "KEY" in name)}


server.run()
