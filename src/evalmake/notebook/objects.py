"""Gives each object in a config a name, so that the stages can treat it as they treat a file."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from evalmake.data.values import cleaned, to_json_types
from evalmake.errors import UserError
from evalmake.files import atomic_write, cache_folder, sha256_of, writing_lines
from evalmake.notebook.targets import with_plain_targets
from evalmake.notebook.versions import version_of
from evalmake.workers import live

_versions_before_runs: dict[str, str] = {}
"""A function may change its own variables, as by counting its calls. That is no edit, so the version that it has after
a run stands for the one that it had before."""


class Objects:
    """While this is open, the stages find the objects under their names. `folder` is where frames are saved."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._functions: dict[Path, Callable[..., Any]] = {}
        self._models: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for handle in self._models:
            del live.MODELS[handle]
        for file in self._functions:
            live.FUNCTIONS.pop(str(file), None)
        for file, function in self._functions.items():
            _versions_before_runs.setdefault(version_of(function), file.stem)

    @property
    def need_this_process(self) -> bool:
        return bool(self._functions or self._models)

    def plain_config(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """The config with plain values alone."""
        config = dict(config)
        for section, long_form in (("models", self._model), ("judges", self._model), ("datasets", _dataset)):
            if isinstance(blocks := config.get(section), Mapping):
                config[section] = {name: long_form(block, f"{section}.{name}") for name, block in blocks.items()}
        return {key: self._plain(value, key) for key, value in config.items()}

    def _model(self, block: Any, where: str) -> Any:
        if _is_instance(block, "torch.nn", "Module"):
            block = {"local": block}
        if callable(block):
            return {"python": block}
        if not isinstance(block, Mapping) or not _is_instance(block.get("local"), "torch.nn", "Module"):
            return block
        if block.get("tokenizer") is None or isinstance(block["tokenizer"], str) or block.get("revision") in (None, ""):
            raise UserError(
                f"{where}: a loaded model needs its tokenizer, and a name for its present weights. "
                "Write {'local': model, 'tokenizer': tokenizer, 'revision': f'step-{step}'}."
            )
        from evalmake.models.backends.local.loaded import Loaded

        handle = os.urandom(8).hex()
        live.MODELS[handle] = (block["local"], block["tokenizer"])
        self._models.append(handle)
        options = {key: value for key, value in block.items() if key != "tokenizer"}
        return options | {"backend": Loaded, "local": handle, "revision": str(block["revision"])}

    def _plain(self, value: Any, where: str) -> Any:
        if _is_instance(value, "pandas", "DataFrame"):
            return str(self._save_frame(value, where))
        if isinstance(value, Mapping):
            if _is_instance(value.get("path"), "pandas", "DataFrame") and isinstance(value.get("target"), str):
                value = {**value, "path": with_plain_targets(value["path"], value["target"])}
            return {str(key): self._plain(item, f"{where}.{key}") for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain(item, f"{where}[{index}]") for index, item in enumerate(value)]
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, type) and where.endswith(".backend"):
            return value
        if callable(value):
            return self._reference(value)
        raise UserError(f"{where}: a config holds plain values, data frames and functions, not {type(value).__name__}.")

    def _reference(self, function: Callable[..., Any]) -> str:
        """As `file.py:name`. The file only holds the function's version, so it changes when the function does."""
        name = getattr(getattr(function, "func", function), "__name__", "")  # A partial keeps its function in `func`.
        if not name.isidentifier():
            name = "function"
        version = version_of(function)
        version = _versions_before_runs.get(version, version)
        file = cache_folder().resolve() / "functions" / f"{version}.py"
        with atomic_write(file) as output:
            output.write(f"# This stands for version {version} of a function in another program's memory.\n".encode())
        self._functions[file] = function
        live.FUNCTIONS.setdefault(str(file), {})[name] = function
        return f"{file}:{name}"

    def _save_frame(self, frame: Any, where: str) -> Path:
        """As JSON Lines, which lets a column hold values of any type. An index counts as a column if it has a name."""
        named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        if named_levels:
            frame = frame.reset_index(level=named_levels)
        if frame.columns.has_duplicates:
            raise UserError(f"{where}: two columns are named {frame.columns[frame.columns.duplicated()][0]!r}.")
        path = self._folder.absolute() / f"{os.urandom(8).hex()}.jsonl"
        with writing_lines(path) as writer:
            for row in frame.astype(object).where(frame.notna(), None).to_dict("records"):
                writer.write(to_json_types(cleaned(row)))
        return path.replace(path.with_stem(sha256_of(path)[:16]))


def _dataset(block: Any, where: str) -> Any:
    if not _is_instance(block, "pandas", "DataFrame"):
        return block
    if not {"prompt", "target"} <= set(block.columns):
        raise UserError(
            f"{where}: a frame on its own needs the columns `prompt` and `target`. "
            "Otherwise write {'path': frame, 'prompt': '{{ question }}', 'target': '{{ answer }}'}."
        )
    return {"path": block, "prompt": "{{ prompt }}", "target": "{{ target }}"}


def _is_instance(value: object, module: str, name: str) -> bool:
    """Without importing the module: if nobody has, the value cannot be of its class."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))
