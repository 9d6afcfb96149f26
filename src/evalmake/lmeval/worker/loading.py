"""Finding and loading tasks, with the seeds and settings that lm-eval's `simple_evaluate` gives them."""

import gc
import logging
import os
import pickle
import random
from copy import deepcopy
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from evalmake.config.lm_eval import LmEval, is_task_file
from evalmake.errors import UserError, suggest
from evalmake.files import atomic_write
from evalmake.lmeval.records import CatalogueEntry, Source
from evalmake.lmeval.worker.refusals import refusal, task_configs

Index = dict[str, Any]
"""lm-eval's entries by name. Each holds a task file as it was parsed, with none of its code imported."""

_RANDOM_SEED = 0
_NUMPY_SEED = 1234
FEWSHOT_SEED = 1234
_KINDS: dict[str, Any] = {"TASK": "task", "PY_TASK": "task", "GROUP": "group", "TAG": "tag"}


def installed_index(index_file: str) -> Index:
    """Making it parses 14,000 files, so it is cached."""
    path = Path(index_file)
    if path.exists():
        cached: Index = pickle.loads(path.read_bytes())
        return cached
    from unittest.mock import patch

    from lm_eval.tasks import TaskManager, _yaml_loader

    # lm-eval parses an included file again for each task that includes it, which is two thirds of the time.
    parse_once = cache(partial(_yaml_loader.load_yaml, resolve_func=False))
    with patch.object(_yaml_loader, "load_yaml", lambda included, **_: deepcopy(parse_once(included))):
        index: Index = TaskManager().task_index
    with atomic_write(path) as file:
        pickle.dump(index, file)
    return index


def make_catalogue(index_file: str) -> dict[str, CatalogueEntry]:
    _prepare_libraries()
    index = installed_index(index_file)
    return {name: CatalogueEntry(_KINDS[index[name].kind.name], refusal(name, index)) for name in sorted(index)}


def load_tasks(source: Source) -> dict[str, Any]:
    """lm-eval's `tasks` and `groups`, each by name. This loads their data, and imports their code."""
    os.chdir(source.folder)
    _prepare_libraries()
    import numpy as np
    from lm_eval.tasks import TaskManager

    settings = source.settings
    name, index = _find(settings, source.index_file)
    if reason := refusal(name, index):
        raise UserError(f"'{name}' is refused, because {reason}")
    manager = TaskManager(include_defaults=False, metadata=settings.metadata)
    manager.task_index.update(index)
    random.seed(_RANDOM_SEED)
    np.random.seed(_NUMPY_SEED)
    # While it loads, lm-eval warns of each default that it uses. Its later warnings are about documents.
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    loaded: dict[str, Any] = manager.load([name])
    logging.getLogger("lm_eval").setLevel(logging.WARNING)
    if not loaded["tasks"]:
        raise UserError(f"'{name}' holds no task.")
    _set_shots(list(loaded["tasks"].values()), settings.num_fewshot)
    return loaded


def _prepare_libraries() -> None:
    gc.set_threshold(50_000, 20, 100)  # By default, a third of the imports' time goes to scanning their objects.
    os.environ["TQDM_DISABLE"] = "1"
    os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"
    from lm_eval import utils

    # lm-eval compiles a template again for every document and every shot, which is most of the time that it takes.
    utils.env.from_string = lru_cache(maxsize=256)(utils.env.from_string)


def _find(settings: LmEval, index_file: str) -> tuple[str, Index]:
    """The name to load, and an index that holds it and its members."""
    from lm_eval.tasks._index import TaskIndex

    own: Index = TaskIndex.build([Path(settings.include_path)]) if settings.include_path else {}
    name = settings.task
    if is_task_file(name):
        name, entry = _read_task_file(Path(name))
        own[name] = entry
    if all(config["task"] in own for config in task_configs(name, own)):
        return name, own
    index = installed_index(index_file) | own
    if name not in index:
        raise UserError(f"lm-eval has no task, group or tag '{name}'. {suggest(name, index)}")
    _check_members(index[name], index)
    return name, index


def _read_task_file(path: Path) -> tuple[str, Any]:
    from lm_eval.tasks._index import TaskIndex
    from lm_eval.tasks._yaml_loader import load_yaml

    config = load_yaml(path, resolve_func=False)
    name = config.get("group") or config.get("task")
    if not isinstance(name, str):
        raise UserError(f"{path} is not a task file of lm-eval: it needs a name under `task` or `group`.")
    index: Index = {}
    TaskIndex.process_cfg(config, path, index)
    return name, index[name]


def _check_members(entry: Any, index: Index) -> None:
    """lm-eval takes an unknown member for a task without any keys, and then fails with an unrelated error."""
    members = entry.cfg.get("task") if entry.kind.name == "GROUP" else None
    if not isinstance(members, list) or "dataset_path" in entry.cfg:
        return
    unknown = [member for member in members if isinstance(member, str) and member not in index]
    if unknown:
        raise UserError(
            f"the group's task '{unknown[0]}' is not known. If it is your own, name its folder as `include_path`."
        )


def _set_shots(tasks: list[Any], count: int | None) -> None:
    """As in lm-eval, a task whose file says `num_fewshot: 0` keeps that."""
    open_tasks = [task for task in tasks if task.get_config("num_fewshot") != 0]
    if count and not open_tasks:
        raise UserError("its file says `num_fewshot: 0`, so lm-eval gives it no shots. Remove `shots`.")
    for task in open_tasks:
        own_count = task.get_config("num_fewshot") or 0
        task.set_config(key="num_fewshot", value=own_count if count is None else count)
