"""The files behind a dataset, and their rows after the user's own functions."""

import glob
import os
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from msgspec.structs import replace

from evalmake import usercode
from evalmake.config.task import Task, is_glob
from evalmake.data import downloads, fields
from evalmake.data.functions import RowFunctions, is_built_in
from evalmake.data.readers.data_file import bare_name
from evalmake.data.readers.rows import numbered_rows
from evalmake.data.readers.tables import Numbered, TableOptions
from evalmake.errors import UserError, suggest
from evalmake.files import cache_folder, digest, read_json, sha256_of, write_json
from evalmake.workers.audit import MISSING


class File(NamedTuple):
    path: Path
    name: str
    """Its name among the files of a glob or the configs of a hub dataset. Empty for a single file."""
    label: str
    """What to call it in a message."""


def files(task: Task) -> list[File]:
    """Downloads whatever is not in the cache yet."""
    if task.hub:
        return [
            File(downloads.fetch_hub(task, config, task.split), name, replace(task, config=config).origin())
            for name, config in _configs(task).items()
        ]
    if task.other_files:
        _matching(task, task.other_files)  # Downloads them, or reports that they are missing.
    if isinstance(task.sha256, str):
        [name] = downloads.pins(task)
        return [File(downloads.download(task, name), "", task.origin())]
    if task.path and is_glob(task.path):
        root = _folder_before_pattern(task.path)
        return _glob_files(root, os.path.relpath(task.path, root))
    if task.path and not os.path.isdir(task.path):
        return [File(Path(task.path), "", task.path)]
    if not task.files:
        raise UserError(f"{task.origin()} is a folder. Say which of its files to read, as in `files: '*.jsonl'`.")
    return _matching(task, task.files)


def _folder_before_pattern(path: str) -> Path:
    """Each folder is tested by its full path, so that brackets in a real folder's name are not taken for a pattern."""
    from_the_top = reversed(Path(path).parents)
    return Path(*takewhile(lambda folder: not is_glob(str(folder)), from_the_top))


def _configs(task: Task) -> dict[str, str | None]:
    """The hub dataset's configs, by the name of their subset."""
    return {config: config for config in task.config} if isinstance(task.config, list) else {"": task.config}


def _matching(task: Task, pattern: str) -> list[File]:
    """The files that match a pattern in the dataset's folder. For a single file, that is the folder that holds it."""
    if task.path:
        return _glob_files(Path(task.path if os.path.isdir(task.path) else os.path.dirname(task.path)), pattern)
    names = [name for name in downloads.pins(task) if fnmatchcase(name, pattern.replace("**/", "*"))]
    if not names:
        raise UserError(f"no file at {task.origin()} matches '{pattern}'. {suggest(pattern, downloads.pins(task))}")
    for name in names:
        downloads.download(task, name)
    return _glob_files(downloads.download_folder(task), pattern)


def _glob_files(folder: Path, pattern: str) -> list[File]:
    # Excel keeps a ~$ file beside a workbook that is open.
    names = [PurePath(name) for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True))]
    names = [name for name in names if (folder / name).is_file() and not name.name.startswith("~$")]
    if not names:
        raise UserError(f"no file in {folder} matches '{pattern}'.")
    fixed = PurePath(*takewhile(lambda part: not glob.has_magic(part), PurePath(pattern).parts))
    return [
        File(folder / name, "" if name == fixed else bare_name(name.relative_to(fixed)), str(folder / name))
        for name in names
    ]


def shot_files(task: Task) -> list[File]:
    shots = task.examples
    if shots.path:
        return files(Task(path=shots.path, files=shots.files))
    if task.hub:
        return files(replace(task, split=shots.split or task.split))
    return _matching(task, shots.files) if shots.files else files(task)


def with_shot_files(task: Task) -> list[File]:
    return list(dict.fromkeys(files(task) + (shot_files(task) if task.examples.count else [])))


def versions(task: Task) -> list[Any]:
    """The hashes of the task's files. Only a hub dataset that is not in the cache needs the network."""
    shots = task.examples
    local = shot_files(task) if shots.count and (shots.path or task.path) else []
    remote: list[Any] = [task.sha256]
    if task.path:
        local += files(task) + (_matching(task, task.other_files) if task.other_files else [])
    if task.hub:
        splits = [task.split]
        if shots.count and shots.split and not shots.path:
            splits.append(shots.split)
        copies = [downloads.hub_file(task, config, split) for config in _configs(task).values() for split in splits]
        if not all(path.exists() for path in copies):
            with_shot_files(task)  # Downloads them.
        remote = list(map(sha256_of, copies))
    return [remote, [(file.name, sha256_of(file.path)) for file in local]]


def rows_of(
    task: Task, file: File, wanted: frozenset[str], functions: RowFunctions, uses_all_columns: bool = False
) -> Numbered:
    """`uses_all_columns` says that columns other than the wanted ones may be used too, as by a scorer."""
    checked = None if uses_all_columns or task.row or "row" in wanted else wanted | {"id"}
    options = TableOptions(
        # A row function may rename columns, so the templates' names cannot help to find the header.
        wanted=frozenset() if task.row else wanted,
        columns=task.columns,
        table=task.table,
        header=task.header,
        encoding=task.encoding,
        checked=checked,
        as_published=bool(task.as_published or task.task or task.url or task.hub),
        holds_questions=True,
    )
    rows: Numbered
    if task.read:
        rows = enumerate(functions.read(task.read, file.path, file.label), 1)
    else:
        rows = numbered_rows(file.path, options)
    if file.name:
        rows = ((number, {"file": file.name} | row) for number, row in rows)
    return functions.change(task.row, rows, file.label, task.arguments) if task.row else rows


def hashes_of_files_read(task: Task, key: str) -> list[str]:
    """The hashes of the files that `read` and `row` open or import. Only running them shows which, so this is cached.

    `key` is a digest of the data and the functions.
    """
    if all(is_built_in(function) for function in (task.read, task.row) if function):
        return []
    cache_file = cache_folder() / "files_read" / f"{digest(key, task.asked(), Path.cwd())}.json"
    hashes = read_json(cache_file, dict[str, str])
    if hashes is None or not usercode.unchanged(hashes):
        try:
            with RowFunctions(task.function_timeout) as functions:
                for file in with_shot_files(task):
                    for _ in rows_of(task, file, fields.all_columns(task), functions):
                        pass
                hashes = functions.files_read()
        except UserError:
            return []  # Making the samples meets the same error, and reports it with the dataset's name.
        write_json(cache_file, hashes)
    return [hashes[path] for path in sorted(hashes) if hashes[path] != MISSING]
