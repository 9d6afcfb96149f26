"""Stored replies whose model has moved: to a fuller identity after an upgrade, or to a new address, name or folder."""

import os
import shlex
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from evalmake.errors import UserError
from evalmake.files import atomic_write, read_json
from evalmake.models.served import ServedModel
from evalmake.plan.config import Config
from evalmake.store.folders import (
    Identity,
    confirm_folder,
    find_folder,
    former_identity,
    model_folder,
    unconfirmed_folder,
)
from evalmake.store.journals import PAID_FOLDERS, decode, journal_paths, open_store
from evalmake.store.lease import live_leases

_MAY_CHANGE = {
    "server": "address",
    "path": "address",
    "revision": "`revision`",
    "headers": "set of headers",
    "command": "command",
    "command_files": "version of the command's files",
}
"""The parts of an identity that can change while the weights stay the same, as the user knows them."""


def _identities(config: Config) -> dict[str, Identity]:
    """Of the models and judges behind a server. One with `needs` is left out, as it may not have its files yet."""
    return {
        name: model.identity()
        for name, model in config.backends.items()
        if model.stored and model.remote and not model.needs
    }


def contested_folders(config: Config) -> set[Path]:
    """Folders of evalmake 0.1.0 that several models would adopt. Nothing says which of them answered."""
    adopters = defaultdict(set)
    for identity in _identities(config).values():
        if folder := unconfirmed_folder(config.store, identity):
            adopters[folder].add(model_folder(config.store, identity))
    return {folder for folder, its_adopters in adopters.items() if len(its_adopters) > 1}


def adopt_old_folders(config: Config) -> list[str]:
    """Give each folder that evalmake 0.1.0 wrote to the one model that it fits. Returns what to tell the user."""
    notices = []
    contested = contested_folders(config)
    for name, identity in _identities(config).items():
        old = unconfirmed_folder(config.store, identity)
        own = model_folder(config.store, identity)
        if not old:
            continue
        if old in contested:
            unknown = former_identity(identity) | {"headers": "unknown"}
            _move(old, model_folder(config.store, unknown), unknown)
            notices.append(
                f"{name} and another model differ only in headers or files, which evalmake 0.1.0 did not record. "
                "Nothing says which of them gave the stored replies, so neither gets them."
            )
        elif os.access(old, os.W_OK) and (old == own or not own.exists()):
            _move(old, own, identity)
            if old != own:
                notices.append(
                    f"{name}: evalmake 0.1.0 did not record headers or a command's files, so its stored replies are "
                    f"taken to be from today's. If they are not, run `evalmake forget CONFIG --model {name}`."
                )
    return notices


def _move(old: Path, new: Path, identity: Identity) -> None:
    if old != new:
        if live_leases(old / "leases"):
            raise UserError(f"A job of an older evalmake is still using {old}. Wait for it to end.")
        old.rename(new)
    confirm_folder(new, identity)


def shared_reply_notices(config: Config) -> list[str]:
    """Warn of models that differ only in their API key. It is not in the identity, but a gateway may route by it."""
    first_with_folder: dict[Path, str] = {}
    notices = []
    for name, identity in _identities(config).items():
        first = first_with_folder.setdefault(model_folder(config.store, identity), name)
        if getattr(config.backends[name], "api_key_env", None) != getattr(config.backends[first], "api_key_env", None):
            notices.append(
                f"{first} and {name} differ in their key and not in their model, so they share their replies. "
                "If the key chooses the model, give each a `revision` of its own."
            )
    return notices


def reuse_offers(config: Config, names: Iterable[str]) -> list[str]:
    """For each of these models that has no stored reply: where its replies may lie, and how to keep them."""
    identities = _identities(config)
    in_use = {find_folder(config.store, identity).resolve() for identity in identities.values()}
    offers = {}
    for name in filter(identities.__contains__, names):
        own = find_folder(config.store, identities[name])
        if own in offers or journal_paths(own, PAID_FOLDERS):
            continue
        found = [pair for pair in _similar_folders(config, identities[name]) if pair[0].resolve() not in in_use]
        if found:
            source, difference = max(found, key=lambda pair: journal_paths(pair[0])[-1].name)
            command = shlex.join(["evalmake", "reuse", str(source.absolute()), str(own.absolute())])
            offers[own] = (
                f"{name} has no stored replies, but {_count_replies(source):,} are stored {difference}. "
                f"If they are from the same model, keep them with:\n  {command}"
            )
    return list(offers.values())


def _similar_folders(config: Config, identity: Identity) -> Iterator[tuple[Path, str]]:
    """Folders that hold replies of a model of the same name, each with how it differs."""
    for store in _nearby_stores(config):
        for path in store.glob("models/*/identity.json"):
            other = read_json(path, Identity) or {}
            changed = {key for key in identity | other if identity.get(key) != other.get(key)}
            if not changed <= _MAY_CHANGE.keys() or not journal_paths(path.parent):
                continue
            if "revision" in changed:
                changed -= {"server", "path"}  # A revision takes the place of the address.
            words = " and ".join(sorted({_MAY_CHANGE[key] for key in changed}))
            places = [f"under another {words}"] if words else []
            if store != config.store.resolve():
                places.append(f"in another store (to share it, set `store_dir: {store}`)")
            yield path.parent, " ".join(places)


def _nearby_stores(config: Config) -> set[Path]:
    """`store_dir` is relative to the working folder, so a run from another folder has a store of its own."""
    folders = [Path.cwd(), Path.cwd().parent, config.folder, config.folder.parent]
    return {(folder / config.store).resolve() for folder in folders}


def _count_replies(folder: Path) -> int:
    count = 0
    for path in journal_paths(folder):
        with path.open("rb") as file:
            count += sum(1 for _ in file)
    return count


def copy_replies(source: Path, target: Path) -> int:
    """Copy the replies that the target lacks, and say how many. Those that it has stay in force."""
    if not journal_paths(source):
        raise UserError(f"{source} holds no replies. Name a model's folder, such as store/models/0123abcd.")
    if target.parent.name != "models":
        raise UserError(f"{target} is not a model's folder. Name one such as store/models/0123abcd.")
    open_store(source.parent.parent)
    open_store(target.parent.parent)
    if live_leases(target / "leases"):
        raise UserError(f"A job is still using {target}. Stop it, or wait for it to end.")
    ServedModel(target).take_over(ServedModel(source))
    confirm_folder(target)
    present = {key for path in journal_paths(target) for key, _ in _lines(path)}
    copied = set()
    for path in journal_paths(source):
        if any(key not in present for key, _ in _lines(path)):
            with atomic_write(target / "replies" / f"{time.time_ns()}-{path.name.partition('-')[2]}") as file:
                for key, line in _lines(path):
                    if key not in present:
                        file.write(line)
                        copied.add(key)
    return len(copied)


def _lines(journal: Path) -> Iterator[tuple[str, bytes]]:
    """Each whole line, with its key."""
    with journal.open("rb") as file:
        for line in file:
            if entry := decode(line):
                yield entry.key, line
