"""Checkpoint series: a path with `{step}` gives a model for each folder that matches.

Trainers delete old checkpoints. So the store keeps a record of each one, by which its replies can still be found.
"""

import glob
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalmake.config.settings import expand_path
from evalmake.config.task import Task
from evalmake.config.variants import split_dataset
from evalmake.errors import UserError
from evalmake.files import digest, read_json, sha256_of, write_json
from evalmake.models.backends.local.checkpoint import DeletedCheckpoint, why_incomplete
from evalmake.models.base import Backend

_STEP = "{step}"
_KEYS = ("local", "adapter")


class _Record(Struct, frozen=True):
    files: dict[str, str]
    """The hash of each file, as in the model's identity."""
    recorded: float
    replaced_weights: bool
    """Whether the folder held other weights before."""
    dtype: str = "float32"
    """The precision in which it was last asked."""


@dataclass(frozen=True)
class Step:
    """One checkpoint of a series."""

    series: str
    number: int
    key: str
    """The key of the model's block that names the folder: `local` or `adapter`."""
    folder: Path
    record_folder: Path
    """In the store. It holds `record.json`, and an empty file for each dataset that the checkpoint has answered."""
    deleted: bool

    def remember(self, model: Backend) -> None:
        """Record the checkpoint's files, before it is asked. The trainer may delete them at any time."""
        if self.deleted:
            return
        identity = model.identity()
        files = (identity["adapter"] if self.key == "adapter" else identity)["files"]
        old = self.record()
        if old and _weights(old.files) == _weights(files):
            record = replace(old, files=files, dtype=identity["dtype"])
        else:
            record = _Record(files, time.time(), replaced_weights=bool(old), dtype=identity["dtype"])
        with suppress(OSError):  # The store may be read-only. If replies cannot be stored, the job says so.
            write_json(self.record_folder / "record.json", record)

    def remember_answered(self, dataset: str) -> None:
        with suppress(OSError):
            (self.record_folder / f"{dataset}.answered").touch()

    def record(self) -> _Record | None:
        return read_json(self.record_folder / "record.json", _Record)

    def answered(self) -> set[str]:
        """The datasets that it has answered, with and without their variants."""
        names = {path.stem for path in self.record_folder.glob("*.answered")}
        return names | {split_dataset(name)[0] for name in names}

    def with_stand_in(self, model: Backend) -> Backend:
        """The model of a deleted checkpoint, with the record in place of its folder."""
        record = self.record()
        assert record
        stand_in = DeletedCheckpoint(
            str(self.folder), files=record.files, dtype=record.dtype, record_folder=str(self.record_folder)
        )
        return replace(model, _deleted=stand_in)


@dataclass
class Series:
    """The config's models, with each series replaced by its checkpoints."""

    blocks: dict[str, Any] = field(default_factory=dict)
    steps: dict[str, Step] = field(default_factory=dict)
    """By the name of the model."""
    notices: list[str] = field(default_factory=list)

    def with_runners(self, dataset: str, task: Task) -> Task:
        """The task with each series in `models` expanded to checkpoints. A deleted one cannot answer a new dataset."""
        if task.models is None:
            names = list(self.blocks)
        else:
            names = [member for name in task.models for member in self._members(name)]
        deleted = [name for name in names if name in self.steps and self.steps[name].deleted]
        left_out = [name for name in deleted if dataset not in self.steps[name].answered()]
        if left_out:
            self.notices.append(f"{dataset} is not asked of deleted checkpoints: {', '.join(left_out)}.")
        elif task.models is None:
            return task
        return replace(task, models=[name for name in names if name not in left_out])

    def _members(self, name: str) -> list[str]:
        return [member for member, step in self.steps.items() if step.series == name] or [name]


