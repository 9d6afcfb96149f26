"""What a task's name on the command line stands for: a task of ours, or else one of lm-eval's."""

import re
from pathlib import Path
from typing import Any

from evalmake import plugins
from evalmake.config.builtin import ENTRY_POINT_GROUP, task_names
from evalmake.config.lm_eval import is_task_file
from evalmake.config.suites import suite_names
from evalmake.errors import UserError, suggest
from evalmake.plan.paths import safe_name

_PREFIX = "lm_eval:"
"""Asks for lm-eval's task where we have one of the same name."""
_KEY_OF_LM_EVAL = re.compile(rb"^(dataset_path|custom_dataset|include|group|class):", re.MULTILINE)
"""Every task file of lm-eval has one of these, and none of ours does."""


def own_task_names() -> list[str]:
    return list(dict.fromkeys([*task_names(), *plugins.installed_names(ENTRY_POINT_GROUP)]))


def dataset_for(word: str) -> tuple[str, dict[str, Any]]:
    """The name and the block of a dataset for a word after `--tasks`."""
    key = "lm_eval" if word.startswith(_PREFIX) or _is_lm_evals(word) else "task"
    name = Path(word.removeprefix(_PREFIX)).stem if is_task_file(word) else word
    return safe_name(name), {key: word.removeprefix(_PREFIX)}


def _is_lm_evals(word: str) -> bool:
    if word in task_names() or word in suite_names():
        return False
    if is_task_file(word):
        return Path(word).is_file() and bool(_KEY_OF_LM_EVAL.search(Path(word).read_bytes()))
    from evalmake.lmeval import catalogue

    if word in own_task_names() or not catalogue.is_installed():
        return False
    theirs = catalogue.catalogue()
    if word not in theirs:
        hint = suggest(word, [*own_task_names(), *suite_names(), *theirs])
        raise UserError(f"--tasks: neither evalmake nor lm-eval has a task '{word}'. {hint}")
    return True
