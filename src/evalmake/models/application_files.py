"""The files and variables that a function read. They are noted beside its replies, which depend on them."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from evalmake import usercode
from evalmake.workers.audit import WRITTEN

_FOLDER = "files_read"


def note_files(model_folder: Path, writer: str, code_folder: Path, states: Mapping[str, str]) -> None:
    """Paths are noted relative to the function's folder, so that a project can move."""
    line = {_relative(path, code_folder): content for path, content in usercode.hash_files(states).items()}
    (model_folder / _FOLDER).mkdir(exist_ok=True)
    with (model_folder / _FOLDER / f"{writer}.jsonl").open("ab") as file:
        file.write(b"\n" + msgspec.json.encode(line))


def noted_files_are_unchanged(model_folder: Path, code_folder: Path) -> bool:
    """A file that the function also wrote is its own cache or log, and does not count."""
    noted: set[tuple[str, str]] = set()
    for path in model_folder.glob(f"{_FOLDER}/*.jsonl"):
        for line in path.read_bytes().splitlines():
            with suppress(msgspec.DecodeError):  # A kill left the line incomplete, and its reply was not stored.
                noted.update(msgspec.json.decode(line, type=dict[str, str]).items())
    written = {name for name, content in noted if content == WRITTEN}
    read = [(name, content) for name, content in noted if name not in written]
    return all(usercode.unchanged({_absolute(name, code_folder): content}) for name, content in read)


def _relative(path: str, folder: Path) -> str:
    if usercode.is_variable(path):
        return path
    relative = os.path.relpath(path, folder)
    return f"./{relative}" if usercode.is_variable(relative) else relative


def _absolute(name: str, folder: Path) -> str:
    return name if usercode.is_variable(name) else str(folder / name)
