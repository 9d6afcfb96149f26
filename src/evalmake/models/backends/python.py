"""A user's own function as a model. It runs in a worker process."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from evalmake import usercode
from evalmake.config.functions import existing_function
from evalmake.errors import UserError, suggest
from evalmake.files import cache_folder, digest, read_json, write_json
from evalmake.models.application import Application
from evalmake.models.application_calls import ANY_KEYWORD, INPUTS, Parameters, arguments_for, load_parameters
from evalmake.models.application_files import note_files, noted_files_are_unchanged
from evalmake.models.application_workers import TIMEOUT_OPTION, ApplicationWorkers, import_timeout
from evalmake.models.base import Model, Seat
from evalmake.models.retry import Retrying
from evalmake.records import Reply, Request
from evalmake.workers import live
from evalmake.workers.audit import files_read
from evalmake.workers.client import Worker
from evalmake.workers.messages import CallError

_WRITTEN_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".log")
"""An application writes to such files as it runs, so they would make every run ask again."""
_MAX_TRACEBACKS = 10
"""The log gets the first traceback of each kind of error, up to this many."""


class Inspection(Struct, frozen=True):
    """What importing a function's file showed."""

    parameters: Parameters = {}
    version: str = ""
    """Of the file, and of those beside it that it imports."""
    files: dict[str, str] = {}
    """A hash of each of the user's files that the import read."""
    folders: dict[str, str] = {}
    """A hash of each project folder that the import listed. Results go there too, so it is not in the identity."""


class Python(Application, frozen=True, kw_only=True):
    """Your own function, plain or async. It takes any of `prompt`, `messages`, `row` and `params` by name. It returns
    text, or a dict with `response`, whose other keys are stored as metadata."""

    python: str
    """As `file.py:function`, relative to the config file. Editing it, or what it imports or reads, asks again."""
    _inspection: Inspection = Inspection()
    # The function's folder, the config's, and the working folder. Files that it reads in these count as its own.
    _folders: list[Path] = []
    # Counts the edits of files that its calls have read. See plan/editions.py.
    _edition: int = 0

    def resolve(self, folder: Path, where: str) -> Self:
        reference = existing_function(self.python, folder, f"{where}.python")
        folders = [Path(usercode.file_of(reference)).parent, folder.resolve(), Path.cwd()]
        if usercode.file_of(reference) in live.FUNCTIONS:
            del folders[0]  # A function in memory has no folder of its own.
        try:
            inspection = _inspect(reference, folders, self.timeout)
        except CallError as error:
            raise UserError(f"{where}.python: {error}") from None
        self._check_parameters(inspection.parameters, f"{where}.python")
        return replace(super().resolve(folder, where), python=reference, _inspection=inspection, _folders=folders)

    def _check_parameters(self, parameters: Parameters, where: str) -> None:
        given = [*INPUTS, *self.own_params()]
        for name, is_required in parameters.items():
            if is_required and name not in given:
                raise UserError(f"{where}: the function takes '{name}', which it is not given. {suggest(name, given)}")
        if ANY_KEYWORD not in parameters:
            self.check_params_taken(parameters, where, "Have the function take it by name, or take `params`.")

    def columns(self) -> list[str]:
        return ["row"] if "row" in self._inspection.parameters else []

    def identity(self) -> dict[str, Any]:
        files = sorted((Path(path).name, content) for path, content in self._inspection.files.items())
        code = digest(self._inspection.version, files)
        return {"python": Path(self.python).name, "code": code, "edition": self._edition, "revision": self.revision}

    def has_same_files_as(self, model_folder: Path) -> bool:
        """Whether the files that were read for the replies in this folder of the store are still as they were."""
        return noted_files_are_unchanged(model_folder, self._folders[0])

    def next_edition(self) -> Self:
        return replace(self, _edition=self._edition + 1)

    def _note_files(self, states: dict[str, str], seat: Seat) -> None:
        """This comes before the reply is stored, so that no reply is kept without it."""
        own = {
            path: state
            for path, state in states.items()
            if path not in self._inspection.files
            and (usercode.is_variable(path) or _is_part_of_application(Path(path), self._folders))
        }
        if own:
            note_files(seat.folder, seat.writer, self._folders[0], own)

    @asynccontextmanager
    async def open(self, seat: Seat) -> AsyncIterator[Model]:
        workers = ApplicationWorkers(self.python, self._inspection.version, self.timeout, self.workers(seat))
        name = usercode.name_of(self.python)
        kinds_logged: set[str] = set()

        async def ask(request: Request) -> Reply:
            result, files = await workers.call(arguments_for(self._inspection.parameters, request))
            if files:
                self._note_files(files, seat)
            if isinstance(result, Reply):
                return result
            kind = str(result).partition(":")[0]
            if kind not in kinds_logged and len(kinds_logged) < _MAX_TRACEBACKS:
                kinds_logged.add(kind)
                print(f"{name}() on id {request.origin.id}:", *result.__notes__, sep="\n", file=sys.stderr)
            result.args = (f"{name}(): {result}",)
            raise result

        with closing(workers):
            yield Retrying(ask, self.workers(seat), self.retries, seat.activity)


def _inspect(reference: str, folders: list[Path], timeout: float) -> Inspection:
    """Importing an application can be slow, so the result is kept until one of its files changes."""
    version = usercode.version(reference)
    file = usercode.file_of(reference)
    cache_file = cache_folder() / "applications" / digest(reference, version, folders, sys.executable)
    known = read_json(cache_file, Inspection)
    if known and usercode.unchanged(known.files | known.folders):
        return known
    with Worker(file, import_timeout(timeout), TIMEOUT_OPTION) as worker:
        parameters = worker.call("", load_parameters, reference)
        read = worker.call("", files_read)
    listed = {path: state for path, state in read.items() if Path(path) in folders}
    own = {path: state for path, state in read.items() if _is_part_of_application(Path(path), folders)}
    inspection = Inspection(parameters, version, usercode.hash_files(own), usercode.hash_files(listed))
    with suppress(OSError):
        write_json(cache_file, inspection)
    return inspection


def _is_part_of_application(path: Path, folders: list[Path]) -> bool:
    """The user's code wherever it is, and data such as prompts near it. Hidden files hold keys and caches."""
    if path.suffix == ".py":
        return True
    if path.suffix in _WRITTEN_SUFFIXES or path in folders:
        return False
    places = [path.relative_to(folder) for folder in folders if path.is_relative_to(folder)]
    return bool(places) and not any(part.startswith(".") for part in places[0].parts)


BACKEND = Python
