"""A workspace's files outside its sandbox: those that it starts from, and the changes that are saved as its state."""

import base64
import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from msgspec import Struct

from evalmake.config.task import Task
from evalmake.data.templates import render
from evalmake.environments.base import Row
from evalmake.errors import UserError
from evalmake.files import sha256_of
from evalmake.sandbox.interface import CACHE_FOLDERS, Files

_FOLDER = stat.S_IFDIR | 0o755
_FILE = stat.S_IFREG | 0o644
_LINK = stat.S_IFLNK | 0o777


class Changes(Struct, kw_only=True):
    """What an episode did to its starting files. Paths are relative to the workspace."""

    files: dict[str, str] = {}
    """The text of each new or changed file."""
    binary_files: dict[str, str] = {}
    """Those that are not UTF-8, in base64."""
    links: dict[str, str] = {}
    folders: list[str] = []
    permissions: dict[str, int] = {}
    deleted: list[str] = []
    problem: str = ""
    """Why the changes could not be saved."""

    def add(self, name: str, mode: int, content: bytes) -> None:
        path = printable(name)
        if stat.S_ISLNK(mode):
            self.links[path] = content.decode(errors="replace")
            return
        if mode not in (_FILE, _FOLDER):
            self.permissions[path] = stat.S_IMODE(mode)
        if stat.S_ISDIR(mode):
            self.folders.append(path)
            return
        try:
            self.files[path] = content.decode()
        except UnicodeDecodeError:
            self.binary_files[path] = base64.b64encode(content).decode()

    def applied_to(self, start: Files) -> Files:
        deleted = set(self.deleted)
        final = {path: file for path, file in start.items() if printable(path) not in deleted}
        final |= {path: (_FILE, text.encode()) for path, text in self.files.items()}
        final |= {path: (_FILE, base64.b64decode(text)) for path, text in self.binary_files.items()}
        final |= {path: (_LINK, target.encode()) for path, target in self.links.items()}
        final |= dict.fromkeys(self.folders, (_FOLDER, b""))
        for path, permissions in self.permissions.items():
            mode, content = final[path]
            final[path] = (stat.S_IFMT(mode) | permissions, content)
        return final


def printable(path: str) -> str:
    """JSON cannot hold a file name that is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def read_folder(folder: Path, max_bytes: int) -> Files:
    """Links are kept as links, so nothing outside the folder is read."""
    files: Files = {}
    for path, status in _walk(folder):
        name = str(path.relative_to(folder))
        if stat.S_ISLNK(status.st_mode):
            files[name] = (_LINK, os.fsencode(os.readlink(path)))
        elif stat.S_ISDIR(status.st_mode):
            files[name] = (_FOLDER, b"")
        elif stat.S_ISREG(status.st_mode):
            max_bytes -= status.st_size
            if max_bytes < 0:
                raise UserError(f"{folder} does not fit in the workspace. Raise the environment's `disk_mb`.")
            files[name] = (_FILE | (0o111 if status.st_mode & stat.S_IXUSR else 0), path.read_bytes())
    return files


def with_texts(files: Files, texts: object) -> Files:
    """The files, with a row's own files added to them."""
    if not isinstance(texts, dict):
        raise UserError(f"the environment's `files` must give a mapping of paths to texts, not {texts!r:.60}.")
    files = dict(files)
    for name, text in texts.items():
        if text is None:  # In Parquet, each row has the keys of all the others.
            continue
        path = PurePosixPath(str(name))
        if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in str(name):
            raise UserError(f"the environment's `files` name {name!r}, which is not a path inside the workspace.")
        if not isinstance(text, str):
            raise UserError(f"the environment's `files` must give a text for {name!r}, not {text!r:.60}.")
        for parent in path.parents[:-1]:
            if files.setdefault(str(parent), (_FOLDER, b""))[0] != _FOLDER:
                raise UserError(f"the environment's `files` name {name!r}, but '{parent}' is not a folder.")
        mode = files.get(str(path), (_FILE, b""))[0]
        if not stat.S_ISREG(mode):
            raise UserError(f"the environment's `files` name {name!r}, which is already a folder or a link.")
        files[str(path)] = (mode, text.encode())
    return files


def fixed_part(template: str) -> Path:
    """The folder that holds every folder which this template can name: `repos` for `repos/task-{{ id }}`."""
    text, brace, _ = template.partition("{")
    return Path(os.path.dirname(text) if brace else text)


def resolve_folder(template: str, task: Task, config_folder: Path, where: str) -> str:
    """Make an option's path absolute. It must not hold the config or the dataset, which have the tests and answers."""
    if not template:
        return ""
    absolute = str(config_folder / Path(template).expanduser())
    shown = fixed_part(absolute).resolve()
    if not shown.is_dir():
        raise UserError(f"{where}: {shown} is not a folder.")
    for private in (config_folder, config_folder / (task.path or "")):
        if private.resolve().is_relative_to(shown):
            raise UserError(
                f"{where}: the agent could read {private}, which is inside {shown}. "
                "Put the agent's files in a folder of their own, apart from the config and the dataset."
            )
    return absolute


def folder_for(template: str, row: Row, option: str) -> Path:
    """The folder that an option names for this row."""
    folder = Path(os.path.normpath(render(template, row)))
    base = Path(os.path.normpath(fixed_part(template)))
    if "{" in template and base not in folder.parents:
        raise UserError(f"the environment's `{option}` gives {folder}, which is not inside {base}.")
    if not folder.is_dir():
        raise UserError(f"the environment's `{option}` gives {folder}, which is not a folder.")
    return folder


def folder_digest(folder: Path, by_content: bool = True) -> str:
    """Changes when any file changes. Without `by_content`, sizes and times stand for the contents."""
    digest = hashlib.sha256()
    for path, status in _walk(folder):
        facts: list[object] = [str(path.relative_to(folder)), status.st_mode & stat.S_IXUSR]
        if stat.S_ISLNK(status.st_mode):
            facts.append(os.readlink(path))
        elif stat.S_ISREG(status.st_mode) and by_content:
            facts.append(sha256_of(path))
        elif stat.S_ISREG(status.st_mode):
            facts += [status.st_size, status.st_mtime_ns]
        digest.update(ascii(facts).encode())
    return digest.hexdigest()


def _walk(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in CACHE_FOLDERS)
        for name in [*folders, *sorted(names)]:
            path = Path(parent, name)
            yield path, path.lstat()
