"""Notices when episodes keep their state in the same file, even in different processes. This runs in a worker.

A file is shared state if an episode writes to it, and also reads contents that came from elsewhere. A log is not read,
and a cache's files are written only once, so neither counts.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

from evalmake.errors import UserError
from evalmake.workers.audit import is_library_file, state_of, with_parents

_EVENTS = frozenset({"open", "sqlite3.connect", "os.rename", "os.mkdir", "tempfile.mkstemp"})
_OPENERS = ("pathlib", "shutil", "pandas")
"""These open files for their caller."""


class _EpisodeFiles:
    """What one episode has done with files."""

    def __init__(self) -> None:
        self._created: set[str] = set()
        """Its new folders and temporary files. Their contents are its own, even if another program wrote them."""
        self._written: dict[str, str] = {}
        """Each file that it has written, with the file's state when it was last looked at."""
        self._databases: set[str] = set()
        """SQLite reads and writes these with no audit event, so any change counts as both."""
        self._foreign: set[str] = set()
        """The files whose contents came from elsewhere: from before the episode, or from between its steps."""
        self._foreign_reads: set[str] = set()

    def shared(self) -> set[str]:
        return self._foreign_reads & self._written.keys()

    def begin_step(self) -> None:
        changed = self._take_changes()
        self._foreign |= changed
        self._foreign_reads |= changed & self._databases

    def end_step(self) -> None:
        self._foreign_reads |= self._take_changes() & self._databases & self._foreign

    def note_creation(self, path: str) -> None:
        if not os.path.lexists(path):
            self._created.add(path)

    def note_open(self, path: str, flags: int) -> None:
        self._check_origin(path)
        if flags & os.O_TRUNC:
            self._foreign.discard(path)
        access = flags & os.O_ACCMODE
        # Logs are often opened with "a+", and never read.
        if access != os.O_WRONLY and not flags & os.O_APPEND and path in self._foreign:
            self._foreign_reads.add(path)
        if access != os.O_RDONLY:
            self._written.setdefault(path, "")
            _last_writers[path] = self

    def note_database(self, path: str) -> None:
        for file in (path, f"{path}-wal"):
            self._check_origin(file)
            self._databases.add(file)
            self._written.setdefault(file, _content_state(file))
            _last_writers[file] = self

    def _check_origin(self, path: str) -> None:
        if _last_writers.get(path, self) is not self:
            self._foreign.add(path)  # It may still be empty, if the other episode is at the same step.
        if path in self._written or not _content_state(path):
            return
        if self._created.isdisjoint(with_parents(path)):
            self._foreign.add(path)

    def _take_changes(self) -> set[str]:
        """The written files that have changed since the last call."""
        before = dict(self._written)
        now = {path: _content_state(path) for path in before}
        self._written |= now
        return {path for path in before if now[path] != before[path]}


def _content_state(path: str) -> str:
    """Empty for a missing or empty file. SQLite makes and removes an empty -wal file even if it only reads."""
    with suppress(OSError, ValueError):
        if os.path.getsize(path):
            return state_of(path)
    return ""


_episodes: dict[int, _EpisodeFiles] = {}
_last_writers = WeakValueDictionary[str, _EpisodeFiles]()
"""For each file, the running episode of this process that last opened it for writing."""
_current = ContextVar[_EpisodeFiles | None]("episode_files", default=None)


def run_watched(episode: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """Take one step of the episode."""
    _install_hook()
    files = _episodes.setdefault(episode, _EpisodeFiles())
    files.begin_step()
    _current.set(files)
    try:
        return function(*arguments)
    finally:
        files.end_step()


def check_unshared(episode: int) -> None:
    """Call it after the episode's last step."""
    if shared := _episodes.pop(episode).shared():
        raise UserError(
            f"the episode wrote to {min(shared)} and read what others had left there, so episodes share that file. "
            "Give each its own, as with `tempfile.mkdtemp()`, or keep the data in memory. "
            "For a cache, use one file for each entry. Before you run again, restore or delete the file."
        )


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or isinstance(arguments[0], int):
        return
    files = _current.get()
    if not files:
        return
    if event in ("os.mkdir", "tempfile.mkstemp"):
        files.note_creation(_absolute(arguments[0]))
    elif not _is_opened_by_user():
        return
    elif event == "open":
        files.note_open(_absolute(arguments[0]), arguments[2])
    elif event == "os.rename":
        files.note_open(_absolute(arguments[1]), os.O_WRONLY | os.O_TRUNC)
    elif arguments[0] not in ("", ":memory:"):
        files.note_database(_absolute(arguments[0]))


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))


def _is_opened_by_user() -> bool:
    frame = sys._getframe(1).f_back
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _OPENERS:
        frame = frame.f_back
    if frame is None:
        return False
    # An import reads a library's outdated bytecode, and then writes it anew.
    file = frame.f_code.co_filename
    return not (is_library_file(file) or file.startswith("<frozen importlib"))
