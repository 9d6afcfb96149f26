"""The workspace's tools as the model sees them. Their code is in `sandbox/workspace_server.py`."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

LineNumber = Annotated[int, Meta(ge=1, le=10**9)]


class Arguments(Struct, forbid_unknown_fields=True):
    """A subclass's docstring is the tool's description."""


class Shell(Arguments):
    """Run a shell command in /workspace. Files last between calls; variables and background processes do not."""

    command: str


class Python(Arguments):
    """Run Python code in a new interpreter in /workspace, and return what it prints."""

    code: str


class ReadFile(Arguments):
    """Return a text file, or some of its lines."""

    path: str
    first_line: LineNumber = 1
    last_line: LineNumber | None = None


class WriteFile(Arguments):
    """Create or overwrite a text file."""

    path: str
    content: str


class EditFile(Arguments):
    """In a text file, replace `old` with `new`. `old` must occur exactly once."""

    path: str
    old: str
    new: str


TOOLS: dict[str, type[Arguments]] = {
    "shell": Shell,
    "python": Python,
    "read_file": ReadFile,
    "write_file": WriteFile,
    "edit_file": EditFile,
}


def _schema(name: str) -> dict[str, Any]:
    [parameters] = msgspec.json.schema(TOOLS[name])["$defs"].values()
    del parameters["title"]
    description = parameters.pop("description")
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


SCHEMAS = [_schema(name) for name in TOOLS]