def expand_series(models: dict[str, Any], folder: Path, store: Path) -> Series:
    """`folder` is the config file's. The checkpoint at step 100 of the series `run7` is the model `run7-100`."""
    series = Series()
    for name, block in models.items():
        is_local = isinstance(block, dict) and "local" in block and block.get("backend", "local") == "local"
        keys = [key for key in _KEYS if is_local and _STEP in str(block.get(key))]
        if not keys:
            series.blocks[name] = block
            continue
        if len(keys) > 1:
            raise UserError(f"models.{name}: only one of `local` and `adapter` can hold {_STEP}.")
        for step in _find_steps(name, keys[0], block, folder, store, series.notices):
            member = f"{name}-{step.number}"
            if member in models:
                raise UserError(f"models.{member}: a checkpoint of the series '{name}' has that name too. Rename one.")
            series.steps[member] = step
            series.blocks[member] = block | {step.key: str(step.folder)}
            if step.deleted:
                series.blocks[member] |= {"gpus": 0, "cores": 1}  # Its job only reads the store.
    return series


def _find_steps(
    name: str, key: str, block: dict[str, Any], folder: Path, store: Path, notices: list[str]
) -> list[Step]:
    """The whole checkpoints, and the deleted ones that have answered something, in the order of their steps."""
    where = f"models.{name}.{key}"
    pattern = os.path.normpath(folder.resolve() / expand_path(str(block[key]), where))
    # The pattern counts from the store, so that the two can be moved together.
    records = store.resolve() / "series" / digest(os.path.relpath(pattern, store.resolve()))

    present = {}
    problems = []
    for number, path in _matching_folders(pattern, where).items():
        if why := why_incomplete(path, is_adapter=key == "adapter", needs_tokenizer=not block.get("adapter")):
            problems.append(f"{path} is left out, because {why}.")
        else:
            present[number] = Step(name, number, key, path, records / str(number), deleted=False)

    deleted = []
    for number in {int(path.name) for path in records.glob("[0-9]*")} - present.keys():
        step = Step(name, number, key, Path(pattern.replace(_STEP, str(number))), records / str(number), deleted=True)
        if step.record() and step.answered():
            deleted.append(step)

    steps = sorted([*present.values(), *deleted], key=lambda step: step.number)
    if not steps:
        raise UserError(" ".join([f"{where}: no checkpoint matches {pattern}.", *problems[:3]]))
    outdated = _of_an_earlier_training(steps) if deleted else []
    problems += [
        f"step {step.number} is left out: it is deleted, and an earlier one was trained again." for step in outdated
    ]
    notices += [f"{name}: {problem}" for problem in problems]
    return [step for step in steps if step not in outdated]


def _matching_folders(pattern: str, where: str) -> dict[int, Path]:
    first, *others = map(re.escape, pattern.split(_STEP))
    expression = first + "(?P<step>[0-9]+)" + "(?P=step)".join(others)
    folders: dict[int, Path] = {}
    for path in sorted(glob.glob(glob.escape(pattern).replace(_STEP, "[0-9]*"))):
        match = re.fullmatch(expression, path)
        if not match or not os.path.isdir(path):
            continue
        number = int(match["step"])
        if number in folders:
            raise UserError(f"{where}: {folders[number]} and {path} are both step {number}. Rename one.")
        folders[number] = Path(path)
    return folders


def _of_an_earlier_training(steps: list[Step]) -> list[Step]:
    """The deleted steps that were recorded before a lower step got new weights. They do not descend from those."""
    outdated = []
    last_replaced = 0.0
    for step in steps:
        record = step.record()
        if not record:
            continue
        if step.deleted and record.recorded < last_replaced:
            outdated.append(step)
        if not step.deleted and _has_other_weights(step.folder, record):
            last_replaced = time.time()
        elif record.replaced_weights:
            last_replaced = max(last_replaced, record.recorded)
    return outdated


def _has_other_weights(folder: Path, record: _Record) -> bool:
    weights = _weights(record.files)
    return any(not (folder / name).exists() or sha256_of(folder / name) != weights[name] for name in weights)


def _weights(files: dict[str, str]) -> dict[str, str]:
    return {name: sha256 for name, sha256 in files.items() if name.endswith((".safetensors", ".bin"))}
