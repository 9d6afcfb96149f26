"""Which of lm-eval's tasks we refuse. It is decided from the YAML alone, before any code of the task is imported."""

from collections.abc import Iterator, Mapping
from typing import Any

from evalmake.config.builtin import task_names
from evalmake.data.values import as_list, strings_in

Config = dict[str, Any]

_RUNS_REPLIES = ("humaneval", "humaneval_infilling", "mbpp", "cruxeval", "longproc", "score/math")
"""Folders of lm-eval whose functions execute a reply. `score/math` is not marked as unsafe, but hands replies to
SymPy's `parse_expr`, which calls `eval`."""
_PATHS = tuple(f"/lm_eval/tasks/{name}/" for name in _RUNS_REPLIES)
_MODULES = tuple(path[1:].replace("/", ".") for path in _PATHS)


def refusal(name: str, index: Mapping[str, Any]) -> str:
    """Why this task, group or tag of lm-eval's index cannot be run. Empty if it can."""
    for config in task_configs(name, index):
        if reason := _reason(config):
            subject = "it" if config.get("task") == name else f"its task {config.get('task')}"
            return f"{subject} {reason}"
    return ""


def task_configs(name: str, index: Mapping[str, Any]) -> Iterator[Config]:
    """The config of each task under this name, with the keys that its groups set for it."""
    return _task_configs(name, {}, index, ())


def _task_configs(name: str, overrides: Config, index: Mapping[str, Any], above: tuple[str, ...]) -> Iterator[Config]:
    entry = index.get(name)
    if name in above:
        return  # lm-eval itself reports a group that contains itself.
    if entry is None:
        yield overrides | {"task": name}  # A task that is defined inside its group's file.
    elif entry.kind.name == "TAG":
        for member in sorted(entry.tags):
            yield from _task_configs(member, overrides, index, (*above, name))
    elif entry.kind.name == "GROUP":
        yield from _members(entry.cfg, overrides, index, (*above, name))
    else:
        yield entry.cfg | overrides | {"task": name}


def _members(group: Config, overrides: Config, index: Mapping[str, Any], above: tuple[str, ...]) -> Iterator[Config]:
    overrides = {key: value for key, value in group.items() if key not in ("group", "task")} | overrides
    for member in as_list(group.get("task") or []):
        if not isinstance(member, dict):
            yield from _task_configs(str(member), overrides, index, above)
        elif "group" in member and "task" in member and member["group"] not in index:
            yield from _members(member, overrides, index, above)
        else:
            yield from _task_configs(str(member.get("group") or member.get("task")), overrides | member, index, above)


def _reason(config: Config) -> str:
    if config.get("unsafe_code") or any(map(_runs_replies, strings_in(config))):
        return f"executes what the model writes, outside any sandbox. {_alternative(str(config['task']))}"
    if config.get("doc_to_image") is not None or config.get("doc_to_audio"):
        return f"has images or audio, and `lm_eval` takes text alone. {_alternative(str(config['task']))}"
    generation = config.get("generation_kwargs") or {}
    if config.get("output_type", "generate_until") == "generate_until" and generation.get("num_beams", 1) != 1:
        return "needs beam search, which evalmake's models do not have."
    metrics = config.get("metric_list") or []
    if metrics and all(metric.get("metric") == "bypass" for metric in metrics):
        return "has no metric: it only collects replies, to be scored elsewhere."
    return ""


def _runs_replies(text: str) -> bool:
    """Before it is resolved, a `!function` is the path of its file and its name."""
    if text == "code_eval":
        return True
    if "lm_eval" not in text:
        return False  # The usual case. The catalogue checks every string of every task.
    return text.rpartition("/")[2].startswith(_MODULES) or any(path in text for path in _PATHS)


def _alternative(name: str) -> str:
    """Our own task with the longest name that this one starts with, such as `mbpp` for `mbpp_instruct`."""
    ours = [task for task in task_names() if f"{name}_".startswith(f"{task}_") and "infilling" not in name]
    if ours:
        return f"Use evalmake's own `task: {max(ours, key=len)}`."
    return "See `evalmake tasks` for evalmake's own tasks."
