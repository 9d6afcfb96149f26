"""Versions of a user's own code, and of the files and variables that it reads. The code itself runs in `workers`."""

import ast
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from evalmake.files import digest, sha256_of
from evalmake.secrets import names_a_credential, redacted
from evalmake.workers.audit import CHANGED, MISSING, VARIABLE_PREFIX, WRITTEN, state_of

DEFAULT_TIMEOUT = 120
"""Seconds that importing a user's file, or one call of a user's function, may take."""

_JOB_VARIABLE = re.compile(
    r"""
    (SLURM|PBS|LSB|LSF|SGE|GITHUB|RUNNER|CI|EVALMAKE|SNAKEMAKE|PYTEST|XDG|SSH|LC)_.* | PYTHON.*
    | .*_(THREADS|VISIBLE_DEVICES|PROXY)
    | TMP | TMPDIR | TEMP | TEMPDIR | PATH | HOME | USER | HOSTNAME | PWD | SHELL | TERM | CI | JOB_ID | _
    | (LOCAL_)?RANK | (.*_)?LOG_?LEVEL
    """,
    re.VERBOSE | re.IGNORECASE,
)
"""These variables differ between jobs, machines and users, so counting them would pay for the same replies again."""


def file_of(reference: str) -> str:
    """A function is named in the config as `file.py:function`."""
    return reference.rpartition(":")[0]


def name_of(reference: str) -> str:
    return reference.rpartition(":")[2]


def version(reference: str) -> str:
    """Changes when the function's file does, or any file beside it that it imports."""
    return file_version(Path(file_of(reference)))


def file_version(file: Path) -> str:
    """Changes with any edit of the file or, if it is Python, of what it imports beside it."""
    files = source_files(file) if file.suffix == ".py" else [file]
    return digest(list(map(sha256_of, files)))


def source_files(main: Path) -> list[Path]:
    """The file itself, then the files beside it that it imports, directly or through each other."""
    files = [main]
    for file in files:  # The list grows during the loop.
        for name in _imports(file.read_bytes()):
            files += [path for path in module_files(main.parent, name) if path not in files]
    return files


def module_files(folder: Path, module: str) -> list[Path]:
    """The files in this folder of the top-level module or package that `module` is a part of."""
    top = module.partition(".")[0]
    return [path for path in (folder / f"{top}.py", *sorted((folder / top).glob("**/*.py"))) if path.is_file()]


@cache
def _imports(source: bytes) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return []  # The error is reported when the file is loaded.
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    return sorted({name.partition(".")[0] for name in names} - {"evalmake"})


def hash_files(read: Mapping[str, str]) -> dict[str, str]:
    """A hash of each file and variable that a worker has read. `read` has the state of each at that time.

    A file that was edited since gets CHANGED, which matches no hash. One that the worker wrote stays WRITTEN.
    """
    hashes = {}
    for path, state in read.items():
        if state == WRITTEN:
            hashes[path] = WRITTEN
            continue
        if is_variable(path):
            name = path.removeprefix(VARIABLE_PREFIX)
            if not (names_a_credential(name) or _JOB_VARIABLE.fullmatch(name)):
                hashes[path] = _variable_hash(name, None if state == MISSING else state.removeprefix("="))
            continue
        content = _content_hash(path)
        now = state_of(path)
        if now == state:
            hashes[path] = content
        elif now != MISSING:  # A file that has vanished was a temporary one, and is left out.
            hashes[path] = CHANGED
    return hashes


def unchanged(hashes: Mapping[str, str]) -> bool:
    return all(_content_hash(path) == known for path, known in hashes.items())


def is_variable(path: str) -> bool:
    """What a worker has read lists each environment variable among the paths, as `$NAME`."""
    return path.startswith(VARIABLE_PREFIX)


def _variable_hash(name: str, value: str | None) -> str:
    """A password within the value, as in a database's address, does not count."""
    return MISSING if value is None else digest(name, redacted(value.encode(errors="backslashreplace").decode()))


def _content_hash(path: str) -> str:
    if is_variable(path):
        name = path.removeprefix(VARIABLE_PREFIX)
        return _variable_hash(name, os.environ.get(name))
    try:
        if os.path.isdir(path):
            return digest(sorted(os.listdir(path)))
        return sha256_of(Path(path)) if os.path.isfile(path) else MISSING
    except OSError:
        return MISSING
