"""Which folder of the store holds a model's replies."""

from pathlib import Path
from typing import Any

from evalmake.files import digest, write_json

Identity = dict[str, Any]

_ADDED_KEYS = ("headers", "command_files")
"""The parts of an identity that evalmake 0.1.0 did not record."""
_CONFIRMED = "confirmed"
"""A file that says that the folder's identity is complete. Folders that evalmake 0.1.0 wrote lack it."""


def model_folder(store: Path, identity: Identity) -> Path:
    return store / "models" / digest(identity)


def former_identity(identity: Identity) -> Identity:
    """The identity as evalmake 0.1.0 would have recorded it."""
    return {key: value for key, value in identity.items() if key not in _ADDED_KEYS}


def unconfirmed_folder(store: Path, identity: Identity) -> Path | None:
    """The folder in which evalmake 0.1.0 kept this model's replies, unless a model has adopted it since."""
    folder = model_folder(store, former_identity(identity))
    return folder if folder.exists() and not (folder / _CONFIRMED).exists() else None


def find_folder(store: Path, identity: Identity) -> Path:
    """The model's own folder, or the one that it would adopt, as in a store that cannot be written to."""
    own = model_folder(store, identity)
    return own if own.exists() else unconfirmed_folder(store, identity) or own


def confirm_folder(folder: Path, identity: Identity | None = None) -> None:
    """Make the folder if need be, and mark it as this model's own."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _CONFIRMED).touch()
    if identity is not None:
        write_json(folder / "identity.json", identity)
