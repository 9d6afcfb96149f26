"""Importing a plug-in's code into this process."""

import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from evalmake import usercode
from evalmake.errors import UserError, describe
from evalmake.files import digest

_folders: list[Path] = []
"""The folders of plug-in files, which have been added to `sys.path`."""
_modules: set[str] = set()
"""The names of the plug-in files' modules, and of the top-level modules beside them that they import."""


def import_file(file: Path) -> ModuleType:
    """The file as a module. Its name is the same in every process, so that a job can unpickle its classes."""
    name = f"evalmake_plugin_{digest(file)[:12]}"
    if name in sys.modules:
        return sys.modules[name]
    _add_folder(file)
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    _modules.add(name)
    with importing(str(file)):
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def _add_folder(file: Path) -> None:
    """Let the file import what lies beside it. One process cannot hold two modules of one name."""
    folder = file.parent
    if folder not in _folders:
        _folders.append(folder)
        sys.path.append(str(folder))
        importlib.invalidate_caches()
    for imported in usercode.source_files(file)[1:]:
        name = imported.relative_to(folder).parts[0].removesuffix(".py")
        for other in _folders:
            if other != folder and ((other / f"{name}.py").exists() or (other / name / "__init__.py").exists()):
                raise UserError(f"{file} imports '{name}', and {other} has a module of that name too. Rename one.")
        if name not in sys.modules:
            _modules.add(name)


def forget_files() -> None:
    """Undo `import_file`, so that a config that is read again in this process gets the code as it is now."""
    for name in list(sys.modules):
        if name.partition(".")[0] in _modules:
            del sys.modules[name]
    for folder in _folders:
        if str(folder) in sys.path:
            sys.path.remove(str(folder))
    _modules.clear()
    _folders.clear()


@contextmanager
def importing(what: str) -> Iterator[None]:
    """Turn any failure of an import into one message.

    No bytecode is written meanwhile. Python would go on using it after a quick edit that keeps the file's size.
    """
    before = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        yield
    except (Exception, SystemExit) as error:
        raise UserError(f"the plug-in {what} failed on import{_place_of(error)}: {describe(error)}") from None
    finally:
        sys.dont_write_bytecode = before


def _place_of(error: BaseException) -> str:
    """The last top-level statement that ran. A syntax error names its own place."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    if not frames or isinstance(error, SyntaxError):
        return ""
    return f", at line {frames[-1].lineno} of {Path(frames[-1].filename).name}"
