"""`prompts` and `sweep`, turned into one dataset for each variant. `config/variants.py` names them.

A model's job already asks all of its datasets, so its variants share its request pool, its budget and its weights.
"""

import json
import math
import re
from itertools import product
from typing import Any

from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.config.variants import Variant, join_dataset, split_dataset
from evalmake.errors import UserError
from evalmake.files import digest
from evalmake.models.base import Backend, Override

MAX_COMBINATIONS = 100
_MAX_NAME = 80


def combinations(model: Backend) -> dict[str, dict[str, Any]]:
    """The parameters of each combination of the model's `sweep`, by its name. Empty if there is no sweep."""
    if not model.sweep:
        return {}
    every = (dict(zip(model.sweep, values, strict=True)) for values in product(*model.sweep.values()))
    return {_name_of(params): params for params in every}


def _name_of(params: dict[str, Any]) -> str:
    """Such as `temperature=0.7,top_p=0.9`. It is part of a path, so other values are shortened and get a hash."""
    name = ",".join(f"{_as_word(key)}={_as_word(value)}" for key, value in params.items())
    return name if len(name) <= _MAX_NAME else f"{name[: _MAX_NAME - 9]}-{digest(params)[:8]}"


def _as_word(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    if re.fullmatch(r"[a-z0-9._-]{1,40}", text):
        return text
    words = "-".join(re.findall(r"[A-Za-z0-9._-]+", text))[:40]
    return f"{words}-{digest(text)[:4]}".lstrip("-")


def check_sweep(model: Backend, where: str) -> None:
    count = math.prod(map(len, model.sweep.values()))
    if count > MAX_COMBINATIONS:
        raise UserError(f"{where}.sweep: it has {count:,} combinations, and the most is {MAX_COMBINATIONS}.")
    for key, values in model.sweep.items():
        if not values:
            raise UserError(f"{where}.sweep.{key}: list at least one value, as in `{key}: [0, 0.7]`.")
        if len(set(map(_as_word, values))) < len(values):
            raise UserError(
                f"{where}.sweep.{key}: a value is listed twice. For more replies to a sample, use `repeats`."
            )
        for dataset, override in model.overrides.items():
            if key in override.params:
                raise UserError(f"{where}: `{key}` is under both `sweep` and `overrides.{dataset}`. Remove one.")


def expand_datasets(datasets: dict[str, Task], models: dict[str, Backend]) -> dict[str, Task]:
    """A dataset for each variant, with `models` set to those that run it."""
    sweeps = {name: list(combinations(model)) for name, model in models.items()}
    expanded = {}
    for name, task in datasets.items():
        runners = _runners_by_params(task, sweeps)
        for (prompt, prompted), params in product(_prompt_variants(task).items(), runners):
            expanded[join_dataset(name, Variant(prompt, params).name)] = replace(prompted, models=runners[params])
    return expanded


def _runners_by_params(task: Task, sweeps: dict[str, list[str]]) -> dict[str, list[str] | None]:
    """The models that run each combination of parameters. Requests for likelihoods carry no parameters."""
    names = [name for name in sweeps if task.is_run_by(name)]
    if not task.generates() or not any(sweeps[name] for name in names):
        return {"": task.models}
    runners: dict[str, list[str]] = {}
    for name in names:
        for params in sweeps[name] or [""]:
            runners.setdefault(params, []).append(name)
    return dict(runners)


def _prompt_variants(task: Task) -> dict[str, Task]:
    if not task.prompts:
        return {"": task}
    first = next(iter(task.prompts.values()))
    shared = replace(task, prompts={}, _shots_prompt=first if task.examples.count else None)
    return {name: replace(shared, prompt=prompt) for name, prompt in task.prompts.items()}


def with_variant_overrides(model: Backend, datasets: list[str]) -> Backend:
    """The model with `overrides` for the expanded datasets: those that the user gave, and the swept parameters."""
    swept = combinations(model)
    overrides = {}
    for name in datasets:
        dataset, variant = split_dataset(name)
        params = swept.get(Variant.parse(variant).params, {})
        if params or dataset in model.overrides:
            given = model.overrides.get(dataset, Override())
            overrides[name] = replace(given, params=given.params | params)
    return replace(model, overrides=overrides)
