"""Suites: named sets of built-in tasks, with their groups. `task: NAME` in one dataset's block stands for them all."""

from functools import cache
from pathlib import Path
from typing import Any

from evalmake.config.builtin import overlay
from evalmake.config.yaml_file import read_yaml
from evalmake.errors import UserError
from evalmake.files import BUNDLED

SUITES = BUNDLED / "config" / "suites"

_KEYS_OF_ONE_TASK = ("path", "url", "hub", "config", "split", "revision", "files", "prompt", "prompts", "target")

Blocks = dict[str, Any]
Groups = dict[str, list[str]]


@cache
def suite_names() -> list[str]:
    return sorted(path.stem for path in SUITES.glob("*.yaml"))


def suite_file(name: str) -> Path:
    return SUITES / f"{name}.yaml"


def expand_suites(datasets: Blocks, groups: Groups) -> tuple[Blocks, Groups]:
    """The config's datasets and groups, with each suite replaced by its own.

    In the block `core: {task: base}`, MMLU becomes the dataset `core.mmlu`. A block of that name overrides its keys.
    """
    expanded: Blocks = {}
    added: Groups = {}
    for name, block in datasets.items():
        if not (isinstance(block, dict) and block.get("task") in suite_names()):
            expanded.setdefault(name, block)
            continue
        suite = read_yaml(suite_file(block["task"]))
        members = _members(name, block, suite["datasets"], datasets)
        expanded |= members
        added[name] = list(members)
        for group, its_members in suite.get("groups", {}).items():
            added[f"{name}.{group}"] = [f"{name}.{member}" for member in its_members]
    return expanded, added | groups


def _members(name: str, block: Blocks, members: Blocks, datasets: Blocks) -> Blocks:
    refused = [key for key in _KEYS_OF_ONE_TASK if key in block]
    if refused:
        raise UserError(
            f"datasets.{name}.{refused[0]}: '{block['task']}' is a suite, and this key suits only one of its tasks. "
            f"Put it in a block of its own, such as `{name}.{next(iter(members))}:`."
        )
    shared = {key: value for key, value in block.items() if key != "task"}
    blocks = {}
    for member, keys in members.items():
        own = datasets.get(f"{name}.{member}", {})
        if not isinstance(own, dict):
            raise UserError(f"datasets.{name}.{member}: expected keys and values.")
        blocks[f"{name}.{member}"] = overlay(overlay(keys, shared), own)
    return blocks
