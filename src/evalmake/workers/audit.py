"""Which files and environment variables the user's code reads, observed with an audit hook. This runs in a worker.

A variable is listed among the paths, as `$NAME`.
"""

import os
import re
import site
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

MISSING = "missing"
CHANGED = "changed"
WRITTEN = "written"
VARIABLE_PREFIX = "$"

_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/run", "/bin", "/usr/bin", "/usr/lib", "/usr/share")
_LIBRARY_FOLDERS = (os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages())
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__))
_IGNORED = tuple(os.path.join(folder, "") for folder in (*_SYSTEM_FOLDERS, *_LIBRARY_FOLDERS, _OUR_FOLDER))
_IMPORT_MACHINERY = re.compile("importlib|pkgutil|pkg_resources")
"""These list the user's folder to look for packages. That is ignored, or any new file would cause a rescore."""
_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL
_NO_DIR_FD = -1

_SOURCE_READERS = re.compile("importlib|tokenize|linecache")
_VARIABLE_READERS = ("getenv", "get", "__contains__", "setdefault")
"""The standard library's functions that read one variable for their caller."""


class _Accesses:
    """What one worker's code has read and written."""

    def __init__(self) -> None:
        self.read: dict[str, str] = {}
        """The state of each file or folder when it was read."""
        self.written: set[str] = set()
        self.new: dict[str, str] = {}
        """What `take_new_accesses` has not returned yet."""
        self.changed_folders: set[str] = set()
        """The code has added an entry to each of these, or removed one."""
        self.temporary_folders: set[str] = set()
        self.variables = dict(os.environ)
        """As they were before the code could set any."""


_of_process: _Accesses | None = None
_of_thread = ContextVar[_Accesses | None]("accesses", default=None)
_listed = threading.local()
"""Its attributes are the names that this thread last got by iterating over `os.environ`."""


def _observed() -> _Accesses | None:
    return _of_process or _of_thread.get()


def _accesses() -> _Accesses:
    accesses = _observed()
    assert accesses, "only a worker is observed"
    return accesses


def is_library_file(path: str) -> bool:
    return path.startswith(_IGNORED)


def state_of(path: str) -> str:
    """A file's size and times, which differ after any edit, even one that has been undone."""
    try:
        stat = os.stat(path)
    except (OSError, ValueError):
        return MISSING
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def files_read() -> dict[str, str]:
    """The state of each file that the code read, except those that it also wrote, such as its cache or its log."""
    written = _accesses().written
    return {path: state for path, state in all_reads().items() if path not in written}


def all_reads() -> dict[str, str]:
    """As `files_read`, but with the files that the code wrote afterwards."""
    return dict(_accesses().read)


def is_changed_by_code(path: str) -> bool:
    """Whether the code wrote this file, changed this folder's entries, or has it in a temporary folder."""
    accesses = _accesses()
    if path in accesses.written or path in accesses.changed_folders:
        return True
    return not accesses.temporary_folders.isdisjoint(with_parents(path))


@cache
def with_parents(path: str) -> list[str]:
    parent = os.path.dirname(path)
    return [path] if parent == path else [path, *with_parents(parent)]


def take_new_accesses() -> dict[str, str]:
    """The state of each file that was first read since the last call of this, or WRITTEN. Any thread may call it."""
    new = _accesses().new
    taken = {}
    with suppress(KeyError):
        while new:
            path, state = new.popitem()
            taken[path] = state
    return taken


def observe_thread() -> None:
    """Observe this thread, and the threads and tasks that inherit its context, in a process that does other work."""
    _install_hooks()
    _of_thread.set(_Accesses())


def observe_process() -> None:
    global _of_process
    _install_hooks()
    _of_process = _Accesses()
    get_code = SourceFileLoader.get_code

    def compile_source(loader: SourceFileLoader, name: str) -> CodeType | None:
        """Cached bytecode would hide the source from the hook, and misses a quick edit that keeps the file's size."""
        if is_library_file(loader.path):
            return get_code(loader, name)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    SourceFileLoader.get_code = compile_source  # type: ignore[method-assign, assignment]


