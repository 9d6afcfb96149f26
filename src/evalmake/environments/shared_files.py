"""Notices when episodes keep their state in the same file, even in different processes. This runs in a worker.

A log is only appended to, and a cache's files are not written again, so neither counts.
"""

import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

from evalmake.errors import UserError
from evalmake.workers.audit import is_library_file, state_of

_OPENERS = ("pathlib", "shutil", "pandas")
"""These open files for their caller."""


class _EpisodeFiles:
    def __init__(self) -> None:
        self.own: dict[str, str] = {}
        """The files that the episode has written, each with its state after the episode's last step."""
        self.databases: set[str] = set()
        """SQLite reads and writes these with no audit event."""
        self.changed_by_others: set[str] = set()
        self.shared: set[str] = set()

    def begin_step(self) -> None:
        self.changed_by_others.update(path for path, state in self.own.items() if state_of(path) != state)
        self.shared |= self.changed_by_others & self.databases

    def end_step(self) -> None:
        self.own = {path: state_of(path) for path in self.own}

    def note_open(self, path: str, flags: int) -> None:
        access = flags & os.O_ACCMODE
        if flags & os.O_TRUNC:
            self.changed_by_others.discard(path)
        if access != os.O_WRONLY and path in self.changed_by_others:
            self.shared.add(path)
        if access != os.O_RDONLY and not flags & os.O_APPEND:
            self.own.setdefault(path, "")

    def note_database(self, path: str) -> None:
        for file in (path, f"{path}-wal"):
            self.databases.add(file)
            self.own.setdefault(file, "")


_episodes: dict[int, _EpisodeFiles] = {}
_current = ContextVar[_EpisodeFiles | None]("episode_files", default=None)


def run_watched(episode: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """Take one step of the episode."""
    _install_hook()
    files = _episodes.pop(episode, None) or _EpisodeFiles()
    files.begin_step()
    _current.set(files)
    try:
        return function(*arguments)
    finally:
        files.end_step()
        if files.own:
            _episodes[episode] = files


def check_unshared(episode: int) -> None:
    files = _episodes.pop(episode, None)
    if files and files.shared:
        raise UserError(
            f"something else changed {min(files.shared)} while the episode was using it. If episodes share that file, "
            "give each its own, as with `tempfile.mkdtemp()`, or keep the data in memory."
        )


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "sqlite3.connect") or isinstance(arguments[0], int):
        return
    files = _current.get()
    if not files or not _is_opened_by_user():
        return
    name = os.fsdecode(arguments[0])
    if event == "open":
        files.note_open(os.path.abspath(name), arguments[2])
    elif name not in ("", ":memory:"):
        files.note_database(os.path.abspath(name))


def _is_opened_by_user() -> bool:
    frame = sys._getframe(1).f_back
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _OPENERS:
        frame = frame.f_back
    return frame is not None and not is_library_file(frame.f_code.co_filename)
