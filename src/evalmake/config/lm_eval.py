"""A dataset's `lm_eval:` key."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalmake.config.settings import NonNegativeInt, Settings, existing_file, parse
from evalmake.errors import UserError

_OTHER_KEYS = (
    "shots",
    "system",
    "params",
    "limit",
    "pick",
    "seed",
    "repeats",
    "models",
    "primary",
    "tolerate_failures",
    "private",
    "title",
    "paper",
    "license",
    "version",
)
"""The keys of a dataset that may stand beside `lm_eval`. All else is decided by lm-eval's own files."""


class LmEval(Settings, frozen=True, kw_only=True):
    """Under `lm_eval:`. `lm_eval: NAME` is short for `lm_eval: {task: NAME}`. See docs/lm-eval.md."""

    task: str
    """A task, group or tag of lm-evaluation-harness, or a YAML file of one, relative to the config file."""
    include_path: str | None = None
    """A folder of your own task files, which can then be named, as with lm-eval's `--include_path`."""
    num_fewshot: NonNegativeInt | None = None
    """The number of shots. The dataset's `shots` sets it too. By default, the task's own number."""
    fewshot_as_multiturn: bool = True
    """For a chat model, make each shot a turn of the conversation. With `false`, they stand in one message."""
    metadata: dict[str, Any] = {}
    """Settings for the task's own code, as with lm-eval's `--metadata`."""


def is_task_file(name: str) -> bool:
    return name.endswith((".yaml", ".yml"))


def parse_lm_eval(block: dict[str, Any], folder: Path, where: str) -> LmEval:
    """`block` is the whole dataset's. Paths are made absolute."""
    unusable = [key for key, value in block.items() if value is not None and key not in ("lm_eval", *_OTHER_KEYS)]
    if unusable:
        raise UserError(
            f"{where}.{unusable[0]}: it cannot be used with `lm_eval`, whose task file decides the data, the prompts "
            "and the scores. To change those, write a task file of your own that has `include:` for lm-eval's."
        )
    given = block["lm_eval"]
    settings = parse(LmEval, {"task": given} if isinstance(given, str) else given, f"{where}.lm_eval")
    if "shots" in block:
        if not isinstance(block["shots"], int) or settings.num_fewshot is not None:
            raise UserError(f"{where}.shots: with `lm_eval`, give the number of shots once, as in `shots: 5`.")
        settings = replace(settings, num_fewshot=block["shots"])
    if is_task_file(settings.task):
        settings = replace(settings, task=str(existing_file(settings.task, folder, f"{where}.lm_eval")))
    if settings.include_path:
        include_path = existing_file(settings.include_path, folder, f"{where}.lm_eval.include_path")
        settings = replace(settings, include_path=str(include_path))
    return settings
