"""Which stored replies a `python:` model may use, given the files that it read while it gave them.

Those files are known only after the calls, so they cannot be in its identity. Each edit starts a new edition instead,
which has a folder of its own in the store. Undoing the edit leads back to the old one.
"""

from pathlib import Path

from evalmake.models.backends.python import Python
from evalmake.models.base import Backend
from evalmake.store.folders import model_folder


def current_edition(model: Backend, store: Path) -> Backend:
    if not isinstance(model, Python):
        return model
    while not model.has_same_files_as(model_folder(store, model.identity())):
        model = model.next_edition()
    return model
