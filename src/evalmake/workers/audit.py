"""Which files the user's code reads or imports, observed with an audit hook. This runs in a worker."""

import os
import re
import site
import sys
from contextlib import suppress
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import PurePath
from types import CodeType
from typing import Any

MISSING = "missing"
CHANGED = "changed"
WRITTEN = "written"

_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/run", "/bin", "/usr/bin", "/usr/lib", "/usr/share")
_LIBRARY_FOLDERS = (os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages())
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__))
_IGNORED = tuple(os.path.join(folder, "") for folder in (*_SYSTEM_FOLDERS, *_LIBRARY_FOLDERS, _OUR_FOLDER))
_IMPORT_MACHINERY = re.compile("importlib|pkgutil|pkg_resources")
"""These list the user's folder to look for packages. That is ignored, or any new file would cause a rescore."""
_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL
_NO_DIR_FD = -1

_read: dict[str, str] = {}
"""The state of each file or folder when it was read."""
_written: set[str] = set()
_new_accesses: dict[str, str] = {}
_changed_folders: set[str] = set()
"""The code has added an entry to each of these, or removed one."""
_temporary_folders: set[str] = set()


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
    return {path: state for path, state in dict(_read).items() if path not in _written}


def all_reads() -> dict[str, str]:
    """As `files_read`, but with the files that the code wrote afterwards."""
    return dict(_read)


def is_changed_by_code(path: str) -> bool:
    """Whether the code wrote this file, changed this folder's entries, or has it in a temporary folder."""
    if path in _written or path in _changed_folders:
        return True
    return not _temporary_folders.isdisjoint(_with_parents(path))


@cache
def _with_parents(path: str) -> list[str]:
    return [path, *map(str, PurePath(path).parents)]


def take_new_accesses() -> dict[str, str]:
    """The state of each file that was first read since the last call of this, or WRITTEN. Any thread may call it."""
    taken = {}
    with suppress(KeyError):
        while _new_accesses:
            path, state = _new_accesses.popitem()
            taken[path] = state
    return taken


def start_observing() -> None:
    sys.addaudithook(_on_event)
    get_code = SourceFileLoader.get_code

    def compile_source(loader: SourceFileLoader, name: str) -> CodeType | None:
        """Cached bytecode would hide the source from the hook, and misses a quick edit that keeps the file's size."""
        if is_library_file(loader.path):
            return get_code(loader, name)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    SourceFileLoader.get_code = compile_source  # type: ignore[method-assign, assignment]


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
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


def _record_entry_change(event: str, file: Any) -> None:
    try:
        path = os.path.abspath(os.fsdecode(file))
    except OSError:
        return  # The working folder has been deleted.
    if event == "os.mkdir" and os.path.lexists(path):
        return  # As with `exist_ok`, nothing is made.
    _changed_folders.add(os.path.dirname(path))
    if event in ("tempfile.mkdtemp", "os.rmdir"):
        _temporary_folders.add(path)
    elif event == "os.mkdir" and _read.get(path) == MISSING:
        _changed_folders.add(path)


def record_access(file: Any, writing: bool = False) -> None:
    if isinstance(file, int):
        return
    try:
        path = os.path.abspath(os.fsdecode(file))
    except OSError:
        return  # The working folder has been deleted.
    if is_library_file(path) or path in _written:
        return
    if writing:
        _written.add(path)
        _changed_folders.add(os.path.dirname(path))
        _new_accesses[path] = WRITTEN
        return
    state = state_of(path)
    if _read.get(path, state) != state:
        state = CHANGED
    if _read.get(path) != state:
        _read[path] = _new_accesses[path] = state
