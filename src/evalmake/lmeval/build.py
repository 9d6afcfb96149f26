"""A dataset's requests are built by lm-eval once, and cached until something that made them changes."""

import glob
import os
import shutil
from pathlib import Path
from tempfile import mkdtemp

from msgspec.structs import replace

from evalmake import usercode
from evalmake.config.lm_eval import LmEval
from evalmake.errors import UserError
from evalmake.files import cache_folder, digest, read_json, sha256_of, write_json
from evalmake.lmeval import catalogue
from evalmake.lmeval.asking import forms_for
from evalmake.lmeval.records import DOCUMENTS_FILE, SAMPLES_FILE, Build, Form, Source
from evalmake.lmeval.worker.building import build_requests
from evalmake.models.base import Backend

_FILES = (SAMPLES_FILE, DOCUMENTS_FILE)


def build(settings: LmEval, models: list[Backend], folder: Path, where: str) -> Build:
    """`folder` holds the config file. The first build of a task downloads its data."""
    if not catalogue.is_installed():
        raise UserError(f"{where}: {catalogue.NOT_INSTALLED}")
    source = Source(settings, str(folder), str(catalogue.index_file()))
    forms = forms_for(models)
    own_tasks = _names_of_files(settings.include_path)
    record = cache_folder() / "lm_eval" / f"{digest(source, forms, own_tasks, catalogue.adapter_version())}.json"
    built = read_json(record, Build)
    if built is None or not _is_current(built):
        built = _build_anew(source, forms, where)
        write_json(record, built)
    return built


def _names_of_files(include_path: str | None) -> list[str]:
    """A new task file may join a tag, or take the place of one of lm-eval's."""
    return sorted(glob.glob("**/*.yaml", root_dir=include_path, recursive=True)) if include_path else []


def _is_current(built: Build) -> bool:
    if not all(built.path(name).exists() for name in _FILES):
        return False
    return usercode.unchanged(built.files_read) and built.data_version == _data_version(built)


def _data_version(built: Build) -> str:
    paths = {path for pattern in built.data_patterns for path in _matches(pattern)}
    return digest([(path, sha256_of(Path(path))) for path in sorted(paths) if os.path.isfile(path)])


def _matches(pattern: str) -> list[str]:
    return [pattern] if os.path.isfile(pattern) else glob.glob(pattern, recursive=True)


def _build_anew(source: Source, forms: list[Form], where: str) -> Build:
    builds = (cache_folder() / "lm_eval" / "builds").absolute()
    builds.mkdir(parents=True, exist_ok=True)
    scratch = Path(mkdtemp(dir=builds))
    try:
        with catalogue.start_worker() as worker:
            built = worker.call(where, build_requests, source, forms, str(scratch))
        folder = builds / digest([sha256_of(scratch / name) for name in _FILES])
        folder.mkdir(exist_ok=True)
        for name in _FILES:
            (scratch / name).replace(folder / name)
    finally:
        shutil.rmtree(scratch)
    return replace(built, folder=str(folder), data_version=_data_version(built))
