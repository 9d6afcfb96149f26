"""The installed lm-eval: its version, its tasks, and the workers that run it. Nothing here imports it."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from evalmake.errors import UserError
from evalmake.files import cache_folder, digest, read_json, sha256_of, write_json
from evalmake.lmeval import worker
from evalmake.lmeval.records import CatalogueEntry
from evalmake.lmeval.worker.loading import make_catalogue
from evalmake.workers.client import Worker

NOT_INSTALLED = "lm-evaluation-harness is not installed. Install evalmake's `lm-eval` extra."


def is_installed() -> bool:
    return find_spec("lm_eval") is not None


@cache
def installed_version() -> str:
    """Changes when any file of lm-eval does. Many teams keep their tasks in a clone of it, under one version number."""
    spec = find_spec("lm_eval")
    if not spec or not spec.origin:
        raise UserError(NOT_INSTALLED)
    states = []
    for folder, subfolders, names in os.walk(os.path.dirname(spec.origin)):
        subfolders[:] = sorted(name for name in subfolders if name != "__pycache__")
        for name in sorted(names):
            stat = os.stat(f"{folder}/{name}")
            states.append(f"{folder}/{name} {stat.st_size} {stat.st_mtime_ns}")
    return digest("\n".join(states))


@cache
def adapter_version() -> str:
    """A digest of this package's code, so that a new version of it makes its cached files anew."""
    return digest([sha256_of(path) for path in sorted(Path(__file__).parent.rglob("*.py"))])


def index_file() -> Path:
    return cache_folder() / "lm_eval" / f"index-{installed_version()}.pickle"


def start_worker() -> Worker:
    return Worker(worker.__file__, worker.TIMEOUT, worker.TIMEOUT_ADVICE)


def catalogue() -> dict[str, CatalogueEntry]:
    """Every task, group and tag, by name. The first call takes some seconds."""
    path = cache_folder() / "lm_eval" / f"catalogue-{digest(installed_version(), adapter_version())}.json"
    entries = read_json(path, dict[str, CatalogueEntry])
    if entries is None:
        with start_worker() as process:
            entries = process.call("lm-eval's tasks cannot be listed", make_catalogue, str(index_file()))
        write_json(path, entries)
    return entries
