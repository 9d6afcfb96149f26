"""Data from elsewhere, fetched once into the cache, so that later runs work offline."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

from evalmake.config.task import Task
from evalmake.errors import UserError, describe
from evalmake.files import atomic_write, cache_folder, digest, sha256_of
from evalmake.secrets import expand


def pins(task: Task) -> dict[str, str]:
    """The hash of each file at the task's `url`, by its name in the download folder."""
    if isinstance(task.sha256, dict):
        return task.sha256
    return {PurePosixPath(unquote(urlsplit(expand(task.url or "")).path)).name or "data": task.sha256 or ""}


def download_folder(task: Task) -> Path:
    return cache_folder() / "downloads" / digest(pins(task))


def download(task: Task, name: str) -> Path:
    path = download_folder(task) / name
    wanted = pins(task)[name].lower()
    if path.is_file() and sha256_of(path) == wanted:
        return path
    from http.client import HTTPException
    from urllib.request import urlopen

    suffix = f"/{quote(name)}" if isinstance(task.sha256, dict) else ""
    shown = task.origin().rstrip("/") + suffix
    found = hashlib.sha256()
    try:
        with urlopen(expand(task.url or "").rstrip("/") + suffix, timeout=60) as response, atomic_write(path) as file:
            while chunk := response.read(1 << 20):
                found.update(chunk)
                file.write(chunk)
            if found.hexdigest() != wanted:
                raise UserError(
                    f"{shown} has the sha256 {found.hexdigest()}, not {wanted}. "
                    "The download was interrupted, or the file has changed."
                )
    except (OSError, HTTPException, ValueError) as error:
        # Errors other than the network's may quote the address, which may hold a secret.
        cause = error if isinstance(error, OSError) else type(error).__name__
        raise UserError(f"{shown} could not be downloaded ({cause}). Try again, or give a copy as `path`.") from None
    return path


def hub_file(task: Task, config: str | None, split: str) -> Path:
    """Where a split of the task's `hub` dataset is kept, or will be."""
    hub = task.hub or ""
    contents = []
    if os.path.isabs(hub):  # A local folder, whose files may change.
        contents = [sha256_of(path) for path in sorted(Path(hub).rglob("*")) if path.is_file()]
    return cache_folder() / "hub" / f"{digest(hub, config, split, task.revision, contents)}.arrow"


def fetch_hub(task: Task, config: str | None, split: str) -> Path:
    if (path := hub_file(task, config, split)).exists():
        return path
    try:
        import datasets
    except ImportError:
        raise UserError(f"{task.hub} needs evalmake's `hub` extra. Or give a local copy as `path`.") from None
    from pyarrow import ipc

    try:
        # Streamed, because otherwise every split is downloaded, and a training split can be gigabytes.
        rows = datasets.load_dataset(task.hub, config, split=split, revision=task.revision, streaming=True)
        tables = rows.with_format("arrow").iter(batch_size=1000)
        first = next(tables)
        with atomic_write(path) as file, ipc.new_stream(file, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table.cast(first.schema))
    except Exception as error:
        raise UserError(
            f"{task.hub} could not be fetched: {' '.join(describe(error).split()):.400}\n"
            "A gated dataset needs its terms accepted and HF_TOKEN set. Or give a local copy as `path`."
        ) from None
    if task.hub and not os.path.isabs(task.hub) and is_open_on_hub(task.hub):
        _public_marker(task).touch()
    return path


def is_open_on_hub(name: str) -> bool:
    from huggingface_hub import dataset_info

    with suppress(Exception):  # If the hub does not answer, the dataset counts as gated.
        return not dataset_info(name, token=False, timeout=10).gated
    return False


def _public_marker(task: Task) -> Path:
    """This file exists if the hub has said that the dataset is not gated."""
    return cache_folder() / "hub" / f"{digest(task.hub)}.open"


def is_private(task: Task) -> bool:
    if task.private is not None:
        return task.private
    return bool(task.hub) and not os.path.isabs(task.hub or "") and not _public_marker(task).exists()