@cache
def _install_hooks() -> None:
    sys.addaudithook(_on_event)

    class ObservedEnviron(os._Environ):  # type: ignore[type-arg]
        """Reading a variable raises no audit event."""

        def __iter__(self) -> Iterator[str]:
            for name in super().__iter__():
                vars(_listed)[name] = name
                yield name

        def __getitem__(self, name: str) -> Any:
            # Code that copies all variables, as for a subprocess, does not depend on each of them.
            if not _came_from_listing(name) and (accesses := _observed()) and _is_read_by_user():
                state = f"={accesses.variables[name]}" if name in accesses.variables else MISSING
                _record_read(accesses, f"{VARIABLE_PREFIX}{name}", state)
            return super().__getitem__(name)

    os.environ.__class__ = ObservedEnviron


def _came_from_listing(name: str) -> bool:
    """Goes by the string's identity. Python has only one object for each single letter, so that proves nothing."""
    return vars(_listed).get(name) is name and len(name) > 1


def _is_read_by_user() -> bool:
    """Libraries read many variables that decide no reply, such as those of proxies and locales."""
    frame = sys._getframe(1).f_back
    while frame and frame.f_code.co_name in _VARIABLE_READERS and frame.f_code.co_filename.startswith("<frozen"):
        frame = frame.f_back
    file = frame.f_code.co_filename if frame else "<frozen"
    return not (file.startswith("<frozen") or is_library_file(file))


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _observed():
        return
    if event == "open":
        # A function in memory is known by its code, so its source file does not count.
        if _of_process or not _SOURCE_READERS.search(sys._getframe(1).f_code.co_filename):
            record_access(arguments[0], writing=bool(arguments[2] & _WRITING))
    elif event == "os.rename":
        record_access(arguments[1], writing=True)
    elif event == "tempfile.mkdtemp":
        _record_entry_change(event, arguments[0])
    elif event in ("os.mkdir", "os.rmdir", "os.remove"):
        if arguments[-1] == _NO_DIR_FD:
            _record_entry_change(event, arguments[0])
    elif event == "sqlite3.connect":
        record_access(re.sub(r"^file:(//)?|\?.*", "", os.fsdecode(arguments[0])))  # A path, or a URI.
    elif event in ("os.listdir", "os.scandir"):
        if not _IMPORT_MACHINERY.search(sys._getframe(1).f_code.co_filename):
            record_access(arguments[0] or ".")
    elif event == "subprocess.Popen":
        # What another program opens cannot be seen, but its script and its input are usually named here.
        for word in arguments[1]:
            path = os.path.join(os.fsdecode(arguments[2] or ""), os.fsdecode(word))
            if os.path.isfile(path):
                record_access(path)


def _absolute(file: Any) -> str | None:
    """None for a file descriptor, and for a relative path once the working folder has been deleted."""
    try:
        return None if isinstance(file, int) else os.path.abspath(os.fsdecode(file))
    except OSError:
        return None


def _record_entry_change(event: str, file: Any) -> None:
    path = _absolute(file)
    if not path:
        return
    if event == "os.mkdir" and os.path.lexists(path):
        return  # As with `exist_ok`, nothing is made.
    accesses = _accesses()
    accesses.changed_folders.add(os.path.dirname(path))
    if event in ("tempfile.mkdtemp", "os.rmdir"):
        accesses.temporary_folders.add(path)
    elif event == "os.mkdir" and accesses.read.get(path) == MISSING:
        accesses.changed_folders.add(path)


def record_access(file: Any, writing: bool = False) -> None:
    path = _absolute(file)
    accesses = _accesses()
    if not path or is_library_file(path) or path in accesses.written:
        return
    if writing:
        accesses.written.add(path)
        accesses.changed_folders.add(os.path.dirname(path))
        accesses.new[path] = WRITTEN
    else:
        _record_read(accesses, path, state_of(path))


def _record_read(accesses: _Accesses, path: str, state: str) -> None:
    if accesses.read.get(path, state) != state:
        state = CHANGED
    if accesses.read.get(path) != state:
        accesses.read[path] = state
        accesses.new[path] = state
