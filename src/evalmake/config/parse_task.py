"""From a dataset's block of the config to a checked `Task`."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from evalmake.config.builtin import with_task_file
from evalmake.config.functions import existing_function
from evalmake.config.lm_eval import parse_lm_eval
from evalmake.config.settings import existing_file, expand_path, parse
from evalmake.config.task import Task, is_glob
from evalmake.config.until import resolve_until
from evalmake.errors import UserError
from evalmake.secrets import stash


def parse_task(raw: object, folder: Path, where: str) -> Task:
    if isinstance(raw, dict) and raw.get("lm_eval") is not None:
        settings = parse_lm_eval(raw, folder, where)
        task = parse(Task, raw, where)
        return replace(task, lm_eval=settings, shots=task.examples)
    if isinstance(raw, dict) and raw.get("prompt"):
        if raw.get("prompts"):
            raise UserError(f"{where}: give `prompt` or `prompts`, not both.")
        raw = raw | {"prompts": {}}  # It replaces the `prompts` of a task file.
    if isinstance(raw, dict) and raw.get("task") is not None:
        raw = with_task_file(raw, folder, where)
    task = parse(Task, raw, where)
    _check_source(task, where)
    _check_file_keys(task, where)
    _check_prompt(task, where)
    _check_episode_keys(task, where)
    shots = task.examples
    hub_folder = folder / expand_path(task.hub or "", f"{where}.hub")
    local_hub = task.hub and (task.hub.startswith(".") or os.path.isdir(hub_folder))
    url = task.url
    if url and re.search(r"[?@]", url):  # It may hold a password or a signature.
        url = stash(url, f"{where}.url")
    return replace(
        task,
        url=url,
        path=task.path and _absolute_path(task.path, folder, f"{where}.path"),
        hub=str(hub_folder.resolve()) if local_hub else task.hub,
        shots=replace(shots, path=shots.path and _absolute_path(shots.path, folder, f"{where}.shots.path")),
        read=task.read and existing_function(task.read, folder, f"{where}.read"),
        row=task.row and existing_function(task.row, folder, f"{where}.row"),
        functions=[existing_function(function, folder, f"{where}.functions") for function in task.functions],
        until=task.until and resolve_until(task.until, f"{where}.until"),
        scorer=task.scorer or _default_scorer(task),
    )


def _default_scorer(task: Task) -> str:
    if task.choices:
        return "choice"
    return "perplexity" if task.method == "perplexity" else "exact"


def _absolute_path(path: str, folder: Path, where: str) -> str:
    if "://" in path:
        raise UserError(f"{where}: expected a local path. Give an address as `url`, with its `sha256`.")
    expanded = expand_path(path, where)
    pattern = str(folder.resolve() / expanded)
    if is_glob(str(expanded)) and is_glob(pattern):
        return pattern
    return str(existing_file(path, folder, where))


def _check_source(task: Task, where: str) -> None:
    if sum(map(bool, (task.path, task.url, task.hub))) != 1:
        raise UserError(f"{where}: say where the rows are with one of `path`, `url` and `hub`, or name a `task`.")
    hashes = list(task.sha256.values()) if isinstance(task.sha256, dict) else [task.sha256 or ""]
    if task.url and not task.url.startswith(("http://", "https://")):
        raise UserError(f"{where}.url: expected an address that starts with http:// or https://.")
    if task.url and not all(re.fullmatch(r"[0-9a-fA-F]{64}", value) for value in hashes):
        raise UserError(f"{where}.sha256: `url` needs the file's hash, the 64 digits that `sha256sum FILE` prints.")
    if task.sha256 and not task.url:
        raise UserError(f"{where}.sha256: it applies only to a `url`.")
    if (task.config or task.revision or task.split != "test") and not task.hub:
        raise UserError(f"{where}: `config`, `split` and `revision` apply only to a `hub` dataset.")
    if task.files and task.hub and not task.task:
        raise UserError(f"{where}.files: a `hub` dataset's rows are chosen by `config` and `split`.")
    shots = task.examples
    shot_source = shots.path or (shots.split if task.hub else shots.files)
    if shots.count and not shot_source and (shots.split or shots.files):
        raise UserError(f"{where}.shots: this source has no '{shots.split or shots.files}'. Give `shots.path`.")


def _check_file_keys(task: Task, where: str) -> None:
    if task.arguments and not task.row:
        raise UserError(f"{where}.arguments: they are given to the `row` function, and this dataset has none.")
    if task.header is not None and not task.columns:
        raise UserError(f"{where}.header: it applies only with `columns`, which names the columns.")
    try:
        "a".encode(task.encoding or "utf-8")
    except LookupError:
        raise UserError(
            f"{where}.encoding: '{task.encoding}' is not known. Use one of Python's names, such as cp1252 or shift_jis."
        ) from None


def _check_episode_keys(task: Task, where: str) -> None:
    if not task.generates():
        task.refuse_keys(["environment", "user"], where)
    if task.environment and (task.functions or task.tools):
        raise UserError(f"{where}.environment: it has all the tools. Remove `functions` and `tools`.")
    if (task.max_episode_tokens or task.max_episode_cost) and not task.takes_steps():
        raise UserError(f"{where}: a limit on episodes needs `environment`, `user` or `functions`.")
    if not task.user:
        return
    if task.turns:
        raise UserError(f"{where}: give `user` or `turns`, not both.")
    if task.tools:
        raise UserError(f"{where}.tools: with a `user`, calls must be run. Use `environment` or `functions`.")
    if not (task.user.brief or task.environment):
        raise UserError(f'{where}.user.brief is missing. Say whom the user plays, as in `brief: "{{{{ goal }}}}"`.')
    if not task.user.stop.strip():
        raise UserError(f"{where}.user.stop is empty. Give the text with which the user ends the conversation.")


def _check_prompt(task: Task, where: str) -> None:
    for key, template in (("subset", task.subset), ("cluster", task.cluster)):
        if template and "{" not in template:
            raise UserError(
                f'{where}.{key}: this is the same for every row. For a column, write "{{{{ {template} }}}}".'
            )
    for name, prompt in task.prompts.items():
        if not prompt.strip():
            raise UserError(f"{where}.prompts.{name} is empty. Give it a template.")
    if not (task.prompt or task.prompts or task.messages):
        raise UserError(f"{where}.prompt is missing.")
    if task.image_marker is not None and not (task.images and "{n}" in task.image_marker):
        raise UserError(f'{where}.image_marker: it needs `images`, and {{n}} for the number, as in "<image {{n}}>".')
    if not task.choices and (task.target_is or task.choice_order != "given" or task.weigh != "text" or task.ending):
        raise UserError(f"{where}.choices is missing, and `target_is`, `choice_order`, `weigh` and `ending` need it.")
    shots = task.examples
    if shots.count and not (task.target or shots.answer):
        raise UserError(f"{where}.shots: they need a `target`, or a `shots.answer`.")
    if shots.count and isinstance(task.messages, str):
        raise UserError(f"{where}.shots: they cannot be drawn for conversations in a column.")
