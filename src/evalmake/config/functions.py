"""A user's own function, named in the config as `file.py:function`."""

from pathlib import Path

from evalmake.config.settings import existing_file
from evalmake.errors import UserError


def existing_function(reference: str, folder: Path, where: str) -> str:
    """The reference with its file's absolute path."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise UserError(f"{where}: expected file.py:function, got '{reference}'.")
    return f"{existing_file(file, folder, where)}:{name}"
